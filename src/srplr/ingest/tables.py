"""Files, folders and frames as DuckDB relations whose columns are all text."""

import csv
import glob
import gzip
import io
import os
import re
import tempfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import charset_normalizer
import duckdb

from srplr.errors import DataError
from srplr.ingest.columns import Sample
from srplr.ingest.delimited import SPACE, find_shape, split
from srplr.settings import Reading

Source = str | os.PathLike[str] | Any  # a path, or a pandas, Polars or Arrow frame
MOST_TEXT_BYTES = 4 * 2**30
ENCODINGS = [
    "utf_8",
    "utf_16",
    "utf_16_le",
    "utf_16_be",
    "utf_32",
    "cp1252",
    "cp1251",
    "gb18030",
    "cp932",
]
SUFFIXES = {
    ".csv",
    ".tsv",
    ".txt",
    ".dat",
    ".inter",
    ".parquet",
    ".pq",
    ".jsonl",
    ".ndjson",
    ".json",
    ".xlsx",
}
OVERFLOW = "(beyond the header)"


@dataclass(frozen=True)
class Table:
    name: str
    relation: duckdb.DuckDBPyRelation
    named: bool = True

    def text(self, column: str | None) -> str:
        """SQL for a column's trimmed text, NULL where it is blank."""
        if column is None:
            return "NULL::VARCHAR"
        quoted = '"' + column.replace('"', '""') + '"'
        kind = str(self.relation.types[self.relation.columns.index(column)])
        if kind in ("FLOAT", "DOUBLE"):
            return f"nullif({quoted}, 'nan')::VARCHAR"
        if kind.endswith("[]"):
            return f"array_to_string({quoted}, '|')"
        if "INT" in kind:
            return f"{quoted}::VARCHAR"
        return f"nullif(trim({quoted}::VARCHAR), '')"

    def sample(self) -> Sample:
        names = [name for name in self.relation.columns if name != OVERFLOW]
        rows = self.relation.limit(100).project(", ".join(map(self.text, names))).fetchall()
        return {name: [row[i] for row in rows if row[i]] for i, name in enumerate(names)}


@dataclass(frozen=True)
class Workspace:
    """An in-memory database with a private folder for its temporary files."""

    db: duckdb.DuckDBPyConnection
    folder: Path

    def tables(self, source: Source, keys: Collection[str], reading: Reading) -> Iterator[Table]:
        """Each file of the source in turn; a table is valid until the next is asked for."""
        if not isinstance(source, str | os.PathLike):
            if not any(hasattr(source, name) for name in ("columns", "__arrow_c_stream__")):
                kind = type(source).__name__
                raise DataError(f"Expected a path or a pandas, Polars or Arrow frame, not {kind}.")
            self.db.register("frame", source)
            yield Table("The frame", self.db.table("frame"))
            return
        for path in _files(Path(source).expanduser()):
            yield self._open(path, keys, reading)

    def _open(self, path: Path, keys: Collection[str], reading: Reading) -> Table:
        if _suffix(path) in (".parquet", ".pq"):
            return Table(str(path), self.db.read_parquet(glob.escape(str(path.resolve()))))
        text = (
            _workbook_text(path)
            if _suffix(path) in (".xlsx", ".xls")
            else read_text(path, reading.encoding)
        )
        copy = self.folder / "table"
        if re.match(r'\s*(\[\s*)?\{\s*"', text):
            copy.write_text(text, encoding="utf-8")
            fields = self.db.read_json(str(copy), sample_size=-1)
            kinds = (str(kind).endswith("[]") for kind in fields.types)
            columns = {n: "VARCHAR" + "[]" * k for n, k in zip(fields.columns, kinds, strict=True)}
            return Table(str(path), self.db.read_json(str(copy), columns=columns))

        shape = find_shape(text, keys, reading.layout, str(path))
        separator, body = shape.separator, text.split("\n", shape.skip)[shape.skip :]
        if shape.sequences or separator == SPACE:
            rows = (split(line, shape.separator) for part in body for line in part.split("\n"))
            if shape.sequences:
                rows = ([row[0], item] for row in rows if row for item in row[1:] or [""])
            with copy.open("w", encoding="utf-8", newline="") as file:
                csv.writer(file, delimiter=(separator := ",")).writerows(rows)
        else:  # the first lines are blanked, so that DuckDB's line numbers are the file's
            with copy.open("w", encoding="utf-8", newline="") as file:
                file.writelines(["\n" * shape.skip, *body])
        quote = "" if separator == "::" else '"'
        last = text.rfind('"')  # with padding on, DuckDB would drop the rest of the file in silence
        if (
            quote
            and last > 0
            and text[last - 1] in (separator, "\n")
            and text[last + 1 : last + 2] not in (separator, "\n", "")
        ):
            raise DataError(
                f"{path}: the quote on line {text.count(chr(10), 0, last) + 1:,} is never closed."
            )
        relation = self.db.read_csv(
            str(copy),
            auto_detect=False,
            header=False,
            columns=dict.fromkeys([*shape.names, OVERFLOW], "VARCHAR"),
            sep=separator,
            quotechar=quote,
            escapechar=quote,
            null_padding=True,
            parallel=not quote
            or quote not in text,  # padding and quoted line breaks need one thread
        )
        return Table(str(path), relation, shape.named)


