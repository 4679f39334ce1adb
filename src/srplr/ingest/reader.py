"""From a source to a `Log`. Every row becomes an event or is counted under a reason."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from srplr.data.catalogue import Attribute, Catalogue, Kind
from srplr.data.duplicates import repeated_events
from srplr.data.events import MOST_TYPES, TYPE_CODES, Array, Events, offsets_of, run_starts, tally
from srplr.data.log import Log, Summary
from srplr.data.vocabulary import Vocabulary, hash_order, type_name
from srplr.errors import AmbiguousData, DataError
from srplr.ingest import cells, screening
from srplr.ingest.attributes import as_kind
from srplr.ingest.coded import BLANK, Coded
from srplr.ingest.datasets import DATASETS, fetch
from srplr.ingest.items import items_source, key_column, open_items, with_items, with_tables
from srplr.ingest.merging import by_user_and_time
from srplr.ingest.overlaps import READ, without_overlaps
from srplr.ingest.rows import RETURN, Rows
from srplr.ingest.staging import Staging
from srplr.ingest.tables import Source, source_name
from srplr.settings import Reading


def read_log(
    source: Source,
    reading: Reading | None = None,
    items: Source | None = None,
    earlier: Log | None = None,
) -> Log:
    """Read a file, folder, glob, address, frame or named dataset. Call `prepared` to train on it.

    With `earlier`, the source is read by that log's schema, for `merge` to add to it.
    """
    if isinstance(source, Log):
        return source if items is None else with_items(source, items)
    reading = reading or (earlier.reading if earlier else Reading())
    if isinstance(source, str) and source in DATASETS and not Path(source).is_file():
        encoding, (source, own_items) = DATASETS[source].encoding, fetch(source)
        if items is None and own_items:
            items, reading = own_items, replace(reading, items_encoding=encoding)
    notes: list[str] = []
    items = items_source(source, items, reading)
    tables = [] if items is None else list(open_items(items, reading, notes))
    if items is not None and not tables:
        raise DataError(f"Found no file to read at {source_name(items)}.")
    try:
        log = _read(source, reading, earlier, tables[0].names if tables else (), notes)
    except AmbiguousData as doubt:
        try:  # so that all is asked at once
            for table in tables[:1]:
                key_column(table, reading, None)
        except AmbiguousData as other:
            raise doubt.joined(other) from None
        raise
    if not tables:
        return log
    described = with_tables(log, tables, reading)
    if not earlier and not described.catalogue.is_listed()[: len(log.items)].any():
        raise DataError(
            f"No item of the log, such as '{log.items.ids[0]}', is in the items table's column "
            f"'{described.schema.items_id_column}'. Check --item-column and --items-id-column."
        )
    return described.in_hash_order() if len(described.items) > len(log.items) else described


def _read(
    source: Source,
    reading: Reading,
    earlier: Log | None,
    item_keys: Collection[str],
    notes: list[str],
) -> Log:
    staging = Staging(reading, earlier, notes)
    rows = staging.read(source, item_keys)
    cells.release_memory(len(rows.keep))
    _leave_out_placeholders(rows, staging, earlier)
    _choose_types(rows, staging, earlier)
    schema = staging.schema
    if schema.dated:
        before = earlier.events.times if earlier else rows.times[:0]
        rows.leave_out("wild time", screening.wild_times(rows.times, rows.keep, before))
    if not rows.keep.any() and not earlier:
        reasons = "".join(f"; {n:,} left out: {why}" for why, n in rows.left_out.items())
        raise DataError(f"{source_name(source)} has no usable rows{reasons}.")

    log, files = _as_log(rows, staging, earlier)
    if not log.timed:
        log = without_overlaps(log, files, earlier)
    elif files.any():
        log = log.without(repeated_events(log.events.owners, log.events.columns, files), READ)
    if not earlier and (cap := screening.event_cap(log.events, reading.max_user_events)):
        everything = np.ones(len(log.events), bool)
        log = log.without(
            screening.beyond_cap(log.events, everything, cap), screening.cap_reason(cap)
        )
    plain_order = not log.timed and not reading.time_column and "basket" not in schema.columns
    if not earlier and plain_order and schema.layout != "baskets" and screening.sorted_by_item(log):
        log = replace(log, schema=replace(log.schema, unordered=True))
        notes.append(
            "Each history is sorted by item id, so its order says nothing and would flatter a "
            "score. Histories are shuffled; --time-column none keeps the file's order."
        )
    return screening.shuffled(log) if log.schema.unordered else log


def _leave_out_placeholders(rows: Rows, staging: Staging, earlier: Log | None) -> None:
    if staging.reading.keep_placeholders:
        return
    stored = dict(staging.schema.placeholders)
    for role in ("user", "item"):
        found = screening.find_placeholders(
            role, rows.coded[role], rows.keep, staging.known.get(role)
        )
        for name in dict.fromkeys([*stored.get(role, ()), *found]):
            rows.leave_out(f"placeholder {role} '{name}'", rows.coded[role].is_in([name]))
        # One busy day is too little to tell that a number such as 0 is nobody.
        lasting = [name for name in found if not earlier or not name.lstrip("-").isdigit()]
        stored[role] = list(dict.fromkeys([*stored.get(role, ()), *lasting]))
    staging.schema = replace(staging.schema, placeholders=stored)


def _choose_types(rows: Rows, staging: Staging, earlier: Log | None) -> None:
    reading, types = staging.reading, rows.coded["event"]
    named = [type_name(name) for name in (*reading.event_types, *reading.dislike_events)]
    present = types.values.to_pylist()
    for name in [] if earlier else named:
        if name not in present:
            listed = ", ".join(sorted(present)[:20])
            raise DataError(f"No row has the event type '{name}'. The types are: {listed}.")
    if reading.event_types:
        rows.leave_out("other event type", ~types.is_in(named))
    quantity = staging.schema.columns.get("quantity")
    if quantity and (returns := np.count_nonzero(types.is_in([RETURN]) & rows.keep & rows.liked)):
        staging.notes.append(
            f"{returns:,} rows with a negative {quantity} count as events of the type 'return'. "
            "--dislike-returns makes them dislikes."
        )


def _as_log(rows: Rows, staging: Staging, earlier: Log | None) -> tuple[Log, Array]:
    """The kept rows as a log, and the table of each of its events."""
    users, items, schema = rows.coded["user"], rows.coded["item"], staging.schema
    used = np.flatnonzero(users.counts(rows.keep))
    user_ids, owners = _recoded(users, used[np.array(pc.sort_indices(users.values.take(used)))])
    used = np.flatnonzero(items.counts(rows.keep))
    item_ids, codes = _recoded(items, used[hash_order(items.values.take(used).to_pylist())])
    type_names, types = _type_codes(rows, earlier.type_names if earlier else ("",), staging.notes)

    kept = slice(None) if rows.keep.all() else np.flatnonzero(rows.keep)
    order = by_user_and_time(owners[kept], rows.times[kept])
    order = order if isinstance(kept, slice) else kept[order]
    events = Events.of(
        offsets_of(tally(owners[kept], len(user_ids))),
        len(item_ids),
        items=codes[order],
        times=rows.times[order],
        liked=rows.liked[order],
        types=types[order],
    )
    catalogue = Catalogue(Vocabulary(item_ids, "item" in rows.from_floats))
    for role in sorted(rows.coded.keys() & {"title", "category"}, reverse=True):
        described = _described(catalogue, role, codes[kept], rows, staging, earlier)
        if described is None and not earlier:
            schema = replace(schema, columns={r: n for r, n in schema.columns.items() if r != role})
        catalogue = described or catalogue
    log = Log(
        events,
        Vocabulary(user_ids, "user" in rows.from_floats),
        catalogue,
        schema.time_form != "none",
        type_names,
        replace(staging.reading, sql=None, items_sql=None),
        Summary(len(rows.keep), dict(rows.left_out), staging.notes),
        schema=schema,
    )
    return log, rows.files[order] if rows.files.any() else rows.files[: len(order)]


def _recoded(column: Coded, values: Array) -> tuple[list[str], Array]:
    """These values' texts, and each row's place among them."""
    places = np.full(len(column.values), BLANK, np.int32)
    places[values] = np.arange(len(values))
    return column.values.take(values).to_pylist(), column.spread(places)


def _type_codes(
    rows: Rows, known: tuple[str, ...], notes: list[str]
) -> tuple[tuple[str, ...], Array]:
    types = rows.coded["event"]
    names = types.values.to_pylist()
    counts = dict(zip(names, types.counts(rows.keep).tolist() if names else (), strict=True))
    new = sorted((n for n in names if counts[n] and n not in known), key=lambda n: -counts[n])
    if len(new) > (room := TYPE_CODES - len(known)):
        notes.append(f"A model holds {MOST_TYPES} event types. Rarer ones are read as no type.")
    codes = {name: code for code, name in enumerate((*known, *sorted(new[:room])))}
    return tuple(codes), types.spread(np.array([codes.get(n, 0) for n in names], np.uint8), 0)


def _described(
    catalogue: Catalogue, role: str, items: Array, rows: Rows, staging: Staging, earlier: Log | None
) -> Catalogue | None:
    """With each item's most frequent value, or None if the column is not about the items."""
    column = rows.coded[role]
    codes = column.codes[rows.keep]
    pairs = (items.astype(np.int64) << 32 | codes)[codes != BLANK]
    pairs, counts = np.unique(pairs, return_counts=True)
    order = np.lexsort((-counts, pairs >> 32))
    best = order[run_starts(pairs[order] >> 32)]
    owners, values = pairs[best] >> 32, pairs[best] & 0xFFFFFFFF
    # A review's headline differs between an item's rows, and many items share one.
    agrees = counts[best].sum() - len(best) >= 0.6 * (counts.sum() - len(best))
    tells_apart = role != "title" or len(np.unique(values)) > 0.3 * len(best)
    settled = getattr(staging.reading, f"{role}_column") or (
        earlier and role in earlier.schema.columns
    )
    if not len(best) or not (settled or (agrees and tells_apart)):
        return None
    places = np.full(len(catalogue), BLANK)
    places[owners] = values
    kind: Kind = "text" if role == "title" else "categories"
    texts = column.values.take(pa.array(places, mask=places == BLANK))
    stored = getattr(earlier.catalogue, f"{role}_column") if earlier else None
    name = stored or ("title" if role == "title" else "categories")
    learned = not staging.reading.learn_from or name in staging.reading.learn_from
    learned = earlier.catalogue.attributes[name].learned if earlier and stored else learned
    attributes = catalogue.attributes | {name: Attribute(kind, as_kind(role, texts, kind), learned)}
    return replace(catalogue, attributes=attributes, **{f"{role}_column": name})  # type: ignore[arg-type]
