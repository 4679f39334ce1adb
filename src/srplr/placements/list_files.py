"""Tables of lists as CSV or Parquet files."""

import warnings
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from srplr.errors import RequestError
from srplr.storage.files import replacing

# What a spreadsheet would run. Ids such as -5, -x_1 or @ann stay as they are, so that joins work.
_FORMULA = r"^([=\t\r]|[-+@].*[^\w.\-])"
_CONTROL = (
    r"[\x00-\x08\x0b-\x1f\x7f-\x{9f}\x{202a}-\x{202e}\x{2066}-\x{2069}]"  # a terminal obeys these
)
_ID_COLUMNS = ("user", "anchor", "item")


def is_parquet(path: Path, field: str = "out") -> bool:
    if path.suffix.casefold() not in (".parquet", ".pq", ".csv", ""):
        raise RequestError(field, f"The name of {path.name} must end in .csv or .parquet.")
    return path.suffix.casefold() in (".parquet", ".pq")


def write(
    parts: Iterator[pa.RecordBatch],
    path: Path,
    exact: bool = False,
    say: Callable[[str], None] = warnings.warn,
) -> int:
    """Stream batches to a file that appears whole or not at all. Returns the number of rows."""
    parquet = is_parquet(path)
    with replacing(path) as partial, partial.open("wb") as file:
        return write_stream(parts, file, parquet, exact, say)


def write_stream(
    parts: Iterator[pa.RecordBatch],
    file: BinaryIO,
    parquet: bool = False,
    exact: bool = False,
    say: Callable[[str], None] = warnings.warn,
) -> int:
    """Unless `exact`, a CSV is safe to open and to print. `say` is told if that changed ids."""
    first, rows, changed = next(parts), 0, set[str]()
    if parquet:
        writer = pyarrow.parquet.ParquetWriter(file, first.schema)
    else:
        plain_header = pyarrow.csv.WriteOptions(quoting_header="none")
        writer = pyarrow.csv.CSVWriter(file, first.schema, write_options=plain_header)
    with writer:
        for batch in chain([first], parts):
            writer.write_batch(batch if parquet or exact else _made_safe(batch, changed))
            rows += len(batch)
    if changed:
        say(
            f"Ids that a spreadsheet or a terminal would run were changed ({len(changed):,}, such "
            f"as {min(changed)!r}). For exact ids, write Parquet, or a CSV with --exact."
        )
    return rows


def _made_safe(batch: pa.RecordBatch, changed: set[str]) -> pa.RecordBatch:
    columns = []
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        safe = column
        if column.type == pa.string():
            distinct = column.dictionary_encode()
            names = pc.replace_substring_regex(distinct.dictionary, _FORMULA, r"'\1")
            names = pc.replace_substring_regex(names, _CONTROL, " ")
            if name in _ID_COLUMNS:
                differs = pc.not_equal(names, distinct.dictionary)
                changed.update(distinct.dictionary.filter(differs).to_pylist())
            safe = names.take(distinct.indices)
        columns.append(safe)
    return pa.record_batch(columns, schema=batch.schema)
