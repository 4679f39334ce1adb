"""A sparse item × item table of "A, then soon B", which takes new events without a recount."""

import numpy as np

from srplr.data.events import SECOND, Array, Events, run_starts
from srplr.jit import kernel
from srplr.signals.heap import top_places

REACH_STEPS, NEAR_STEPS = 30, 5
REACH_EVENTS = 100  # bounds the work where steps are large baskets
USER_CAP = 5  # one user's first events on an item that count
# A pair's values: log1p of its near, far and reversed far counts; and ln Σ exp(rate × time).
NEAR, FAR, BACK, RECENT = range(4)
START, SIZE, ROOM = range(3)  # where an item's row lies among `partners` and `values`
NEVER = -1e30
Table = tuple[Array, Array, Array]  # rows, partners, values


def add_pairs(
    table: tuple[Array, Array, Array, int],
    popularity: Array,
    events: Events,
    is_new: Array,
    clock: tuple[int, float, float],
    keep: int,
) -> tuple[Array, Array, int]:
    """Count each pair with a new event. Changes `rows`, and returns the rest of the table.

    `table` is rows [3, items], partners [pairs], values [pairs, 4] and the pairs in use.
    `clock` is the origin of time, the rate of decay per second, and rate × the newest time.
    """
    causes = events.grouped_by_item()
    causes = causes[events.occurrences[causes] < USER_CAP]
    if not is_new.all():  # only those within reach of a new event
        before, steps = np.append(0, np.cumsum(is_new)), events.steps[causes]
        low = np.maximum(events.step_offsets[steps] - REACH_EVENTS, 0)
        high = np.minimum(events.step_offsets[steps + 1] + REACH_EVENTS, len(events))
        causes = causes[before[high] > before[low]]
    bounds = np.append(np.flatnonzero(run_starts(events.items[causes])), len(causes))
    origin, rate, now = clock
    freshness = np.empty(len(events), np.float32)
    for span, block in events.blocks():
        freshness[span] = np.exp(((block.times - origin) * (rate / SECOND) - now).clip(-60, 0))
    liked_items = np.where(events.liked, events.items, np.int32(-1))
    log = liked_items, events.owners, events.steps, events.step_offsets, is_new, freshness
    return _add(*table, popularity, *log, causes, bounds, now, keep)


@kernel
def merged(first: Table, second: Table, popularity: Array, now: float, keep: int) -> Table:
    """The sum of two tables, with each row's strongest pairs."""
    rows, room = np.zeros_like(first[0]), np.minimum(first[0][SIZE] + second[0][SIZE], keep).sum()
    partners, values = np.empty(room, np.int32), np.empty((room, 4), np.float32)
    most = first[0][SIZE].max() + second[0][SIZE].max()
    met, sums = np.empty(most, np.int32), np.empty((most, 4), np.float32)
    slots, used = np.zeros(len(popularity), np.int32), 0  # 1 + a partner's place in `met`
    for a in range(rows.shape[1]):
        size = 0
        for own_rows, own_partners, own_values in (first, second):
            for pair in range(own_rows[START, a], own_rows[START, a] + own_rows[SIZE, a]):
                b, added = own_partners[pair], own_values[pair]
                if slots[b] == 0:
                    met[size], sums[size], size = b, added, size + 1
                    slots[b] = size
                    continue
                total = sums[slots[b] - 1]
                for column in (NEAR, FAR, BACK):
                    total[column] = np.log1p(np.expm1(total[column]) + np.expm1(added[column]))
                total[RECENT] = np.logaddexp(total[RECENT], added[RECENT])
        slots[met[:size]], kept = 0, np.arange(size)
        if size > keep:
            kept = _strongest(met[:size], sums[:size], popularity, now, keep)
        _copy(met, sums, kept, partners[used:], values[used:])
        rows[START, a], rows[SIZE, a], rows[ROOM, a] = used, len(kept), len(kept)
        used += len(kept)
    return rows, partners[:used], values[:used]


