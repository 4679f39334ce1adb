"""A column as codes into its distinct values, so that work on text is done once for each."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from srplr.data.events import Array, tally
from srplr.data.vocabulary import without_decimals
from srplr.errors import DataError
from srplr.ingest import cells
from srplr.ingest.names import PLACEHOLDERS

BLANK = -1


@dataclass(frozen=True, eq=False)
class Coded:
    codes: Array  # int32 [rows], or BLANK
    values: pa.Array  # distinct text

    @classmethod
    def of(cls, column: pa.Array | pa.ChunkedArray) -> Self:
        kind = column.type
        if not (cells.is_numeric(kind) or kind in (pa.string(), cells.TEXT)):
            column = cells.as_text(column)
        coded = cells.whole(column.dictionary_encode())
        codes = np.asarray(coded.indices.fill_null(BLANK))
        return cls(codes, coded.dictionary).renamed(cells.as_text(coded.dictionary))

    @classmethod
    def constant(cls, value: str | None, rows: int) -> Self:
        values = pa.array([value] if value else [], cells.TEXT)
        return cls(np.full(rows, 0 if value else BLANK, np.int32), values)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        starts = np.cumsum([0, *(len(part.values) for part in parts)], dtype=np.int32)
        codes = [
            np.where(part.codes == BLANK, BLANK, part.codes + start)
            for part, start in zip(parts, starts[:-1], strict=True)
        ]
        values = pa.concat_arrays([part.values for part in parts])
        return cls(np.concatenate(codes), values.slice(0, 0)).renamed(values)

    def renamed(self, values: pa.Array) -> Self:
        """With other text for each value. Equal texts merge, and null is blank."""
        if values.equals(self.values):
            return self
        coded = values.dictionary_encode()
        if len(coded.dictionary) == len(values):
            return type(self)(self.codes, values)
        return type(self)(self.spread(np.asarray(coded.indices.fill_null(BLANK))), coded.dictionary)

    def without_decimals(self) -> Self:
        return self.renamed(pa.array(map(without_decimals, self.values.to_pylist()), cells.TEXT))

    def spread(self, by_value: Array, blank: object = BLANK) -> Array:
        """Each row's entry of an array that has one for each value."""
        return np.append(by_value, np.array(blank).astype(by_value.dtype))[self.codes]

    def is_in(self, texts: Collection[str]) -> Array:
        found = cells.mask(pc.is_in(self.values, pa.array(list(texts), cells.TEXT)))
        return self.spread(found, False) if found.any() else np.zeros(len(self.codes), bool)

    def counts(self, keep: Array) -> Array:
        """The number of kept rows with each value."""
        return tally(self.codes, len(self.values), keep & (self.codes != BLANK))


def read_ids(
    column: pa.Array | pa.ChunkedArray, name: str, source: str, workbook: bool = False
) -> tuple[Coded, bool]:
    """A column of ids, and whether it wrote them all like 17850.0, which is kept as 17850."""
    rounded, floats = None, pa.types.is_floating(column.type)
    if floats:
        numbers = column.to_numpy(zero_copy_only=False)
        filled = np.nan_to_num(numbers)
        exact = np.abs(filled) < 2.0 ** (np.finfo(numbers.dtype).nmant + 1)
        rounded = None if exact.all() else f"{numbers[~exact][0]:.0f}"
        if floats := not rounded and not (filled % 1).any():
            column = pa.array(filled.astype(np.int64), mask=np.isnan(numbers))
    ids = Coded.of(column)
    if not pa.types.is_integer(column.type):
        rounded = rounded or _rounded(ids.values, workbook)
        decimals = pc.ends_with(ids.values, ".0")
        if pc.any(decimals).as_py() and pc.sum(pc.invert(decimals)).as_py() <= len(PLACEHOLDERS):
            texts = ids.values.to_pylist()
            others = {text.lower() for text in texts if without_decimals(text) == text}
            if floats := others <= {*PLACEHOLDERS, name.lower()}:
                ids = ids.without_decimals()
    if rounded:
        raise DataError(
            f"The id '{rounded}' in {source} was rounded as a number, which merges different ids. "
            f"Export the column '{name}' as text."
        )
    return ids, floats


def _rounded(values: pa.Array, workbook: bool) -> str | None:
    powers = values.filter(pc.match_substring_regex(values, r"^-?\d([.,]\d+)?[eE]\+\d\d$"))
    if len(powers) or not workbook:
        return powers[0].as_py() if len(powers) else None
    # A spreadsheet keeps 15 digits, and a float 17. Ids that were text seldom all fit in them.
    long = values.filter(pc.match_substring_regex(values, r"^[1-9]\d{15,30}$")).to_pylist()
    fits = (re.fullmatch(r"\d{17,}|\d{15}0", text) and _fits_a_float(text) for text in long)
    return long[0] if long and all(fits) else None


def _fits_a_float(digits: str) -> bool:
    return digits in (f"{float(digits):.0f}", np.format_float_positional(float(digits), trim="-"))
