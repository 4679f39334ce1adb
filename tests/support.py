"""Small logs with planted patterns, and other things that tests share."""

import sys

import numpy as np
import pyarrow as pa

from srplr.data.events import Events

SRPLR = [sys.executable, "-m", "srplr"]
TINY = {"dim": 32, "max_history": 12, "device": "cpu"}


def frame(lists, times=None):
    """A log from each user's items, oldest first."""
    rows = [
        {"user": f"u{user}", "item": str(item), "time": times[user][place] if times else place}
        for user, items in enumerate(lists)
        for place, item in enumerate(items)
    ]
    return pa.Table.from_pylist(rows)


def ring(users=200, items=30, length=6, seed=0):
    """Everyone walks along a ring of items, so i is always followed by i + 1."""
    starts = np.random.default_rng(seed).integers(items, size=users)
    return [[int(start + step) % items for step in range(length)] for start in starts]


def random_sequences(users=12, items=20, longest=15, seed=0):
    rng = np.random.default_rng(seed)
    lists = [rng.integers(items, size=rng.integers(1, longest + 1)) for _ in range(users)]
    return Events.from_lists(lists, items)


def events_of(log):
    """A log as {user: [items, oldest first]}."""
    sequences = log.events
    return {
        user: [log.items.ids[code] for code in sequences.items[start:end]]
        for user, start, end in zip(
            log.users.ids, sequences.offsets[:-1], sequences.offsets[1:], strict=True
        )
    }


def same_weights(first, second):
    a, b = first.state.model.state_dict(), second.state.model.state_dict()
    return a.keys() == b.keys() and all(a[name].equal(b[name]) for name in a)
