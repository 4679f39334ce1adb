"""Events that two exports share."""

from collections.abc import Sequence

import numpy as np

from srplr.data.events import Array, run_starts
from srplr.data.log import Log

OVERLAPPING_USERS = 0.9
SURE_OVERLAP = 5  # distinct items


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
    rows = np.flatnonzero(np.isin(moments, mixed, kind="table"))
    if len(rows):
        moments, items, types = moments[rows], columns["items"][rows], columns["types"][rows]
        pairs = moments << 32 | items
        types = np.where(np.isin(pairs, pairs[types == 0]), 0, types)
        repeated[rows] = repeats_earlier_file((pairs, types, columns["liked"][rows]), files[rows])
    return repeated


def repeated_sequences(log: Log, files: Array, earlier: Log | None) -> tuple[Array, Array]:
    """Without times: mark the events that `earlier` has, and those that an earlier file has.

    A user's events in a file overlap their history if they lie within it or go on from its end.
    That can be chance, so it counts where it is long, or holds for nearly all the file's known
    users.
    """
    events = log.events
    stored, read = np.zeros(len(events), bool), np.zeros(len(events), bool)
    codes, known = events.items.astype(np.int64), np.ones(len(events), bool)
    histories: dict[int, str] = {}
    if earlier:
        codes = earlier.items.joined(log.items.ids)[1][events.items]
        if earlier.reading.k_core > 1:  # its histories lack the rare items
            known = codes < len(earlier.items)
        theirs, offsets = earlier.events.items, earlier.events.offsets
        for user, code in enumerate(earlier.users.codes(log.users.ids).tolist()):
            if code >= 0:
                histories[user] = _as_word(theirs[offsets[code] : offsets[code + 1]])
    n_stored = {user: len(history) for user, history in histories.items()}
    by_file = np.argsort(files, kind="stable")
    for rows in np.split(by_file, np.flatnonzero(np.diff(files[by_file])) + 1):
        rows = rows[known[rows]]
        starts = np.flatnonzero(run_starts(events.owners[rows]))
        users, ends = events.owners[rows[starts]].tolist(), [*starts[1:].tolist(), len(rows)]
        whole = _as_word(codes[rows])
        words = [whole[2 * a : 2 * b] for a, b in zip(starts.tolist(), ends, strict=False)]
        found = {
            place: _overlap(histories[user], word)
            for place, (user, word) in enumerate(zip(users, words, strict=True))
            if user in histories
        }
        usual = sum(size > 0 for _, size in found.values()) >= OVERLAPPING_USERS * len(found)
        for place, (user, word) in enumerate(zip(users, words, strict=True)):
            start, size = found.get(place, (0, 0))
            if not usual and len(set(word[:size:2])) < SURE_OVERLAP:
                size = 0
            old = min(size, max(n_stored.get(user, 0) - start, 0))
            stored[rows[starts[place] :][: old // 2]] = True
            read[rows[starts[place] :][old // 2 : size // 2]] = True
            histories[user] = histories.get(user, "") + word[size:]
    return stored, read


def repeated_pairs(log: Log, files: Array, earlier: Log | None) -> tuple[Array, Array]:
    """The same for histories that are sets."""
    events, stored = log.events, np.zeros(len(log.events), bool)
    if earlier:
        users, items = earlier.users.codes(log.users.ids), earlier.items.codes(log.items.ids)
        theirs = earlier.events.owners.astype(np.int64) << 32 | earlier.events.items
        stored = np.isin(users[events.owners] << 32 | items[events.items], theirs)
    return stored, repeats_earlier_file((events.owners, events.items), files)


def _as_word(codes: Array) -> str:
    """Two characters for each item, from ranges of their own, so that `find` matches items."""
    halves = np.stack([0x100 + (codes & 0x7FFF), 0x10000 + (codes >> 15)], axis=1)
    return halves.astype("<u4").tobytes().decode("utf-32-le")


def _overlap(history: str, word: str) -> tuple[int, int]:
    """Where in the history the word begins, and how much of the word the history has."""
    if (start := history.find(word)) >= 0:
        return start, len(word)
    start = max(len(history) - len(word), 0)
    while (start := history.find(word[:2], start)) >= 0:
        if word.startswith(history[start:]):
            return start, len(history) - start
        start += 2
    return 0, 0
