"""A column of any Arrow type as text or as numbers."""

import re
import unicodedata
import uuid
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from srplr.data.events import Array, offsets_of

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


def release_memory(rows: int) -> None:
    """After work on many rows, or Arrow would hold on to the memory that it has freed."""
    if rows > 10**5:
        pa.default_memory_pool().release_unused()


def is_list(kind: pa.DataType) -> bool:
    tests = (pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list)
    return any(test(kind) for test in tests)


def lengths(lists: pa.Array | pa.ChunkedArray) -> Array:
    return np.array(pc.list_value_length(lists).fill_null(0), np.int64)


def lists_like(lists: pa.Array, entries: pa.Array) -> pa.Array:
    """Other entries, divided as those of `lists` are."""
    return pa.LargeListArray.from_arrays(offsets_of(lengths(lists)), entries, mask=lists.is_null())


def one_text(data: bytes) -> pa.Array:
    """UTF-8 as an array of one text, without a copy."""
    offsets = pa.py_buffer(np.array([0, len(data)], np.int64))
    return pa.LargeStringArray.from_buffers(1, offsets, pa.py_buffer(data))


def lines_of(data: bytes) -> pa.Array:
    return pc.split_pattern(one_text(data), "\n").flatten()


def is_numeric(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def mask(flags: pa.Array | pa.ChunkedArray) -> Array:
    """Arrow's booleans for NumPy, with null as false."""
    return np.array(flags.fill_null(False), bool)


def as_text(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Trimmed text, null where it is blank. A list's entries are joined by |."""
    kind = column.type
    if is_list(kind):
        lists = whole(column)
        entries = lists_like(lists, as_text(lists.flatten()).fill_null(""))
        column = pc.binary_join(entries, pa.scalar("|", TEXT))
    elif pa.types.is_floating(kind):
        column = pc.if_else(pc.is_nan(column), None, column)
    elif isinstance(kind, pa.BaseExtensionType):
        return as_text(whole(column).storage)
    elif pa.types.is_nested(kind) or pa.types.is_duration(kind) or "binary" in str(kind):
        column = pa.array([None if v is None else _text_of(v) for v in column.to_pylist()], TEXT)
    text = pc.utf8_trim_whitespace(whole(column.cast(TEXT)))
    blank = pc.equal(pc.binary_length(text), 0)
    return pc.if_else(blank, None, text) if pc.any(blank).as_py() else text


def _text_of(value: object) -> str:
    if not isinstance(value, bytes):
        return str(value)
    if (text := value.decode(errors="ignore")).isprintable() and text.encode() == value:
        return text
    return str(uuid.UUID(bytes=value)) if len(value) == 16 else value.hex()


def tidy(text: pa.Array) -> pa.Array:
    """Words as they compare equal: accents composed, and no NUL or no-break space."""
    odd = pc.match_substring_regex(text, r"[\x00\x{a0}\pM\x{1100}-\x{11ff}]")
    if not pc.any(odd).as_py():
        return text

    def tidied(value: str) -> str | None:
        return unicodedata.normalize("NFC", value).translate({0: None, 0xA0: " "}).strip() or None

    return pc.replace_with_mask(text, odd.fill_null(False), mapped(text.filter(odd), tidied, TEXT))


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
