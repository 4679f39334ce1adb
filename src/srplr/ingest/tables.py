"""Files, frames and databases as tables of Arrow columns."""

import codecs
import csv
import io
import json
import os
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from srplr.data.vocabulary import id_text
from srplr.errors import DataError, SettingsError, without_secrets
from srplr.ingest import cells, databases, nesting, sources
from srplr.ingest.delimited import read_delimited
from srplr.ingest.layouts import find_shape

# A path, folder, glob or address; a pandas, Polars or Arrow frame; or a list of dicts.
Source = str | os.PathLike[str] | Any
SAMPLE_ROWS = 1000
_WORKBOOKS = (sources.ZIP, b"\xd0\xcf\x11\xe0")


@dataclass(frozen=True, eq=False)
class InputTable:
    name: str
    columns: dict[str, pa.Array | pa.ChunkedArray]
    layout: str = "table"  # in the layout "headerless", columns are called 1, 2, 3
    workbook: bool = False
    open_end: bool = False  # the last line has no line end, so it may be cut off
    text: bool = False  # came from lines of text
    given: dict[str, pa.Array] = field(default_factory=dict)  # the records that have each key

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    @property
    def names(self) -> list[str]:
        return list(self.columns)

    def sample(self, name: str) -> list[str | None]:
        """A column's text in rows from all over the table, with lists opened."""
        if name not in self._samples:
            column = self.columns[name].take(self._sampled_rows)
            while cells.is_list(column.type):
                column = cells.whole(column).flatten()[:SAMPLE_ROWS]
            self._samples[name] = cells.as_text(column).to_pylist()
        return self._samples[name]

    def values(self, name: str) -> list[str]:
        """The sample without blanks."""
        return [v for v in self.sample(name) if v and v.lower() not in cells.MISSING]

    @cached_property
    def _samples(self) -> dict[str, list[str | None]]:
        return {}

    @cached_property
    def _sampled_rows(self) -> pa.Array:
        rows = np.random.default_rng(0).choice(len(self), min(len(self), SAMPLE_ROWS), False)
        return pa.array(np.sort(rows))


@dataclass(frozen=True)
class Opening:
    """What is known of a source's form."""

    keys: Collection[str] = ()  # column names that mark a line as the header
    layout: str | None = None
    usual_layout: str | None = None  # that of earlier files
    encoding: str | None = None
    inherited_encoding: bool = False  # it was named for other files
    sql: str | None = None
    option_prefix: str = "--"  # of the options that messages name


def source_name(source: Source) -> str:
    if not isinstance(source, str | os.PathLike):
        return "The frame"
    return "Standard input" if source == "-" else without_secrets(os.fspath(source))


def open_tables(source: Source, how: Opening, notes: list[str]) -> Iterator[InputTable]:
    """Each table of the source in turn. `notes` gains a line for each file passed over."""
    name = source_name(source)
    if databases.is_database(source) != bool(how.sql):
        raise SettingsError(
            f"A database's address (postgresql://... or sqlite:///...) and {how.option_prefix}sql "
            f"go together; the source is {name}."
        )
    try:
        if how.sql:
            yield InputTable(name, nesting.flattened(databases.query(str(source), how.sql)))
        elif not isinstance(source, str | os.PathLike):
            yield _from_memory(source)
        else:
            for file in sources.files(source, notes):
                name = file.name
                table = _from_file(file, how)
                del file  # its bytes need not outlive it
                yield table
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"Cannot read {name}: {str(error)[:300]}") from None


def read_table(source: Source, keys: Collection[str]) -> pa.Table:
    """Any source as one table of text. `keys` are column names that mark a line as the header."""
    tables = [
        pa.table({name: cells.as_text(column) for name, column in table.columns.items()})
        for table in open_tables(source, Opening(keys, usual_layout="table"), [])
    ]
    return pa.concat_tables(tables or [pa.table({})], promote_options="default")


def read_text(path: Path) -> str:
    """A small file of lines, such as a list of ids."""
    return "\n".join(_as_utf8(file, Opening()).decode() for file in sources.files(path, []))


