"""Logical expressions over names, built with `&`, `|` and `~` or parsed from text."""

import re
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import product
from typing import TYPE_CHECKING, Any

from srplr.errors import RequestError

if TYPE_CHECKING:
    from lark import Lark, Tree

MOST_CHARACTERS, MOST_DEPTH, MOST_BRANCHES, MOST_OPERANDS = 2000, 20, 16, 64
_GRAMMAR = r"""
?any: all (_OR all)*
?all: unary (_AND unary)*
?unary: _NOT unary -> negation | "(" any ")" | name -> item
    | PREFIX+ name -> prefixed | name RELATION name -> comparison
name: WORD+ | QUOTED
_OR.3: /or(?![^\s()&|~"“„«])/i | "|"
_AND.3: /and(?![^\s()&|~"“„«])/i | "&"
_NOT.3: /not(?![^\s()&|~"“„«])/i | "~"
RELATION.3: /<=|>=|!=|<>|==?|<|>/
QUOTED.2: /"(\\.|[^"\\])*"/ | /[“„«].*?[”“»]/ | /['‘].*?['’](?=\s*($|[()&|~<>=!]|(and|or)\b))/i
PREFIX.2: /[^\W\d][\w.-]*:(?=[^\s()&|~<>=])/
WORD: /([^\s()&|~"“„«<>=!]|!(?!=))+( \(\d{4}\))?/
%ignore /\s+/
"""
_SPELLINGS = {"==": "=", "<>": "!="}


class Expression:
    def __and__(self, other: Expression) -> Expression:
        return And(_operands(And, self, other))

    def __or__(self, other: Expression) -> Expression:
        return Or(_operands(Or, self, other))

    def __invert__(self) -> Expression:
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
class Text(Expression):
    """The items whose text has these words in a row and, in a query, the items like them."""

    words: str


@dataclass(frozen=True)
class Condition(Expression):
    """A test of an attribute: `price < 20`. In a query, `brand:acme` also finds what is like it."""

    attribute: str
    relation: str  # one of = != < <= > >= :
    value: str


@dataclass(frozen=True)
class Not(Expression):
    operand: Expression


@dataclass(frozen=True)
class And(Expression):
    operands: tuple[Expression, ...]


@dataclass(frozen=True)
class Or(Expression):
    operands: tuple[Expression, ...]


Operand = Item | Category | Text | Condition
Literal = tuple[Operand, bool]  # an operand, and whether it is wanted


@lru_cache(256)
def parse(text: str, field: str = "query") -> Expression:
    """NOT binds tightest, then AND, then OR. Errors name `field`."""
    from lark import UnexpectedInput

    if len(text) > MOST_CHARACTERS:
        raise RequestError(field, f"An expression may have {MOST_CHARACTERS} characters at most.")
    try:
        return _expression(_parser().parse(text), 0, field)
    except UnexpectedInput as error:
        ended = getattr(getattr(error, "token", None), "type", "") == "$END"
        place = len(text) if ended else error.pos_in_stream or 0
        advice = (
            "it ends too early"
            if ended
            else "join names with AND or OR, and quote a name that has signs in it"
        )
        shown = f"{text[max(place - 30, 0) : place]}▶{text[place : place + 30]}"
        raise RequestError(
            field, f"Syntax error in `{field}` at character {place + 1}, '{shown}': {advice}."
        ) from None


def branches(expression: Expression, wanted: bool = True, depth: int = 0) -> list[list[Literal]]:
    """The disjunctive normal form: an OR of branches, each an AND of literals."""
    limit_depth(depth, "query")
    if isinstance(expression, Operand):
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


def limit_depth(depth: int, field: str) -> None:
    if depth > MOST_DEPTH:
        raise RequestError(field, f"An expression may nest {MOST_DEPTH} levels deep at most.")


def quoted(name: str) -> str:
    """The name as an operand, whatever signs it has."""
    return '"' + re.sub(r'["\\]', r"\\\g<0>", name) + '"'


def unquoted(text: str) -> str:
    """Without the quotes around it, if it has any."""
    if len(text) < 2 or text[0] not in "\"'‘“„«" or text[-1] not in "\"'’”“»":
        return text
    return re.sub(r"\\(.)", r"\1", text[1:-1]) if text[0] == '"' else text[1:-1]


@cache
def _parser() -> Lark:
    from lark import Lark

    return Lark(_GRAMMAR, start="any", parser="lalr", lexer="basic")


def _expression(tree: Tree[Any], depth: int, field: str) -> Expression:
    limit_depth(depth, field)
    parts: list[Any] = tree.children
    if tree.data == "item":
        return Item(_name(parts[0]))
    if tree.data == "comparison":
        return Condition(_name(parts[0]), _SPELLINGS.get(parts[1], str(parts[1])), _name(parts[2]))
    if tree.data == "prefixed":
        prefix, name = str(parts[0])[:-1], "".join(parts[1:-1]) + _name(parts[-1])
        kind = {"category": Category, "text": Text}.get(prefix.lower())
        return kind(name) if kind else Condition(prefix, ":", name)
    operands = tuple(_expression(part, depth + 1, field) for part in parts)
    if tree.data == "negation":
        return ~operands[0]
    return And(operands) if tree.data == "all" else Or(operands)


def _name(tree: Tree[Any]) -> str:
    first: Any = tree.children[0]
    return unquoted(str(first)) if first.type == "QUOTED" else " ".join(map(str, tree.children))
