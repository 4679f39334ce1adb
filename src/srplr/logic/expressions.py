"""Logical expressions over names, built with `&`, `|` and `~` or parsed from text."""

import re
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import TYPE_CHECKING

from srplr.errors import RequestError

if TYPE_CHECKING:
    from lark import Lark, Token, Tree

MOST_CHARACTERS, MOST_DEPTH, MOST_BRANCHES, MOST_OPERANDS = 2000, 20, 16, 64
_GRAMMAR = r"""
?any: all (_OR all)*
?all: unary (_AND unary)*
?unary: _NOT unary -> negation | "(" any ")" | _CATEGORY _name -> category | _name -> item
_name: WORD | QUOTED
_OR.2: /or(?![^\s()&|~"])/i | "|"
_AND.2: /and(?![^\s()&|~"])/i | "&"
_NOT.2: /not(?![^\s()&|~"])/i | "~"
_CATEGORY.2: /category:/i
WORD: /[^\s()&|~"]+/
QUOTED: /"(\\.|[^"\\])*"/
%ignore /\s+/
"""


class Expression:
    def __and__(self, other: "Expression") -> "Expression":
        return And(_operands(And, self, other))

    def __or__(self, other: "Expression") -> "Expression":
        return Or(_operands(Or, self, other))

    def __invert__(self) -> "Expression":
        return self.operand if isinstance(self, Not) else Not(self)

    def __bool__(self) -> bool:
        raise TypeError("Combine expressions with &, | and ~, not with and, or and not.")


@dataclass(frozen=True)
class Item(Expression):
    """An item, by its id or its title."""

    name: str | int


@dataclass(frozen=True)
class Category(Expression):
    name: str


@dataclass(frozen=True)
class Not(Expression):
    operand: Expression


@dataclass(frozen=True)
class And(Expression):
    operands: tuple[Expression, ...]


@dataclass(frozen=True)
class Or(Expression):
    operands: tuple[Expression, ...]


Literal = tuple[Item | Category, bool]  # an operand, and whether it is wanted


def parse(text: str) -> Expression:
    """NOT binds tightest, then AND, then OR."""
    from lark import UnexpectedInput

    if len(text) > MOST_CHARACTERS:
        raise RequestError("query", f"A query may have {MOST_CHARACTERS} characters at most.")
    try:
        return _expression(_parser().parse(text), depth=0)
    except UnexpectedInput as error:
        ended = getattr(getattr(error, "token", None), "type", "") == "$END"
        place = len(text) if ended else error.pos_in_stream or 0
        advice = (
            "it ends too early"
            if ended
            else "join names with AND or OR, and quote names with spaces"
        )
        shown = f"{text[max(place - 30, 0) : place]}▶{text[place : place + 30]}"
        raise RequestError(
            "query", f"Syntax error in the query at character {place + 1}, '{shown}': {advice}."
        ) from None


def branches(expression: Expression, wanted: bool = True, depth: int = 0) -> list[list[Literal]]:
    """The disjunctive normal form: an OR of branches, each an AND of literals."""
    _limit_depth(depth)
    if isinstance(expression, Item | Category):
        return [[(expression, wanted)]]
    if isinstance(expression, Not):
        return branches(expression.operand, not wanted, depth + 1)
    assert isinstance(expression, And | Or)
    result: list[list[Literal]] = []
    for operand in expression.operands:
        part = branches(operand, wanted, depth + 1)
        if result and isinstance(expression, And) == wanted:
            result = [first + second for first, second in product(result, part)]
        else:
            result = result + part
        if len(result) > MOST_BRANCHES or max(map(len, result)) > MOST_OPERANDS:
            raise RequestError(
                "query",
                f"Written out, a query may have {MOST_BRANCHES} OR branches "
                f"of {MOST_OPERANDS} operands at most.",
            )
    return result


def _operands(kind: type[And | Or], *sides: Expression) -> tuple[Expression, ...]:
    if not all(isinstance(side, Expression) for side in sides):
        raise TypeError("Wrap each name in Item(...) or Category(...).")
    return tuple(o for side in sides for o in (side.operands if isinstance(side, kind) else [side]))


def _limit_depth(depth: int) -> None:
    if depth > MOST_DEPTH:
        raise RequestError("query", f"A query may nest {MOST_DEPTH} levels deep at most.")


@cache
def _parser() -> "Lark":
    from lark import Lark

    return Lark(_GRAMMAR, start="any", parser="lalr", lexer="basic")


def _expression(tree: "Tree[Token]", depth: int) -> Expression:
    _limit_depth(depth)
    if tree.data in ("item", "category"):
        name = str(tree.children[0])
        name = re.sub(r"\\(.)", r"\1", name[1:-1]) if name.startswith('"') else name
        return Item(name) if tree.data == "item" else Category(name)
    operands = tuple(_expression(child, depth + 1) for child in tree.children)  # type: ignore[arg-type]
    if tree.data == "negation":
        return ~operands[0]
    return And(operands) if tree.data == "all" else Or(operands)