def _from_memory(source: Any) -> InputTable:
    given = {}
    if isinstance(source, list | tuple) and all(isinstance(row, Mapping) for row in source):
        keys = dict.fromkeys(key for row in source for key in row)
        table = pa.table({str(key): _array([row.get(key) for row in source]) for key in keys})
        given = {str(key): pa.array([key in row for row in source]) for key in keys}
    elif hasattr(source, "reset_index") and hasattr(source, "columns"):  # pandas
        named = [name for name in source.index.names if name and name not in source.columns]
        frame = source.reset_index(named) if named else source
        arrays = [_array(column) for _, column in frame.items()]
        table = pa.table(arrays, [str(name) for name in frame.columns])
    elif hasattr(source, "__arrow_c_stream__"):
        table = pa.table(source)
    else:
        kind = type(source).__name__
        raise DataError(f"Expected a path or a pandas, Polars or Arrow frame, not {kind}.")
    return InputTable("The frame", nesting.flattened(table), given=given)


def _array(values: Any) -> pa.Array:
    """Python values of several types become text, so that "007" and 7 stay two ids."""
    try:
        return pa.array(values, from_pandas=True)
    except pa.ArrowException, OverflowError, UnicodeError:
        blank = values.isna() if hasattr(values, "isna") else [v is None for v in values]
        texts = (None if no else id_text(v) for v, no in zip(values, blank, strict=True))
        return pa.array([text and text.encode(errors="replace") for text in texts], cells.TEXT)


def _from_file(file: sources.File, how: Opening) -> InputTable:
    if file.data.startswith(sources.PARQUET):
        from pyarrow.parquet import ParquetFile

        table = ParquetFile(pa.BufferReader(file.data)).read()
        return InputTable(file.name, nesting.flattened(table))
    if file.data.startswith(b"ARROW1"):
        return InputTable(file.name, nesting.flattened(pa.ipc.open_file(file.data).read_all()))
    if file.data.startswith(b"SQLite format 3"):
        raise DataError(f"{file.name} is a database. Give sqlite:///{file.name} and a query.")
    if file.data.startswith(_WORKBOOKS):
        return replace(_from_text(_workbook_text(file), file.name, how), workbook=True, text=False)
    data = _as_utf8(file, how)
    if data.startswith(b"```"):  # copied with its code fence
        data = re.sub(rb"\A```\w*|```\s*\Z", b"", data)
    if nesting.is_json(data):
        columns = nesting.flattened(nesting.read_json(data, file.name))
        given = {name: column.is_valid() for name, column in columns.items()}
        return InputTable(file.name, columns, given=given)
    return _from_text(data, file.name, how)


def _from_text(data: bytes, name: str, how: Opening) -> InputTable:
    shape = find_shape(data, how.keys, how.layout, how.usual_layout, name)
    open_end = not data.endswith(b"\n")
    return InputTable(name, read_delimited(data, shape, name), shape.layout, False, open_end, True)


def _as_utf8(file: sources.File, how: Opening) -> bytes:
    """The text in UTF-8, with one kind of line end."""
    encoding, option = how.encoding or json.detect_encoding(file.data), how.option_prefix
    try:
        text = file.data.decode(encoding)
        data = (
            file.data
            if encoding == "utf-8" and text[:1] != "\ufeff"
            else text.lstrip("\ufeff").encode()
        )
    except LookupError:
        raise SettingsError(f"There is no encoding called '{encoding}'.") from None
    except UnicodeError as error:
        line = file.data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise DataError(
            f"Line {line:,} of {file.name} is not text in {encoding.upper()}. Mend it or, if the "
            f"file has another encoding, name that: {option}encoding cp1252, cp1251, gb18030, ..."
        ) from None
    as_read = file.data.removeprefix(codecs.BOM_UTF8)
    if how.inherited_encoding and data != as_read == as_read.decode(errors="ignore").encode():
        raise DataError(
            f"{file.name} looks like UTF-8, but would be read as {encoding}, like the other "
            f"files. Say which it is with {option}encoding."
        )
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def _workbook_text(file: sources.File) -> bytes:
    """The one sheet that has values, as CSV."""
    import fastexcel

    try:
        book = fastexcel.read_excel(file.data)
        sheets = [
            book.load_sheet(name, header_row=None, dtypes="string") for name in book.sheet_names
        ]
        sheets = [s for s in sheets if s.height > 1 and s.width > 1 and s.visible == "visible"]
        if len(sheets) != 1:
            raise DataError(
                f"{file.name} has {len(sheets)} sheets with a table. Save one on its own."
            )
        columns = sheets[0].to_arrow().to_pydict().values()
    except fastexcel.FastExcelError as error:
        cause = str(error).splitlines()[0]
        raise DataError(f"Cannot read {file.name} as a workbook: {cause}") from None
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(zip(*columns, strict=True))
    return text.getvalue().encode()
