"""Events that two exports share, where there are no times to match them by."""

import numpy as np

from srplr.data.duplicates import repeats_earlier_file
from srplr.data.events import Array, run_starts
from srplr.data.log import Log

OVERLAPPING_USERS = 0.9
SURE_OVERLAP = 5  # distinct items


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