@kernel
def _add(
    rows: Array,
    partners: Array,
    values: Array,
    used: int,
    popularity: Array,
    items: Array,
    owners: Array,
    steps: Array,
    step_offsets: Array,
    is_new: Array,
    freshness: Array,
    causes: Array,
    bounds: Array,
    now: float,
    keep: int,
) -> tuple[Array, Array, int]:
    """One item's row at a time, pruned at once, so that the whole table never exists."""
    distances = np.arange(REACH_STEPS + 1)
    far = 0.43 / np.log10(distances + 1.7)
    near = np.where(distances <= NEAR_STEPS, 0.5 ** (distances - 1.0), 0.0)
    most = min(len(popularity), 2 * REACH_EVENTS * len(causes))
    slots = np.zeros(len(popularity), np.int32)  # 1 + a partner's place in `touched`
    touched, counts = np.empty(most, np.int32), np.empty((most, 4), np.float32)

    for group in range(len(bounds) - 1):
        a, found = items[causes[bounds[group]]], 0
        for event in causes[bounds[group] : bounds[group + 1]]:
            step = steps[event]
            size = step_offsets[step + 1] - step_offsets[step]
            for direction in (1, -1):
                other = step_offsets[step + 1] - 1 if direction == 1 else step_offsets[step]
                for _ in range(REACH_EVENTS):
                    other += direction
                    if other < 0 or other >= len(items) or owners[other] != owners[event]:
                        break
                    b, distance = items[other], abs(steps[other] - step)
                    if distance > REACH_STEPS:
                        break
                    if b < 0 or not (is_new[event] or is_new[other]):
                        continue
                    if slots[b] == 0:
                        touched[found], counts[found], found = b, 0, found + 1
                        slots[b] = found
                    sizes = size * (step_offsets[steps[other] + 1] - step_offsets[steps[other]])
                    weight, slot = 1.0 if sizes == 1 else 1 / np.sqrt(np.sqrt(sizes)), slots[b] - 1
                    if direction == 1:
                        counts[slot, NEAR] += weight * near[distance]
                        counts[slot, FAR] += weight * far[distance]
                        counts[slot, RECENT] += weight * far[distance] * freshness[other]
                    else:
                        counts[slot, BACK] += weight * far[distance]
                        counts[slot, RECENT] += weight * far[distance] * freshness[event] / 2
        if not found:
            continue

        start, size, fresh = rows[START, a], rows[SIZE, a], found
        for pair in range(start, start + size):
            if slots[partners[pair]]:
                _increase(values[pair], counts[slots[partners[pair]] - 1], now)
                slots[partners[pair]], fresh = 0, fresh - 1
        if fresh > keep and size + fresh > rows[ROOM, a]:
            _drop_weakest(touched[:found], counts, slots, popularity, keep)
            fresh = keep
        total = size + fresh
        if total <= rows[ROOM, a]:
            own_partners, own_values = partners[start:], values[start:]
        else:
            own_partners, own_values = np.empty(total, np.int32), np.empty((total, 4), np.float32)
            _copy(partners, values, np.arange(start, start + size), own_partners, own_values)
        for slot, b in enumerate(touched[:found]):
            if slots[b]:
                own_partners[size], own_values[size], own_values[size, RECENT] = b, 0, NEVER
                _increase(own_values[size], counts[slot], now)
                slots[b], size = 0, size + 1
        if total > rows[ROOM, a]:
            kept = np.arange(total)
            if total > keep:
                kept, size = _strongest(own_partners, own_values, popularity, now, keep), keep
            room = min(size + size // 2, keep + keep // 8) if rows[ROOM, a] else size
            if room > rows[ROOM, a]:
                if used + room > len(partners):
                    partners, values = _grown(partners, values, used, used + used // 8 + room)
                start, used, rows[ROOM, a] = used, used + room, room
            _copy(own_partners, own_values, kept, partners[start:], values[start:])
        rows[START, a], rows[SIZE, a] = start, size
    return partners, values, used


@kernel
def _increase(values: Array, counts: Array, now: float) -> None:
    for column in (NEAR, FAR, BACK):
        if counts[column]:
            values[column] = np.log1p(np.expm1(values[column]) + counts[column])
    values[RECENT] = np.logaddexp(values[RECENT], np.log(counts[RECENT]) + now)


@kernel
def _copy(
    partners: Array, values: Array, pairs: Array, to_partners: Array, to_values: Array
) -> None:
    for place, pair in enumerate(pairs):
        to_partners[place] = partners[pair]
        for column in range(4):
            to_values[place, column] = values[pair, column]


@kernel
def _grown(partners: Array, values: Array, used: int, size: int) -> tuple[Array, Array]:
    more_partners, more_values = np.zeros(size, np.int32), np.zeros((size, 4), np.float32)
    _copy(partners, values, np.arange(used), more_partners, more_values)
    return more_partners, more_values


@kernel
def _strongest(partners: Array, values: Array, popularity: Array, now: float, keep: int) -> Array:
    strengths = np.empty(len(partners), np.float32)
    for pair, b in enumerate(partners):
        near, far, back, recent = values[pair]
        counts = np.expm1(near), np.expm1(far), np.expm1(back), np.exp(np.float32(recent - now))
        strengths[pair] = _strength(*counts, popularity[b])
    return top_places(strengths, keep, False)


@kernel
def _drop_weakest(
    touched: Array, counts: Array, slots: Array, popularity: Array, keep: int
) -> None:
    """Of the partners that still have a slot, all but `keep`, before logarithms are taken."""
    strengths = np.empty(len(touched), np.float32)
    for slot, b in enumerate(touched):
        near, far, back, recent = counts[slot]
        strengths[slot] = _strength(near, far, back, recent, popularity[b]) if slots[b] else -1
        slots[b] = 0
    for slot in top_places(strengths, keep, False):
        slots[touched[slot]] = slot + 1


@kernel
def _strength(near: float, far: float, back: float, recent: float, popularity: float) -> float:
    return (near + far + back / 2 + 4 * recent) / np.sqrt(np.sqrt(popularity))
