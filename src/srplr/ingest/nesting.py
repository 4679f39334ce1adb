"""JSON, and nested columns as flat ones with dotted names."""

import json
import re
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from srplr.errors import DataError
from srplr.ingest import cells

MOST_KEYS, MOST_DEPTH = 200, 6  # a larger or deeper object is one cell of text
_START = re.compile(rb'(?P<comments>(\s*+(#|//).*+)*+)\s*+(\[\s*+[{[]|\{\s*+")')


def is_json(data: bytes) -> bool:
    return bool(_START.match(data))


def read_json(data: bytes, name: str) -> pa.Table:
    """JSON Lines, an array of objects, or one object. Every value is kept as its text."""
    import duckdb

    start = _START.match(data)
    assert start
    if comments := start["comments"]:
        return read_json(b"\n" * comments.count(b"\n") + data[len(comments) :], name)
    first_line = data[: max(data.find(b"\n", start.end()), 0) or None].strip()
    per_line = first_line.startswith(b"{") and first_line.endswith(b"}")
    lines = cells.lines_of(data) if per_line else pa.array([data], cells.TEXT)
    texts = pa.table({"text": lines})
    config: dict[str, Any] = {"autoinstall_known_extensions": False, "temp_directory": ""}
    with duckdb.connect(config=config) as db:
        db.execute("SET enable_progress_bar = false")
        db.register("texts", pa.Table.from_batches(texts.to_batches(100_000)))
        record = "unnest(text->'$[*]')" if first_line.startswith(b"[") else "text"
        filled = "CASE WHEN starts_with(text, '{') THEN true ELSE trim(text, ' \t') != '' END"
        records = f"(SELECT {record} AS record FROM texts WHERE {filled})"
        shapes = f"(SELECT any_value(record) AS one FROM {records} GROUP BY json_structure(record))"
        try:
            (found,) = db.sql(f"SELECT json_group_structure(one::JSON) FROM {shapes}").fetchall()[0]
            if not isinstance(structure := json.loads(found), dict):
                raise DataError(f"{name} has a record that is no JSON object.")
            wanted = json.dumps(_as_text(structure, 0))
            sql = f"SELECT json_transform(record, ?) FROM {records}"
            return pa.Table.from_struct_array(pa.table(db.sql(sql, params=[wanted])).column(0))
        except (duckdb.Error, RecursionError) as error:
            invalid = db.sql("SELECT NOT json_valid(text) AND trim(text) != '' FROM texts")
            line = pc.index(invalid.to_arrow_table().column(0), True).as_py() + 1
            place = f"line {line:,} of " * (per_line and line > 0)
            cause = re.split(r"Input:|\n", str(error))[0].partition("Error: ")[2][:200]
            raise DataError(f"Cannot read {place}{name} as JSON: {cause}") from None


def flattened(table: pa.Table) -> dict[str, pa.Array | pa.ChunkedArray]:
    """A field of a struct is a column, and one in a list of structs is a column of lists."""
    columns: dict[str, pa.Array | pa.ChunkedArray] = {}
    for place, (name, column) in enumerate(zip(table.column_names, table.columns, strict=True), 1):
        columns |= _leaves(f"{name} (column {place})" if name in columns else name, column)
    return columns


def _leaves(name: str, column: pa.Array | pa.ChunkedArray) -> Iterator[tuple[str, Any]]:
    kind = column.type
    if pa.types.is_struct(kind):
        for field, values in zip(kind, column.flatten(), strict=True):
            wrapper = field.name.startswith("$") and len(kind) == 1  # MongoDB's {"$date": ...}
            yield from _leaves(name if wrapper else f"{name}.{field.name}", values)
    elif cells.is_list(kind) and pa.types.is_nested(kind.value_type):
        lists = cells.whole(column)
        for leaf, values in _leaves(name, lists.flatten()):
            yield leaf, cells.lists_like(lists, values)
    elif pa.types.is_dictionary(kind) or "string_view" in str(kind):  # few kernels take these
        plain = kind.value_type if pa.types.is_dictionary(kind) else kind
        if "string_view" in str(plain):
            plain = pa.large_list(cells.TEXT) if cells.is_list(plain) else cells.TEXT
        if pa.types.is_dictionary(kind):
            column = column.cast(pa.dictionary(kind.index_type, plain))
        yield name, column.cast(plain)
    else:
        yield name, column


def _as_text(structure: Any, depth: int) -> Any:
    if isinstance(structure, list) and depth < MOST_DEPTH:
        return [_as_text(structure[0], depth + 1)]
    if isinstance(structure, dict) and depth < MOST_DEPTH and structure:
        keys = {key.casefold(): key for key in reversed(structure) if key}  # DuckDB ignores case
        if len(keys) <= MOST_KEYS or not depth:
            return {key: _as_text(structure[key], depth + 1) for key in reversed(keys.values())}
    return "VARCHAR"