@contextmanager
def workspace(source: Source) -> Iterator[Workspace]:
    config: dict[str, Any] = {"autoinstall_known_extensions": False}
    with tempfile.TemporaryDirectory(prefix="srplr-") as folder:
        try:
            with duckdb.connect(config=config | {"temp_directory": folder}) as db:
                db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
                yield Workspace(db, Path(folder))
        except duckdb.Error as error:
            name = source if isinstance(source, str | os.PathLike) else "the frame"
            cause = re.split(r"Possible (fixes|Solution)|\n\n", str(error))[0]
            cause = " ".join(cause.replace(str(Path(folder, "table")), str(name)).split())
            raise DataError(f"Cannot read {name}: {cause[:400]}") from None


def _suffix(path: Path) -> str:
    return Path(path.name.casefold().removesuffix(".gz")).suffix


def _files(path: Path) -> list[Path]:
    if path.is_dir():
        found = [
            file
            for file in path.rglob("*")
            if _suffix(file) in SUFFIXES
            and not any(part[0] in "._~" for part in file.relative_to(path).parts)
        ]
    else:
        matches = [str(path)] if path.exists() else glob.glob(str(path), recursive=True)  # noqa: PTH207
        found = list(map(Path, matches))
    found = [file for file in found if not file.is_dir()]
    if not found:
        raise DataError(f"Found no file to read at {path}.")
    # Numbers sort by value, so that day2 comes before day10.
    return sorted(found, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(20), str(file)))


def read_text(path: Path, encoding: str | None = None) -> str:
    data = bytearray()
    try:
        with (gzip.open if path.suffix.casefold() == ".gz" else open)(path, "rb") as file:
            while len(data) <= MOST_TEXT_BYTES and (block := file.read(2**24)):
                data += block
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(f"Cannot read {path}: {error}") from None
    if len(data) > MOST_TEXT_BYTES:
        raise DataError(f"{path} holds over 4 GiB of text. Split it into a folder, or use Parquet.")
    encodings = [encoding] if encoding else ENCODINGS
    matches = charset_normalizer.from_bytes(data, cp_isolation=encodings, threshold=1.0)
    match = min(matches, key=_unlikeliness, default=None)
    if match is None or "\0" in str(match):
        raise DataError(f"{path} is not text in a known encoding. Name one with --encoding.")
    return str(match).replace("\r\n", "\n").replace("\r", "\n")


def _unlikeliness(match: charset_normalizer.CharsetMatch) -> tuple[bool, bool, bool, float]:
    """Ids are not prose, so the library's sense of language must not overrule valid UTF-8."""
    names = match.could_be_from_charset
    western = "cp1252" in names and match.chaos < 0.1
    return "\0" in str(match), "utf_8" not in names, not western, match.chaos - match.coherence


def _workbook_text(path: Path) -> str:
    """The one sheet that has values, as CSV."""
    import fastexcel

    try:
        book = fastexcel.read_excel(path)
        sheets = [
            book.load_sheet(name, header_row=None, dtypes="string") for name in book.sheet_names
        ]
        sheets = [s for s in sheets if s.height > 1 and s.width > 1 and s.visible == "visible"]
        if len(sheets) != 1:
            raise DataError(f"{path} has {len(sheets)} sheets with a table. Save one on its own.")
        columns = sheets[0].to_arrow().to_pydict().values()
    except fastexcel.FastExcelError as error:
        raise DataError(f"Cannot read {path} as a workbook: {str(error).splitlines()[0]}") from None
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(zip(*columns, strict=True))
    return text.getvalue()
