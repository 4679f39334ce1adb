"""Events that two exports share, where there are no times to match them by."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from srplr.data.duplicates import repeats_earlier_file
from srplr.data.events import Array, run_starts
from srplr.data.log import Log

STORED, READ = "already in the model", "already in an earlier file"
SURE_ITEMS = 5  # distinct items in one user's overlap
SURE_SHARE, SURE_PAIRS, SURE_USERS = 0.9, 3, 10  # of a file; see `_is_overlapping`
CHARACTERS = 2  # for each item of a history as text


def without_overlaps(log: Log, files: Array, earlier: Log | None) -> Log:
    """Without the events that `earlier` or an earlier file has. `files` numbers each event's."""
    stored, read = np.zeros(len(files), bool), np.zeros(len(files), bool)
    known, digests = {*log.schema.digests}, dict.fromkeys(log.schema.digests)
    for rows in _rows_by_file(files):
        digest = _digest(log, rows)
        stored[rows], read[rows] = digest in known, digest in digests
        digests[digest] = None
    if log.schema.unordered:
        _mark_pairs(log, files, earlier, stored, read)
    elif earlier or files.any():
        _mark_sequences(log, files, earlier, stored, read)
    log = replace(log, schema=replace(log.schema, digests=list(digests)))
    return log.without(stored, STORED).without(read[~stored], READ)


def _rows_by_file(files: Array) -> Iterator[Array]:
    order = np.argsort(files, kind="stable")
    return filter(len, np.split(order, np.flatnonzero(np.diff(files[order])) + 1))


def _digest(log: Log, rows: Array) -> str:
    owners = log.events.owners[rows]
    starts = np.flatnonzero(run_starts(owners))
    items, codes = np.unique(log.events.items[rows], return_inverse=True)
    ids = log.users.take(owners[starts]).ids, log.items.take(items).ids
    content = codes.astype(np.int32).tobytes() + np.append(starts, len(rows)).tobytes()
    return hashlib.sha256(repr(ids).encode() + content).hexdigest()


def _mark_pairs(log: Log, files: Array, earlier: Log | None, stored: Array, read: Array) -> None:
    """Where histories are sets, a user and an item make an event."""
    events = log.events
    read |= repeats_earlier_file((events.owners, events.items), files)
    if earlier:
        users, items = earlier.users.codes(log.users.ids), earlier.items.codes(log.items.ids)
        theirs = earlier.events.owners.astype(np.int64) << 32 | earlier.events.items
        stored |= np.isin(users[events.owners] << 32 | items[events.items], theirs)


def _mark_sequences(
    log: Log, files: Array, earlier: Log | None, stored: Array, read: Array
) -> None:
    """A user's events in a file overlap their history if they lie in it or go on from its end."""
    events, histories = log.events, {}
    codes, compared = events.items.astype(np.int64), ~(stored | read)
    if earlier:
        codes = earlier.items.joined(log.items.ids)[1][events.items]
        if earlier.reading.k_core > 1:  # its histories lack the rare items
            compared &= codes < len(earlier.items)
        theirs, offsets = earlier.events.items, earlier.events.offsets
        for user, code in enumerate(earlier.users.codes(log.users.ids).tolist()):
            if code >= 0:
                histories[user] = _as_text(theirs[offsets[code] : offsets[code + 1]])
    n_stored = {user: len(history) for user, history in histories.items()}
    for rows in filter(len, (rows[compared[rows]] for rows in _rows_by_file(files))):
        starts = np.flatnonzero(run_starts(events.owners[rows]))
        users = events.owners[rows[starts]].tolist()
        whole, bounds = _as_text(codes[rows]), (CHARACTERS * np.append(starts, len(rows))).tolist()
        texts = {user: whole[bounds[n] : bounds[n + 1]] for n, user in enumerate(users)}
        found = {user: _overlap(histories[user], texts[user]) for user in texts.keys() & histories}
        overlapping = _is_overlapping(found, histories, texts)
        for user, first in zip(users, starts.tolist(), strict=True):
            start, size = found.get(user, (0, 0))
            if size and (overlapping or len(set(texts[user][:size:CHARACTERS])) >= SURE_ITEMS):
                old = min(size, max(n_stored.get(user, 0) - start, 0)) // CHARACTERS
                stored[rows[first : first + old]] = True
                read[rows[first + old : first + size // CHARACTERS]] = True
                texts[user] = texts[user][size:]
            histories[user] = histories.get(user, "") + texts[user]


def _is_overlapping(
    found: dict[int, tuple[int, int]], histories: dict[int, str], texts: dict[int, str]
) -> bool:
    """People take items again, so a short overlap may be chance. The whole file can tell."""
    sizes = [size // CHARACTERS for _, size in found.values() if size]
    if len(sizes) == len(found) >= SURE_USERS:
        return True
    if len(sizes) >= SURE_SHARE * len(found) and sum(sizes) - len(sizes) >= SURE_PAIRS:
        return True
    return all(histories.get(user, "").endswith(text) for user, text in texts.items())


def _as_text(codes: Array) -> str:
    """Two characters for each item, from ranges of their own, so that `find` matches items."""
    halves = np.stack([0x100 + (codes & 0x7FFF), 0x10000 + (codes >> 15)], axis=1)
    return halves.astype("<u4").tobytes().decode("utf-32-le")


def _overlap(history: str, text: str) -> tuple[int, int]:
    """Where in the history the text begins, and how much of the text the history has."""
    if (start := history.find(text)) >= 0:
        return start, len(text)
    start = max(len(history) - len(text), 0)
    while (start := history.find(text[:CHARACTERS], start)) >= 0:
        if text.startswith(history[start:]):
            return start, len(history) - start
        start += CHARACTERS
    return 0, 0
