"""The items table: every column typed, and joined to a log's catalogue."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import cast, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from srplr.data.catalogue import Attribute, Catalogue, Kind
from srplr.data.events import Array
from srplr.data.log import Log
from srplr.data.vocabulary import Vocabulary, hash_order
from srplr.errors import AmbiguousData, DataError, SettingsError
from srplr.ingest import cells
from srplr.ingest.attributes import as_kind, infer_kind
from srplr.ingest.coded import BLANK, read_ids
from srplr.ingest.databases import is_database
from srplr.ingest.names import (
    TOTALS,
    USUAL,
    bare,
    find,
    find_all,
    find_given,
    is_date,
    is_none,
    mostly,
    name_forms,
)
from srplr.ingest.roles import listing
from srplr.ingest.tables import InputTable, Opening, Source, open_tables
from srplr.settings import Reading

TITLES = [*USUAL["title"][:-3], "name", *USUAL["title"][-3:]]
KEYS = [*USUAL["item"], "id"]


def with_items(log: Log, source: Source, reading: Reading | None = None) -> Log:
    """The log with a table's items and values. Known items and columns keep codes and kinds.

    `source` is a path, an address, a frame or a list of dicts. The log's summary gains notes.
    """
    reading, notes = reading or log.reading, list(log.summary.notes)
    log = replace(log, summary=replace(log.summary, notes=notes))
    joint = with_tables(log, open_items(source, reading, notes, log), reading)
    # A few records from a program say nothing of how the next export will name its ids.
    return replace(joint, schema=log.schema) if isinstance(source, list) else joint


def items_source(events: Source | None, items: Source | None, reading: Reading) -> Source | None:
    """A query for items goes to the events' database, unless they have one of their own."""
    if items is None and reading.items_sql and not is_database(events):
        raise SettingsError("--items-sql needs a database's address, as the events or as --items.")
    return events if items is None and reading.items_sql else items


def open_items(
    source: Source, reading: Reading, notes: list[str], log: Log | None = None
) -> Iterator[InputTable]:
    named = [reading.items_id_column, reading.item_column, log and log.schema.items_id_column]
    how = Opening(
        [*(name for name in named if name and not name.isdigit()), *KEYS, *TITLES],
        usual_layout="table",
        encoding=reading.items_encoding or reading.encoding,
        inherited_encoding=bool(reading.encoding and not reading.items_encoding),
        sql=reading.items_sql,
        option_prefix="--items-",
    )
    return open_tables(source, how, notes)


def with_tables(log: Log, tables: Iterable[InputTable], reading: Reading) -> Log:
    for table in tables:
        if not table.columns:
            continue
        key = key_column(table, reading, log)
        catalogue = log.catalogue.updated(_as_catalogue(table, key, log, reading))
        stored = log.schema.items_id_column or key
        log = replace(log, schema=replace(log.schema, items_id_column=stored))
        log = log.with_catalogue(catalogue)
        cells.release_memory(len(table))
    return log.with_catalogue(_with_options(log.catalogue, reading))


def key_column(table: InputTable, reading: Reading, log: Log | None) -> str:
    """The column of ids: the one named, the one used before, or one that has the log's ids."""
    names, stored = table.names, log and log.schema.items_id_column
    given = reading.items_id_column
    if given and (key := find_given(names, given)):
        return key
    if given and (not log or given != log.reading.items_id_column or not stored):
        raise DataError(f"{table.name} has no column '{given}'. {listing(table)}")
    if stored:
        if key := find_given(names, stored) or find(names, ["item", "id", "item_id"]):
            return key
        raise DataError(
            f"{table.name} has no column '{stored}', which held the ids in earlier tables. "
            f"{listing(table)} If it was renamed, give the new name with --items-id-column."
        )
    if table.layout == "headerless":
        return "1"
    own = name_forms(log.schema.columns.get("item", "item")) if log else []
    usual = find_all(names, [*own, *KEYS])
    for name in [*usual, *names] if log else ():
        known = log.items.codes(table.values(name)) >= 0  # type: ignore[union-attr]
        unique = len(set(table.values(name))) > 0.9 * len(known)
        if known.any() and (name in usual or (known.mean() > 0.5 and unique and not usual)):
            return name
    if usual:
        return usual[0]
    problem = f"{table.name}: no column has a usual name for the items' ids. {listing(table)}"
    raise AmbiguousData(problem, ["--items-id-column", names[0]])


