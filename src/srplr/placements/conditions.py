"""Expressions over the items' attributes, as masks. Nothing here is run as code or SQL."""

import math
import operator
import re
from collections.abc import Callable
from functools import lru_cache, reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from srplr.data.catalogue import Catalogue
from srplr.data.events import DAY, SECOND, Array
from srplr.data.moments import nanoseconds
from srplr.errors import RequestError
from srplr.logic.expressions import (
    And,
    Category,
    Condition,
    Expression,
    Item,
    Not,
    Operand,
    Or,
    Text,
    limit_depth,
    parse,
    quoted,
)
from srplr.pausing import pause
from srplr.placements.lookup import did_you_mean, nearest
from srplr.placements.titles import SLICE, containing, exact_key, folded

MOST_TESTS = 64  # in one expression
_RELATIONS: dict[str, Callable[[Any, Any], Array]] = {
    ":": operator.eq,
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_FLAGS = {"true": 1, "yes": 1, "1": 1, "false": 0, "no": 0, "0": 0}
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff]")


class Conditions:
    """A test of a value that is not known is neither true nor false, as in SQL.

    So an item without a price matches neither `price < 20` nor `NOT price < 20`.
    """

    def __init__(self, catalogue: Catalogue, earlier: Conditions | None = None) -> None:
        self._catalogue = catalogue
        self._names = {exact_key(name): name for name in catalogue.attributes}
        # What was made of each attribute, with the values that it was made from.
        self._made: dict[tuple[str, Any], tuple[pa.Array, Any]] = earlier._made if earlier else {}
        self._with_words = lru_cache(256)(self._find_words)

    def attribute(self, name: str) -> str | None:
        return name if name in self._catalogue.attributes else self._names.get(exact_key(name))

    def matching(self, expression: str | Expression, field: str) -> Array:
        """[items]: where the expression is true."""
        tests = iter(range(MOST_TESTS))

        def holds(node: Expression, wanted: bool, depth: int) -> Array:
            limit_depth(depth, field)
            if isinstance(node, Not):
                return holds(node.operand, not wanted, depth + 1)
            if isinstance(node, And | Or):
                join = operator.and_ if isinstance(node, And) == wanted else operator.or_
                return reduce(join, (holds(part, wanted, depth + 1) for part in node.operands))
            if next(tests, None) is None:
                raise RequestError(field, f"A filter may have {MOST_TESTS} tests at most.")
            assert isinstance(node, Operand)
            pause()
            return self.test(node, wanted, field)

        return holds(
            parse(expression, field) if isinstance(expression, str) else expression, True, 0
        )

    def test(self, operand: Operand, wanted: bool, field: str) -> Array:
        """[items]: where the operand is known to be true or, if it is not `wanted`, false."""
        if isinstance(operand, Item):
            meant = self.bare_name(str(operand.name))
            operand = self._refuse(str(operand.name), field) if meant is None else meant
        if isinstance(operand, Condition) and operand.attribute.lower() == "category":
            named = self.attribute(operand.attribute) or self._catalogue.category_column
            operand = Condition(named or operand.attribute, operand.relation, operand.value)
        if isinstance(operand, Category):
            return self.mask(self.members(operand.name, field)) == wanted
        if isinstance(operand, Text):
            return self.mask(self._with_words(None, folded(operand.words))) == wanted
        assert isinstance(operand, Condition)
        true, known = self._compare(operand, field)
        result = known & (true == wanted)
        return np.pad(result, (0, len(self._catalogue) - len(result)))

    def bare_name(self, name: str) -> Condition | Category | None:
        """What a name that stands alone tests: a flag, or else a category."""
        column = self.attribute(name)
        if column and self._catalogue.attributes[column].kind == "flag":
            return Condition(column, "=", "true")
        return Category(name) if exact_key(name) in self._categories else None

    def members(self, category: str, field: str) -> Array:
        if (members := self._categories.get(exact_key(category))) is not None:
            return members
        keys = list(self._categories)
        spelled = (
            next(
                name
                for name in self._catalogue.categories(self._categories[key][0])
                if exact_key(name) == key
            )
            for key in map(keys.__getitem__, nearest(category, keys))
        )
        hint = did_you_mean(list(map(quoted, spelled)))
        raise RequestError(field, f"No item has the category '{category}'.{hint}")

    def category_keys(self, code: int) -> set[str]:
        """The item's categories, with spellings of one name made equal."""
        return set(map(exact_key, self._catalogue.categories(code)))

    def mask(self, codes: Any) -> Array:
        mask = np.zeros(len(self._catalogue), bool)
        mask[codes] = True
        return mask

    def _compare(self, test: Condition, field: str) -> tuple[Array, Array]:
        """Where the test is true, and where its attribute is known."""
        name = self.attribute(test.attribute) or self._refuse(test.attribute, field)
        attribute, relation, value = self._catalogue.attributes[name], test.relation, test.value
        kind, is_equality = attribute.kind, relation in ("=", ":", "!=")
        if relation not in _RELATIONS or kind == "vector":
            raise RequestError(field, f"'{name}' cannot be tested with {relation}.")
        if kind not in ("number", "date") and not is_equality:
            raise RequestError(field, f"'{name}' is no number or date, so test it with = or !=.")
        if kind in ("number", "date", "flag"):
            numbers, bound = self._derived(name, _as_numbers), _bound(name, kind, value, field)
            if kind == "date" and re.fullmatch(r"\d{4}-\d\d-\d\d", value):  # means the whole day
                numbers = numbers - numbers % (DAY // SECOND)
            return _RELATIONS[relation](numbers, bound), ~np.isnan(numbers)
        true = np.zeros(len(attribute.values), bool)
        if kind == "text" and relation == ":":
            true[self._with_words(name, folded(value))] = True
        else:
            true[self._derived(name, _by_value).get(exact_key(value), [])] = True
        return true != (relation == "!="), _numpy(attribute.values.is_valid())

    def _refuse(self, name: str, field: str) -> Any:
        if column := self.attribute(name):
            raise RequestError(field, f"'{column}' is no flag. Compare it, as in {column} = 1.")
        names = [n if n.isidentifier() else quoted(n) for n in self._catalogue.attributes]
        have = f"They have: {', '.join(names[:40])}." if names else "Fit the model with --items."
        raise RequestError(field, f"The items have no attribute '{name}'. {have}")

    @property
    def _categories(self) -> dict[str, Array]:
        column = self._catalogue.category_column
        return self._derived(column, _by_value) if column else {}

    def _derived(self, name: str, make: Callable[[pa.Array], Any]) -> Any:
        values = self._catalogue.attributes[name].values
        source, made = self._made.get((name, make), (None, None))
        if source is not values:
            made = made if source is not None and source.equals(values) else make(values)
            self._made[name, make] = values, made
        return made

    def _find_words(self, column: str | None, words: str) -> Array:
        """The items with these words in a row, in one text attribute or in any."""
        texts = [name for name, a in self._catalogue.attributes.items() if a.kind == "text"]
        phrase, places = words if _UNSPACED.search(words) else f" {words} ", np.zeros(0, int)
        for name in ([column] if column else texts) if words else ():
            found = containing(self._derived(name, _as_words), phrase)
            places = np.union1d(places, np.flatnonzero(found))
        return places


def _as_numbers(values: pa.Array) -> Array:
    values = values.cast(pa.int64()) if pa.types.is_timestamp(values.type) else values
    return _numpy(values.cast(pa.float64(), safe=False).fill_null(math.nan))


def _by_value(values: pa.Array) -> dict[str, Array]:
    """The items that have each value."""
    owners = np.flatnonzero(_numpy(values.is_valid()))
    if pa.types.is_large_list(values.type):
        owners, values = _numpy(pc.list_parent_indices(values)), pc.list_flatten(values)
    distinct = values.drop_null().dictionary_encode()
    keys: dict[str, int] = {}
    codes = [keys.setdefault(exact_key(v), len(keys)) for v in distinct.dictionary.to_pylist()]
    of_owner = np.array(codes, int)[_numpy(distinct.indices)]
    ends = np.cumsum(np.bincount(of_owner, minlength=len(keys)))
    return dict(zip(keys, np.split(owners[of_owner.argsort(kind="stable")], ends), strict=False))


def _as_words(values: pa.Array) -> pa.Array:
    parts = [pa.array([], pa.large_string())]
    for start in range(0, len(values), SLICE):
        texts = values[start : start + SLICE].to_pylist()
        parts.append(pa.array((f" {folded(text or '')} " for text in texts), pa.large_string()))
        pause()
    return pa.concat_arrays(parts)


def _bound(name: str, kind: str, value: str, field: str) -> float:
    try:
        if kind == "flag":
            return _FLAGS[value.lower()]
        if kind == "number" and not math.isnan(float(value)):
            return float(value)
        if kind == "date" and not re.fullmatch(r"\d{4}|\d{8}", value):  # 2024 is not 00:33 in 1970
            return nanoseconds(value) / SECOND
    except KeyError, ValueError:
        pass
    needed = {"flag": "true or false", "date": "a date such as 2024-05-01"}.get(kind, "a number")
    raise RequestError(field, f"Compare '{name}' with {needed}, not with '{value}'.")


def _numpy(values: pa.Array) -> Array:
    return values.to_numpy(zero_copy_only=False)
