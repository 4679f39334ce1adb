"""A column of any Arrow type as text or as numbers."""

import re
import unicodedata
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from srplr.data.events import Array

TEXT = pa.large_string()
MISSING = ("na", "n/a", "#n/a", "nat", "nan", "null", "none", "\\n", "-", "<na>")  # no number
_NUMBER = re.compile(
    r"(?P<open>\()?(?P<sign>[-+])?(?:[$€£¥₹₩] ?|(?:USD|EUR|GBP|R\$) ?)?(?P<inner>-)?"
    r"(?P<digits>\d[\d.,' ]*?|[.,]\d+)(?P<power>[eE][-+]?\d{1,3})?"
    r"(?: ?(?:[$€£¥₹₩%]|USD|EUR|GBP))?(?P<minus>-)?(?(open)\))"
)
_GROUPED = r"\d{{1,3}}(?:[{}' ]\d{{2,3}})*[{}' ]\d{{3}}"
_POINT_NUMBER = re.compile(rf"(?:{_GROUPED.format(',', ',')}|\d*)(?:\.\d*)?")
_COMMA_NUMBER = re.compile(rf"(?:{_GROUPED.format('.', '.')}|\d*)(?:,\d*)?")


def whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def is_list(kind: pa.DataType) -> bool:
    tests = (pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list)
    return any(test(kind) for test in tests)


def is_numeric(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def mask(flags: pa.Array | pa.ChunkedArray) -> Array:
    """Arrow's booleans for NumPy, with null as false."""
    return np.array(flags.fill_null(False), bool)


def as_text(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Trimmed text, null where it is blank. A list's entries are joined by |."""
    kind = column.type
    if is_list(kind):
        lists = whole(column).cast(pa.large_list(kind.value_type))
        entries = as_text(lists.values).fill_null("")
        lists = pa.LargeListArray.from_arrays(lists.offsets, entries)
        column = pc.binary_join(lists, pa.scalar("|", TEXT))
    elif pa.types.is_floating(kind):
        column = pc.if_else(pc.is_nan(column), None, column)
    elif pa.types.is_nested(kind) or pa.types.is_duration(kind) or hasattr(kind, "extension_name"):
        column = pa.array([None if v is None else str(v) for v in column.to_pylist()], TEXT)
    text = pc.utf8_trim_whitespace(whole(column.cast(TEXT)))
    blank = pc.equal(pc.binary_length(text), 0)
    return pc.if_else(blank, None, text) if pc.any(blank).as_py() else text


def without_missing(text: pa.Array) -> pa.Array:
    """With null for words such as NA, in a column of times or numbers."""
    missing = pc.is_in(pc.ascii_lower(text), pa.array(MISSING, TEXT))
    return pc.if_else(missing, None, text) if pc.any(missing).as_py() else text


def mapped(text: pa.Array, convert: Callable[[str], Any], kind: pa.DataType) -> pa.Array:
    """Convert each distinct value once."""
    coded = text.dictionary_encode()
    values = [convert(value) for value in coded.dictionary.to_pylist()]
    return pa.array(values, kind).take(coded.indices)


def numerals(text: pa.Array) -> pa.Array:
    """Numbers as Python writes them, and null for other text.

    The whole column settles whether a comma is a decimal mark or groups thousands.
    """
    plain = pc.match_substring_regex(text, r"^-?\d+(\.\d+)?([eE][-+]?\d{1,3})?$")
    if pc.all(plain, min_count=0).as_py():
        return text
    coded = text.dictionary_encode()
    found = [
        _NUMBER.fullmatch(unicodedata.normalize("NFKC", value[:60]).replace("−", "-"))
        for value in coded.dictionary.to_pylist()
    ]
    digits = [match["digits"] for match in found if match]
    points, commas = (
        sum(bool(form.fullmatch(d)) for d in digits) for form in (_POINT_NUMBER, _COMMA_NUMBER)
    )
    form, mark = (_COMMA_NUMBER, ",") if commas > points else (_POINT_NUMBER, ".")

    def numeral(match: re.Match[str] | None) -> str | None:
        if not match or not form.fullmatch(match["digits"]):
            return None
        negative = match["open"] or "-" in (match["sign"], match["inner"], match["minus"])
        bare = re.sub(rf"[^\d{mark}]", "", match["digits"]).replace(",", ".").rstrip(".")
        return "-" * bool(negative) + bare + (match["power"] or "") if bare.isascii() else None

    return pa.array(map(numeral, found), TEXT).take(coded.indices)


def as_numbers(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Floats, null where there is no finite number."""
    if not (is_numeric(column.type) or pa.types.is_boolean(column.type)):
        column = numerals(as_text(column))
    numbers = whole(column.cast(pa.float64(), safe=False))
    return pc.if_else(pc.is_finite(numbers), numbers, None)


def unread(column: pa.Array | pa.ChunkedArray, values: pa.Array) -> Array:
    """The rows whose cell says something, but gave no value."""
    rows = np.flatnonzero(mask(values.is_null()))
    return rows[mask(without_missing(as_text(column.take(rows))).is_valid())]
