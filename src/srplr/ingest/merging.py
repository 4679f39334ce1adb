"""Adding a later export to a log, counting no event twice."""

import hashlib
from dataclasses import replace

import numpy as np

from srplr.data.events import Array, offsets_of
from srplr.data.log import Log, Summary, repeats_earlier_file
from srplr.errors import DataError


def user_digest(user: str) -> str:
    return hashlib.sha256(user.encode()).hexdigest()[:32]


def merge(old: Log, new: Log) -> tuple[Log, Array, Summary]:
    """The joint log, which of its events are new, and the account of the new export.

    Known users and items keep their codes. `old.deletions` maps a deleted user's digest to the time
    up to which their events stay deleted.
    """
    if old.timed != new.timed:
        has, lacks = ("model's log", "new one") if old.timed else ("new log", "model's")
        raise DataError(f"The {has} has times and the {lacks} has none. Check --time-column.")
    forgotten = old.deletions
    before, account = old.events, new.summary
    if forgotten and old.timed:
        never = np.iinfo(np.int64).min
        until = np.array(
            [forgotten.get(user_digest(user), never) for user in new.users.ids], np.int64
        )
        deleted = new.events.times <= until[new.events.owners]
        new, account = new.select(~deleted), account.leaving_out("user was deleted", deleted.sum())

    users, catalogue = old.users.extended(new.users.ids), old.catalogue.updated(new.catalogue)
    items = catalogue.items
    added = new.events
    owners = np.concatenate([before.owners, users.codes(new.users.ids)[added.owners]])
    codes = np.concatenate([before.items, items.codes(new.items.ids)[added.items].astype(np.int32)])
    start = 0 if old.timed else before.times.max(initial=-1) + 1
    times = np.concatenate([before.times, added.times + start])
    is_new = np.arange(len(times)) >= len(before.times)

    repeated = np.zeros(len(times), bool)
    if old.timed and len(added.times):
        shared = times >= added.times.min()
        repeated[shared] = repeats_earlier_file(
            *(a[shared] for a in (owners, codes, times, is_new))
        )
    order = np.lexsort((times, owners))
    order = order[~repeated[order]]
    sequences = replace(
        before,
        items=codes[order],
        offsets=offsets_of(np.bincount(owners[order], minlength=len(users))),
        times=times[order],
        liked=np.concatenate([before.liked, added.liked])[order],
        types=np.concatenate([before.types, added.types])[order],
        pending=np.concatenate([before.pending, added.pending])[order],
        n_items=len(items),
    )
    memory = {
        "digests": old.summary.digests + account.digests,
        "placeholders": account.placeholders,
    }
    merged = replace(
        old,
        events=sequences,
        users=users,
        catalogue=catalogue,
        reading=replace(old.reading, date_order=old.reading.date_order or new.reading.date_order),
        summary=replace(old.summary, **memory),  # type: ignore[arg-type]
    )
    return merged, is_new[order], account.leaving_out("already in the model", repeated.sum())
