"""Lists for many users as Arrow batches, and as CSV or Parquet files."""

from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from srplr.errors import RequestError
from srplr.pipeline.top import NO_ITEM
from srplr.placements.engine import SCORE_DECIMALS, Engine
from srplr.placements.request import Request
from srplr.storage.files import replacing

BATCH_ROWS = 200_000
# What a spreadsheet would run. Ids such as -5, -x_1 or @ann stay as they are, so that joins work.
_FORMULA = r"^([=\t\r]|[-+@].*[^\w.\-])"


def batches(
    engine: Engine, users: Sequence[str] | None, request: Request, confidence: bool = False
) -> Iterator[pa.RecordBatch]:
    """Columns user, rank, item and score; title and categories if the model has them; fallback
    if a user is unknown; and confidence on request. `users` None means all.
    """
    if request.explain:
        raise RequestError("explain", "Reasons do not fit in a table. Ask for one list at a time.")
    catalogue, steering = engine.catalogue, engine.steering(request)
    names = engine.log.users.ids if users is None else users
    codes = np.arange(len(names)) if users is None else engine.log.users.codes(users)
    every = range(len(catalogue.ids))
    item_ids, details = pa.array(catalogue.ids, pa.string()), {}
    if engine.log.catalogue.title_column:
        details["title"] = pa.array(map(catalogue.title, every), pa.string())
    if engine.log.catalogue.category_column:
        details["categories"] = pa.array(
            ("|".join(catalogue.categories(c)) for c in every), pa.string()
        )
    given = engine.histories([request])[0].copied().source.items.tolist()
    given = [item for item in given if item < len(catalogue.ids)]

    size = max(BATCH_ROWS // request.length, 1)
    for start in range(0, max(len(codes), 1), size):
        histories = engine.stored(codes[start : start + size])
        histories = histories.followed_by([given] * len(histories)) if given else histories
        lists = engine.rank(histories, request, steering)[0]
        rows, places = np.nonzero(lists.items != NO_ITEM)
        items = lists.items[rows, places]
        columns: dict[str, Any] = {
            "user": pa.array(names[start : start + size], pa.string()).take(rows),
            "rank": places + 1,
            "item": item_ids.take(items),
            "score": lists.scores[rows, places].round(SCORE_DECIMALS),
            **{name: values.take(items) for name, values in details.items()},
        }
        if confidence:
            columns["confidence"] = engine.calibration(lists.log_chances).round(4)[rows]
        if users is not None and not given and (codes < 0).any():
            columns["fallback"] = histories.lengths[rows] == 0
        yield pa.record_batch(columns)


def is_parquet(path: Path) -> bool:
    if path.suffix.casefold() not in (".parquet", ".pq", ".csv", ""):
        raise RequestError(
            "out", f"Cannot write {path.name}: its name must end in .csv or .parquet."
        )
    return path.suffix.casefold() in (".parquet", ".pq")


def write(parts: Iterator[pa.RecordBatch], path: Path) -> int:
    """Stream batches to a file that appears whole or not at all. Returns the number of rows."""
    parquet = is_parquet(path)
    with replacing(path) as partial, partial.open("wb") as file:
        return write_stream(parts, file, parquet)


def write_stream(parts: Iterator[pa.RecordBatch], file: BinaryIO, parquet: bool = False) -> int:
    first, rows = next(parts), 0
    if parquet:
        writer = pyarrow.parquet.ParquetWriter(file, first.schema)
    else:
        plain_header = pyarrow.csv.WriteOptions(quoting_header="none")
        writer = pyarrow.csv.CSVWriter(file, first.schema, write_options=plain_header)
    with writer:
        for batch in chain([first], parts):
            writer.write_batch(batch if parquet else _without_formulas(batch))
            rows += len(batch)
    return rows


def _without_formulas(batch: pa.RecordBatch) -> pa.RecordBatch:
    columns = [
        pc.replace_substring_regex(column, _FORMULA, r"'\1")
        if column.type == pa.string()
        else column
        for column in batch.columns
    ]
    return pa.record_batch(columns, schema=batch.schema)
