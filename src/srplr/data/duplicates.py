"""Events that two exports share."""

from collections.abc import Sequence

import numpy as np

from srplr.data.events import Array, run_starts


def repeats_earlier_file(identity: Sequence[Array], files: Array) -> Array:
    """Mark events that an earlier file also has. Duplicates within one file are real.

    Two events are the same if they agree in every array of `identity`.
    """
    order = np.lexsort((files, *identity))
    same_event = run_starts(*(key[order] for key in identity))
    same_file = same_event | run_starts(files[order])
    places = np.arange(len(order))
    copy = places - np.maximum.accumulate(np.where(same_file, places, 0))
    # The n-th copy in a file is new unless an earlier file had n copies too.
    event_start = np.maximum.accumulate(np.where(same_event, places, 0))
    repeated = np.ones(len(order), bool)
    repeated[order[np.unique(event_start + copy, return_index=True)[1]]] = False
    return repeated


def repeated_events(users: Array, columns: dict[str, Array], files: Array) -> Array:
    """Mark the events, sorted by user and time, that an earlier file also has.

    An event without a type matches one of any type, so that a type column may come and go.
    """
    repeated = np.zeros(len(users), bool)
    moments = np.cumsum(run_starts(users, columns["times"]))
    mixed = moments[1:][(moments[1:] == moments[:-1]) & (files[1:] != files[:-1])]
    if len(mixed):
        rows = np.flatnonzero(np.isin(moments, mixed, kind="table"))
        moments, items, types = moments[rows], columns["items"][rows], columns["types"][rows]
        pairs = moments << 32 | items
        types = np.where(np.isin(pairs, pairs[types == 0]), 0, types)
        repeated[rows] = repeats_earlier_file((pairs, types, columns["liked"][rows]), files[rows])
    return repeated
