"""The kind of a column of the items table, and its values as that kind."""

import re
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from srplr.data.catalogue import ARROW_TYPES, Kind
from srplr.data.events import SECOND, offsets_of
from srplr.data.moments import DateOrder
from srplr.errors import AmbiguousData, DataError
from srplr.ingest import cells, names
from srplr.ingest.cells import TEXT
from srplr.ingest.lists import literal_list
from srplr.ingest.time_columns import parse_times

SAMPLE, MOST_LABELS = 2000, 100_000
MOSTLY = 0.9  # of a column's values must be numbers or dates for it to be one
FLAGS = {
    **dict.fromkeys(["true", "yes", "y", "t", "1", "1.0"], True),
    **dict.fromkeys(["false", "no", "n", "f", "0", "0.0"], False),
}


def _names(words: str) -> re.Pattern[str]:
    return re.compile(rf"(^| )({words})( |$)")


_ID_NAME = re.compile(r"(^| )(id|ids|code|no|sku|ean|upc|gtin|isbn|asin|zip|key|index|idx)$|^unn")
_ROW_NAME = re.compile(r"^(unnamed.*|column \d+|index( level \d+)?|idx|row( \w+)?)$")
_FLAG_NAME = re.compile(r"^(is|has|can|in|on) |^(available|active|enabled|published|adult)$")
_DATE_NAME = re.compile(r"(date|time|timestamp| at| on|created|released|updated)$")
_TEXT_NAME = _names("title|description|desc|text|summary|abstract|overview|body|plot|features")
_LIST_NAME = _names("tags|genres|categories|keywords|labels|topics|authors|actors|cast|colou?rs")
_CATEGORY_NAME = _names("brand|author|artist|director|publisher|store|vendor|category|colou?r")
_ADDRESS = r"^(\[?['\x22{]?)(https?://|s3://|www\.|/\w+/)|(?i:\.(jpe?g|png|webp|gif|html?)$)"


def infer_kind(name: str, column: pa.Array) -> tuple[Kind, bool]:
    """A column's kind, and whether a model can learn from it."""
    words = names.words(name)
    known = column.drop_null()
    sample = known.take(np.linspace(0, len(known) - 1, min(SAMPLE, len(known))).astype(int))
    if pa.types.is_boolean(column.type):
        return "flag", True
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        return "date", True
    text = cells.without_missing(cells.as_text(sample)).drop_null()
    if not len(text):
        return "text", True
    if _share(text, _ADDRESS) > 0.5 or _share(text, r'^\{["\x27]') > 0.5:
        return "text", False
    vectors = _as_vectors(text)
    if _nearly_all(vectors) and _share(text, r"\d[.eE]-?\d") > 0.5:
        return "vector", True
    mean_words = pc.mean(pc.count_substring(text, " ")).as_py() + 1
    listed = cells.is_list(column.type) or name.endswith("_seq") or _share(text, r"^\[.*\]$") > 0.5
    if _TEXT_NAME.search(words):
        return "text", True
    if listed or _LIST_NAME.search(words) or _share(text, r"\|| > ") > 0.1:
        entries = _as_lists(name, sample).flatten()
        long = len(entries) and pc.mean(pc.utf8_length(entries)).as_py() > 50
        return "text" if long else "categories", True
    if set(pc.ascii_lower(text).to_pylist()) <= FLAGS.keys() and (
        _share(text, r"^\d") == 0 or _FLAG_NAME.search(words)
    ):
        return "flag", True

    numeric = _nearly_all(cells.as_numbers(text))
    if _ROW_NAME.match(words) and numeric:
        return "number", False
    coded = _ID_NAME.search(words) or _share(text, r"^0\d+$") > 0 or _CATEGORY_NAME.search(words)
    if not _ID_NAME.search(words) and (not numeric or _DATE_NAME.search(words)):
        orders: tuple[DateOrder, ...] = ("day-first", "month-first")
        if any(_nearly_all(_as_dates(text, order)) for order in orders):
            return "date", True
    if numeric and not coded:
        return "number", True
    repeats = pc.count_distinct(cells.as_text(known)).as_py() <= 0.8 * len(known)
    mean_length = pc.mean(pc.utf8_length(text)).as_py()
    if _CATEGORY_NAME.search(words) or (repeats and mean_words <= 5 and mean_length <= 50):
        return "category", True
    if coded or _share(text, r"^[[:graph:]]*\d[[:graph:]]*$") > MOSTLY:
        return "category", False  # another id: each value names one item
    return "text", True


