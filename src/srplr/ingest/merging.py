"""Adding a later export to a log, counting no event twice."""

from dataclasses import replace

import numpy as np

from srplr.data.duplicates import repeated_events
from srplr.data.events import COLUMNS, MOST_TYPES, TYPE_CODES, Array, Events, offsets_of
from srplr.data.log import Log, Summary
from srplr.errors import DataError
from srplr.ingest import screening
from srplr.ingest.overlaps import STORED


def merge(old: Log, new: Log) -> tuple[Log, Array, Summary]:
    """The joint log, which of its events are new, and the summary of the new export.

    Known users, items and types keep their codes, and old events their order and columns.
    """
    if old.timed != new.timed:
        has, lacks = ("model's log", "new one") if old.timed else ("new log", "model's")
        raise DataError(f"The {has} has times and the {lacks} has none. Check --time-column.")
    new = new.without(new.deleted(old.deletions), "user was deleted")
    users, user_codes = old.users.joined(new.users.ids)
    catalogue = old.catalogue.updated(new.catalogue)
    type_names = tuple(dict.fromkeys(old.type_names + new.type_names))
    if len(type_names) > TYPE_CODES:
        raise DataError(f"That would make over {MOST_TYPES} event types. Check --event-column.")

    lengths = np.pad(np.diff(old.events.offsets), (0, len(users) - old.events.n_users))
    stored = replace(old.events, offsets=offsets_of(lengths), n_items=len(catalogue))
    active = np.zeros(len(users), bool)
    active[user_codes] = True
    before, added = stored.of_users(active)[0], new.events
    recoded = added.columns | {
        "items": catalogue.items.codes(new.items.ids)[added.items],
        "types": np.array([type_names.index(name) for name in new.type_names])[added.types],
        "times": added.times + (0 if old.timed else stored.times.max(initial=-1) + 1),
    }
    columns = {
        name: np.concatenate([before.columns[name], recoded[name].astype(kind)])
        for name, kind in COLUMNS.items()
    }
    owners = np.concatenate([before.owners, user_codes[added.owners].astype(np.int32)])
    order = by_user_and_time(owners, columns["times"])
    owners, is_new = owners[order], order >= len(before)
    columns = {name: column[order] for name, column in columns.items()}
    repeated = repeated_events(owners, columns, is_new)
    offsets = offsets_of(np.bincount(owners, minlength=len(users)))
    events = Events.of(offsets, len(catalogue), before.baskets, **columns).select(~repeated)
    events, is_new = _inserted(stored, events, np.flatnonzero(is_new[~repeated]))
    summary = new.summary.leaving_out(STORED, repeated.sum())

    schema = new.schema if new.schema.columns and old.schema.columns else old.schema
    merged = replace(
        old, events=events, users=users, catalogue=catalogue, type_names=type_names, schema=schema
    )
    cap = screening.event_cap(events, new.reading.max_user_events)
    if cap and (excess := screening.beyond_cap(events, is_new, cap)).any():
        known_items = catalogue.is_listed() | (np.arange(len(catalogue)) < len(old.items))
        merged = merged.select(~excess, known_items, np.ones(len(users), bool))
        is_new, summary = (
            is_new[~excess],
            summary.leaving_out(screening.cap_reason(cap), excess.sum()),
        )
    return merged, is_new, summary


def _inserted(stored: Events, part: Events, new: Array) -> tuple[Events, Array]:
    """`stored` with the `new` events of `part`, which has their users' whole histories."""
    users = part.owners[new]
    offsets = stored.offsets + offsets_of(np.bincount(users, minlength=stored.n_users))
    is_new = np.zeros(offsets[-1], bool)
    is_new[offsets[users] + new - part.offsets[users]] = True
    is_old = ~is_new
    columns: dict[str, Array] = {n: np.empty(len(is_new), kind) for n, kind in COLUMNS.items()}
    for name, column in columns.items():
        column[is_old], column[is_new] = stored.columns[name], part.columns[name][new]
    return Events.of(offsets, stored.n_items, stored.baskets, **columns), is_new


def by_user_and_time(users: Array, times: Array) -> Array:
    """The stable order of events. Most exports need no sorting by time."""

    def by_user(rows: Array) -> Array:
        return rows[np.sort(users[rows].astype(np.int64) << 32 | np.arange(len(rows))) & 0xFFFFFFFF]

    order = by_user(np.arange(len(users)))
    if (times[1:] >= times[:-1]).all():
        return order
    owners, ordered = users[order], times[order]
    late = (ordered[1:] < ordered[:-1]) & (owners[1:] == owners[:-1])
    places = np.flatnonzero(np.isin(owners, owners[1:][late], kind="table"))
    rows = order[places]
    order[places] = by_user(rows[np.argsort(times[rows], kind="stable")])
    return order
