"""Items and what is known about them, whether or not they have events."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from srplr.data.events import Array
from srplr.data.vocabulary import Vocabulary

Kind = Literal["text", "category", "categories", "number", "flag", "date", "vector"]
ARROW_TYPES: dict[Kind, pa.DataType] = {
    "text": pa.large_string(),
    "category": pa.large_string(),
    "categories": pa.large_list(pa.large_string()),
    "number": pa.float64(),
    "flag": pa.bool_(),
    "date": pa.timestamp("s"),
    "vector": pa.large_list(pa.float32()),
}


@dataclass(frozen=True, eq=False)
class Attribute:
    """One column of the items table."""

    kind: Kind
    values: pa.Array  # of ARROW_TYPES[kind]; null where unknown
    learned: bool = True  # False: shown and filtered by, but no input to the model


@dataclass(frozen=True, eq=False)
class Catalogue:
    """An item's code is its place in `items`, and its row in every attribute.

    Items first met in live events lie beyond the end of `listed` and of the attributes.
    """

    items: Vocabulary
    attributes: dict[str, Attribute] = field(default_factory=dict)
    title_column: str | None = None  # a text attribute
    category_column: str | None = None  # a `categories` attribute
    listed: Array = field(default_factory=lambda: np.zeros(0, bool))  # came in an items table
    retired: frozenset[str] = frozenset()

    def __len__(self) -> int:
        return len(self.items)

    @property
    def ids(self) -> Sequence[str]:
        return self.items.ids

    def column(self, name: str) -> pa.Array:
        """An attribute's value for every item."""
        values = self.attributes[name].values
        lacking = len(self) - len(values)
        return pa.concat_arrays([values, pa.nulls(lacking, values.type)]) if lacking else values

    def value(self, name: str | None, code: int) -> object:
        values = self.attributes[name].values if name else ()
        return values[code].as_py() if code < len(values) else None

    def title(self, code: int) -> str | None:
        return self.value(self.title_column, code)  # type: ignore[return-value]

    def label(self, code: int) -> str:
        return self.title(code) or self.ids[code]

    def categories(self, code: int) -> list[str]:
        return self.value(self.category_column, code) or []  # type: ignore[return-value]

    def retired_codes(self) -> list[int]:
        """A retired id stays retired when a new fit lacks it, and then has no code."""
        return [code for code in self.items.codes(self.retired).tolist() if code >= 0]

    def is_listed(self) -> Array:
        return np.pad(self.listed, (0, len(self) - len(self.listed)))

    def select(self, keep: Array) -> Self:
        return self if keep.all() else self.take(np.flatnonzero(keep))

    def take(self, codes: Array) -> Self:
        attributes = {
            name: replace(attribute, values=self.column(name).take(codes))
            for name, attribute in self.attributes.items()
        }
        items, listed = self.items.take(codes), self.is_listed()[codes]
        return replace(self, items=items, attributes=attributes, listed=listed)

    def extended(self, names: Iterable[str]) -> Self:
        return replace(self, items=self.items.extended(names))

    def updated(self, newer: Catalogue) -> Self:
        """With the items of `newer` added, and its values in place of ours.

        A listed row replaces our values in the columns that `newer` has, also with a blank. Any
        other row comes from a log's own columns, and only fills our blanks.
        """
        items, codes = self.items.joined(newer.ids)
        joint, attributes = replace(self, items=items), dict(self.attributes)
        listed = joint.is_listed()
        listed[codes] |= newer.is_listed()
        for name, attribute in newer.attributes.items():
            values, rows = newer.column(name), np.full(len(joint), -1)
            rows[codes] = np.arange(len(newer))
            if name in attributes:
                ours = joint.column(name)
                wins = np.append(newer.is_listed(), False)[rows] | (
                    np.array(ours.is_null()) & (rows >= 0)
                )
                rows = np.where(wins, len(joint) + rows, np.arange(len(joint)))
                values = pa.concat_arrays([ours, values])
            attributes[name] = replace(attribute, values=values.take(pa.array(rows, mask=rows < 0)))
        return replace(
            joint,
            attributes=attributes,
            title_column=self.title_column or newer.title_column,
            category_column=self.category_column or newer.category_column,
            listed=listed,
        )

    def changes_since(self, before: Catalogue) -> tuple[Array, Array]:
        """The codes of the items added since `before`, and of those whose attributes changed."""
        changed = np.zeros(len(before), bool)
        for name, attribute in self.attributes.items():
            now = self.column(name)[: len(before)]
            if name not in before.attributes:
                changed |= now.is_valid().to_numpy(zero_copy_only=False)
            elif attribute.values is not before.attributes[name].values:
                changed |= _differs(now, before.column(name))
        return np.arange(len(before), len(self)), np.flatnonzero(changed)


def _differs(first: pa.Array, second: pa.Array) -> Array:
    if not pa.types.is_large_list(first.type):
        unequal = pc.coalesce(
            pc.not_equal(first, second), pc.xor(first.is_null(), second.is_null())
        )
        return unequal.to_numpy(zero_copy_only=False)
    differs = _differs(pc.list_value_length(first), pc.list_value_length(second))
    rows = np.flatnonzero(~differs)
    first, second = first.take(rows), second.take(rows)
    unequal = _differs(first.flatten(), second.flatten())
    differs[rows[pc.list_parent_indices(first).to_numpy()[unequal]]] = True
    return differs