def as_kind(name: str, column: pa.Array, kind: Kind, order: DateOrder | None = None) -> pa.Array:
    """The column's values, null where a cell is blank or is not of that kind."""
    coded = _ID_NAME.search(names.words(name))
    if kind == "number":
        return cells.as_numbers(column)
    if kind == "date":
        return _as_dates(column, order)
    if kind == "categories":
        lists = _as_lists(name, column)
        return lists if coded else cells.lists_like(lists, _one_spelling(lists.flatten()))
    if kind == "vector":
        return _as_vectors(column)
    text = cells.tidy(cells.as_text(column))
    if kind == "flag":
        return cells.mapped(text, lambda value: FLAGS.get(value.lower()), pa.bool_())
    if kind == "text" and cells.is_list(column.type):
        return pc.replace_substring(text, "|", " ")
    return _one_spelling(text) if kind == "category" and not coded else text


def _nearly_all(values: pa.Array) -> bool:
    return values.null_count <= max((1 - MOSTLY) * len(values), len(values) > 3)


def _one_spelling(labels: pa.Array) -> pa.Array:
    """Labels that differ only in case, width or a final period take their commonest spelling."""
    coded = labels.dictionary_encode()
    if len(coded.dictionary) > MOST_LABELS:
        return labels
    spellings, usual = coded.dictionary.to_pylist(), {}
    keys = [unicodedata.normalize("NFKC", text).casefold().rstrip(".") for text in spellings]
    counts = np.bincount(coded.indices.drop_null(), minlength=len(keys))
    for place in np.argsort(-counts, kind="stable")[::-1].tolist():
        usual[keys[place]] = spellings[place]
    if len(usual) == len(keys):
        return labels
    return pa.array([usual[key] for key in keys], TEXT).take(coded.indices)


def _share(text: pa.Array, pattern: str) -> float:
    return pc.mean(pc.match_substring_regex(text, pattern)).as_py() or 0.0


def _as_dates(column: pa.Array, order: DateOrder | None) -> pa.Array:
    try:
        parsed = parse_times(column, "date", order=order)
    except AmbiguousData:
        raise
    except DataError:  # day-first and month-first are mixed
        return pa.nulls(len(column), ARROW_TYPES["date"])
    known = parsed.known & (parsed.form != "number")
    return pa.array(parsed.times // SECOND, ARROW_TYPES["date"], mask=~known)


def _as_lists(name: str, column: pa.Array) -> pa.Array:
    text = cells.tidy(cells.as_text(column))
    separator = r"\|"
    if name.endswith("_seq"):
        separator = " "
    elif not cells.is_list(column.type) and not _share(text, r"\|"):
        separator = " > |;" + "|," * bool(_LIST_NAME.search(names.words(name)))

    def entries(value: str) -> list[str] | None:
        parts = None
        if value[0] + value[-1] == "[]":
            parts = literal_list(value) or value[1:-1].split(",")
        parts = parts or re.split(separator, value)
        return list(dict.fromkeys(filter(None, map(str.strip, parts)))) or None

    return cells.mapped(text, entries, ARROW_TYPES["categories"])


def _as_vectors(column: pa.Array) -> pa.Array:
    """Null where a row has not the usual number of finite entries."""
    if not cells.is_list(column.type):
        bare = pc.utf8_trim(cells.as_text(column), "[](){} ")
        column = pc.utf8_split_whitespace(pc.replace_substring_regex(bare, "[,;|]", " "))
    lengths = cells.lengths(column)
    entries = column.flatten()
    if not cells.is_numeric(entries.type):
        numeral = pc.match_substring_regex(entries, r"^-?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$")
        entries = pc.if_else(numeral, entries.cast(TEXT), None)
    values = entries.cast(pa.float32(), safe=False).to_numpy(zero_copy_only=False)
    usual = np.bincount(lengths[lengths > 2], minlength=4)[3:].argmax() + 3
    offsets = offsets_of(lengths)
    good = lengths == usual
    good[np.searchsorted(offsets, np.flatnonzero(~np.isfinite(values)), "right") - 1] = False
    values = values if good.all() else values[np.repeat(good, lengths)]
    return pa.LargeListArray.from_arrays(offsets_of(lengths * good), values, mask=pa.array(~good))