def _as_catalogue(table: InputTable, key: str, log: Log, reading: Reading) -> Catalogue:
    stored, notes = log.catalogue, log.summary.notes
    ids, _ = read_ids(table.columns[key], key, table.name, table.workbook)
    named = np.flatnonzero((ids.codes != BLANK) & ~(ids.is_in([key]) & (table.layout == "table")))
    if len(named) and ids.is_in(TOTALS)[named[-1]] and log.items.code(TOTALS[0]) is None:
        named = named[: -1 if table.text or table.workbook else None]
    last = np.full(len(ids.values), BLANK)
    np.maximum.at(last, ids.codes[named], named)
    rows = last[last != BLANK]
    texts = ids.values.take(ids.codes[rows]).to_pylist()
    order = hash_order(texts)  # so that codes do not keep the order of the rows
    items, rows = Vocabulary(texts).take(order), rows[order]
    if len(table) > len(named):
        notes.append(f"Rows of {table.name} without an id, left out: {len(table) - len(named):,}.")
    if len(named) > len(rows):
        notes.append(f"Rows of {table.name} that a later one replaces: {len(named) - len(rows):,}.")

    others = [name for name in table.names if name != key]
    roles = {role: _role_column(table, others, role, reading) for role in ("title", "category")}
    chosen, attributes, own_names = _chosen_kinds(reading), {}, {}
    for name in others:
        role = next((role for role, column in roles.items() if column == name), None)
        own = own_names[name] = _stored_name(name, others, role, stored, table)
        wanted = chosen.get(find(chosen, [name, own]) or "")
        column = cells.whole(table.columns.pop(name)).take(rows)  # so that its memory is freed
        if wanted == "skip" or (own not in stored.attributes and _is_blank(column)):
            continue
        before = stored.attributes.get(own)
        if before:
            kind, learned = before.kind, before.learned
        else:
            usual: Kind = "text" if role == "title" else "categories"
            kind, learned = (usual, True) if role else infer_kind(name, column)
            kind, learned = (kind, learned) if role or not wanted else (cast(Kind, wanted), True)
        if before and wanted and wanted != kind and not role:
            raise SettingsError(f"The model has '{own}' as {kind}. Only a new fit changes a kind.")
        values = _typed(table, name, column, kind, rows, before, log, reading)
        if name in table.given and before:  # a record without the key leaves the value alone
            codes = stored.items.codes(items.ids)
            ours = stored.column(own).take(pa.array(codes, mask=codes < 0))
            values = pc.if_else(cells.whole(table.given[name].take(rows)), values, ours)
        attributes[own] = Attribute(kind, values, learned)
        cells.release_memory(len(rows))
    title, category = (own_names.get(roles[role] or "") for role in ("title", "category"))
    title, category = (
        name if name in attributes and attributes[name].kind == kind else None
        for name, kind in ((title, "text"), (category, "categories"))
    )
    return Catalogue(items, attributes, title, category, np.ones(len(items), bool))


def _typed(
    table: InputTable,
    name: str,
    column: pa.Array,
    kind: Kind,
    rows: Array,
    before: Attribute | None,
    log: Log,
    reading: Reading,
) -> pa.Array:
    """The column's values. One of another kind is refused if the kind is stored, or else noted."""
    values = as_kind(name, column, kind, reading.date_order or log.schema.date_order)
    if before and kind == "vector":
        sizes = {int(cells.lengths(vectors).max(initial=0)) for vectors in (values, before.values)}
        if len(sizes - {0}) > 1:
            raise DataError(
                f"The vectors in '{name}' of {table.name} differ in length from before."
            )
    if kind in ("text", "category", "categories") or not len(bad := cells.unread(column, values)):
        return values
    first = bad[rows[bad].argmin()]
    value = cells.as_text(column[first : first + 1])[0].as_py()[:60]
    problem = (
        f"'{value}' in column '{name}', data row {rows[first] + 1:,} of {table.name}, is no {kind}"
    )
    if before and (len(bad) > len(column) / 10 or table.given):
        raise DataError(f"{problem}, as earlier values were.")
    log.summary.notes.append(f"{problem}. Such values are read as blank: {len(bad):,}.")
    return values


def _is_blank(column: pa.Array) -> bool:
    return not any(cells.as_text(part).drop_null() for part in (column[:100], column))


def _role_column(table: InputTable, names: list[str], role: str, reading: Reading) -> str | None:
    given = getattr(reading, f"{role}_column")
    if given and ((found := find_given(names, given)) or is_none(given)):
        return found
    if table.layout == "headerless":
        wordy = [
            name
            for name in names
            if any(letter.isalpha() for value in table.values(name)[:20] for letter in value)
            and not mostly(lambda value: is_date(value) or "://" in value, table.values(name))
        ]
        return next(iter(wordy[role == "category" :]), None)
    usual = TITLES if role == "title" else USUAL["category"]
    return find([name for name in names if name.count(".") < 2 and table.values(name)], usual)


def _stored_name(
    name: str, names: list[str], role: str | None, stored: Catalogue, table: InputTable
) -> str:
    """The attribute that a column updates or begins."""
    if own := next(
        (own for own in stored.attributes if name_forms(own)[0] == name_forms(name)[0]), None
    ):
        return own
    playing = getattr(stored, f"{role}_column", None)
    # A description is the title only where there is no other.
    if playing and not find(names, [playing]) and not find([name], TITLES[-3:]):
        return playing
    if role and table.layout == "headerless":
        return "title" if role == "title" else "categories"
    return bare(name)


def _chosen_kinds(reading: Reading) -> dict[str, str]:
    pairs = (entry.rpartition("=") for entry in reading.attribute_kinds)
    chosen = {name.strip(): kind.strip() for name, _, kind in pairs}
    for name, kind in chosen.items():
        if not name or kind not in (*get_args(Kind), "skip"):
            kinds = ", ".join(get_args(Kind))
            raise SettingsError(f"--attribute-kinds takes NAME=KIND, with {kinds} or skip.")
    return chosen


def _with_options(catalogue: Catalogue, reading: Reading) -> Catalogue:
    names = list(catalogue.attributes)
    wanted = [name for name in reading.learn_from if not is_none(name, names)]
    typed = [name for name, kind in _chosen_kinds(reading).items() if kind != "skip"]
    for name in (*wanted, *typed):
        if not find_given(names, name):
            raise DataError(f"The items have no column '{name}'. They have: {', '.join(names)}.")
    if not reading.learn_from:
        return catalogue
    learned = {find_given(names, name) for name in wanted}
    attributes = {n: replace(a, learned=n in learned) for n, a in catalogue.attributes.items()}
    return replace(catalogue, attributes=attributes)
