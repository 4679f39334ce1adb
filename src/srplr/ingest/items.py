"""The items table: every column typed, and joined to a log's catalogue."""

import re
from typing import Any

import numpy as np
import pyarrow as pa

from srplr.data.catalogue import Attribute, Catalogue
from srplr.data.log import Log
from srplr.data.vocabulary import Vocabulary, hash_order, without_decimals
from srplr.errors import DataError
from srplr.ingest import cells
from srplr.ingest.attributes import as_kind, infer_kind
from srplr.ingest.columns import USUAL, find
from srplr.ingest.tables import Source, workspace
from srplr.settings import Reading


def with_items(log: Log, source: Source, reading: Reading | None = None) -> Log:
    """The log with a table's items and values. Known items and columns keep codes and kinds."""
    reading = reading or log.reading
    keys = [log.summary.columns.get("item", ""), *USUAL["item"], "id"]
    if isinstance(source, list):
        for row in source:
            log = _with_table(log, pa.Table.from_pylist([row]), keys, True, reading)
        return log
    with workspace(source) as space:
        for table in space.tables(source, keys, Reading()):
            names = list(table.sample())
            columns = table.relation.to_arrow_table().select(names)
            log = _with_table(log, columns, keys, table.named, reading)
    return log


def _with_table(log: Log, table: pa.Table, keys: list[str], named: bool, reading: Reading) -> Log:
    names, stored = table.column_names, log.catalogue
    key = find(
        names, [reading.items_id_column] if reading.items_id_column else keys if named else ["1"]
    )
    if key is None:
        raise DataError(f"The items table needs a column 'item_id'. It has: {', '.join(names)}.")
    title = find(names, [*USUAL["title"][:-1], "name", "description"] if named else ["2"])
    category = find(names, USUAL["category"] if named else ["3"])
    texts = cells.as_text(table[key]).to_pylist()
    if all(without_decimals(text) != text for text in texts if text):
        texts = [text and without_decimals(text) for text in texts]
    last = {text: row for row, text in enumerate(texts) if text}
    order = hash_order(list(last))
    rows = np.array(list(last.values()), np.int64)[order]
    if not named:
        names = [{"2": "title", "3": "categories"}.get(name, name) for name in names]
        table, title, category = table.rename_columns(names), "title", "categories"
    attributes: dict[str, Any] = {}
    roles = {}
    for name in names:
        if name == key:
            continue
        column = cells.whole(table[name]).take(rows)
        own = find(stored.attributes, [name]) or re.sub(r":(token|float)(_seq)?$", "", name)
        if own in stored.attributes:
            kind, learned = stored.attributes[own].kind, stored.attributes[own].learned
        elif name == title:
            own, kind, learned = stored.title_column or own, "text", True
        elif name == category:
            own, kind, learned = stored.category_column or own, "categories", True
        else:
            kind, learned = infer_kind(name, column)
        roles[name] = own
        attributes[own] = Attribute(kind, as_kind(name, column, kind), learned)
    ids = Vocabulary(list(last)).take(order)
    listed = np.ones(len(ids), bool)
    table = Catalogue(ids, attributes, roles.get(title or ""), roles.get(category or ""), listed)
    return log.with_catalogue(stored.updated(table))
