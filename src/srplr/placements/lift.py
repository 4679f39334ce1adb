"""How much more often items are taken together than their popularity predicts.

It is counted when asked, from a bounded sample of the stored histories. So it needs no table in
the saved model, and is the same for every model.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from srplr.data.events import Array, Events, offsets_of, tally
from srplr.jit import kernel

NEAR_REACH, NEAR_SCALE = 30, 5.0  # an event d places away weighs 1 / (1 + (d − 1) / NEAR_SCALE)
NEAR_WEIGHT = 0.25
WIDE_PRIOR, NEAR_PRIOR = 2.0, 0.5  # added to the count and to its expectation alike
ERAS, ERA_WEIGHT = 16, 0.5  # chance is reckoned partly by what was popular at the time
MOST_ADJACENT, ADJACENT_PRIOR = 10_000, 5  # takers read; takers added to each item's
SEEK_COST = 20  # reaching a history costs as much as reading this many of its events
_NEARNESS = np.append(0, 1 / (1 + np.arange(NEAR_REACH) / NEAR_SCALE))
_LEVELS_PER_NAT = 8  # items within 13% in popularity share one computation of their expectation


@dataclass(frozen=True)
class Effort:
    reach: int  # events read on each side of an occurrence
    visits: int  # events read in all


class Lift:
    """The tables are prepared when they are first needed."""

    def __init__(self, events: Callable[[], Events], timed: bool) -> None:
        self._events, self._timed = events, timed

    def of(self, items: Array, effort: Effort) -> tuple[Array, Array]:
        """The items that go with these, taken as one, and their log lifts, which are positive."""
        return self._firsts.lifts(items, effort)

    def adjacent(self, item: int) -> tuple[Array, Array]:
        """The items taken right before or after this one, and the cosines of those counts."""
        return self._firsts.adjacent(item)

    @property
    def takers(self) -> Array:
        """[stored items]: how many people liked each."""
        return self._firsts.takers

    @cached_property
    def _firsts(self) -> _FirstLikes:
        return _FirstLikes(self._events(), self._timed)


class _FirstLikes:
    """Only a person's first liking of an item counts, so that no one person decides."""

    def __init__(self, events: Events, timed: bool) -> None:
        keep = _first_likes(events.items, events.liked, events.offsets, events.n_items)
        self._items, self._offsets = events.items[keep], offsets_of(events.per_user(keep))
        lengths, total = np.diff(self._offsets), max(len(self._items), 1)
        self._owners = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
        self.takers = tally(self._items, events.n_items)
        self._starts = offsets_of(self.takers)
        times, eras = events.times[keep], ERAS if timed and len(self._items) else 1
        bounds = np.sort(times[:: total // 10_000 + 1])
        bounds = bounds[np.arange(1, eras) * len(bounds) // eras]
        self._grouped, self._eras, counts = _by_item(self._items, times, self._starts, bounds)
        shares = self.takers / total
        by_era = counts / counts.sum(0).clip(1)
        self._shares = (ERA_WEIGHT * by_era + (1 - ERA_WEIGHT) * shares[:, None]).astype(np.float32)
        mass = _near_mass(self._items, self._offsets, events.n_items, _NEARNESS.cumsum())
        self._crowding = mass / max(mass.sum(), 1) / shares.clip(1 / total)
        self._usual_length = float(lengths @ lengths) / total
        self._scratch = threading.local()

    def lifts(self, items: Array, effort: Effort) -> tuple[Array, Array]:
        items = items[items < len(self.takers)]
        window = min(self._usual_length, 2 * effort.reach) + SEEK_COST
        ends = np.cumsum(self.takers[items])
        count = int(ends[-1]) if len(ends) else 0
        size = min(count, int(effort.visits / window) + 1)
        sample = np.arange(size) * count // max(size, 1)  # evenly through the items' occurrences
        owner = np.searchsorted(ends, sample, side="right")
        anchors = self._grouped[self._starts[items[owner] + 1] - (ends[owner] - sample)]
        if not hasattr(self._scratch, "slots"):
            self._scratch.slots = np.zeros(len(self.takers), np.int32)
        around = _tally(
            anchors, self._items, self._owners, self._offsets, effort.reach, self._scratch.slots
        )
        return _log_lifts(*around, self._eras[anchors], self._shares, self._crowding)

    def adjacent(self, item: int) -> tuple[Array, Array]:
        own = self._grouped[slice(*self._starts.take([item, item + 1], mode="clip"))]
        step = len(own) // MOST_ADJACENT + 1
        sides = (own[::step] + np.array([[-1], [1]])).clip(0, len(self._items) - 1)
        beside = sides[(self._owners[sides] == self._owners[own[::step]]) & (sides != own[::step])]
        items, counts = np.unique(self._items[beside], return_counts=True)
        norms = np.sqrt((self.takers[items] + ADJACENT_PRIOR) * (len(own) + ADJACENT_PRIOR))
        return items, step * counts / norms


@kernel
def _first_likes(items: Array, liked: Array, offsets: Array, n_items: int) -> Array:
    firsts, last_takers = np.zeros(len(items), np.bool_), np.full(n_items, -1, np.int32)
    for user in range(len(offsets) - 1):
        for event in range(offsets[user], offsets[user + 1]):
            if liked[event]:
                firsts[event], last_takers[items[event]] = last_takers[items[event]] != user, user
    return firsts


@kernel
def _by_item(
    items: Array, times: Array, starts: Array, bounds: Array
) -> tuple[Array, Array, Array]:
    """The events grouped by item, the era of each, and the counts [items, eras]."""
    grouped, eras = np.empty(len(items), np.int32), np.zeros(len(items), np.uint8)
    counts, places = np.zeros((len(starts) - 1, len(bounds) + 1), np.int32), starts.copy()
    for event, time in enumerate(times):
        for bound in bounds:
            eras[event] += bound < time
    for event, item in enumerate(items):
        grouped[places[item]] = event
        places[item] += 1
        counts[item, eras[event]] += 1
    return grouped, eras, counts


@kernel
def _near_mass(items: Array, offsets: Array, n_items: int, within: Array) -> Array:
    """For each item, the nearness of all the events around its own."""
    mass = np.zeros(n_items)
    for user in range(len(offsets) - 1):
        start, end = offsets[user], offsets[user + 1]
        for event in range(start, end):
            before, after = min(event - start, NEAR_REACH), min(end - 1 - event, NEAR_REACH)
            mass[items[event]] += within[before] + within[after]
    return mass


@kernel
def _tally(
    anchors: Array, items: Array, owners: Array, offsets: Array, reach: int, slots: Array
) -> tuple[Array, Array, Array, Array]:
    """The items around the anchors, their counts plain and by nearness, and the windows' sizes.

    `slots` is zero before and after. Between, it holds 1 + each item's place in the result.
    """
    starts = np.maximum(anchors - reach, offsets[owners[anchors]])
    ends = np.minimum(anchors + reach + 1, offsets[owners[anchors] + 1])
    room = min((ends - starts).sum(), len(slots))
    met, wide, near, count = np.empty(room, np.int32), np.zeros(room), np.zeros(room), 0
    for index, anchor in enumerate(anchors):
        for event in range(starts[index], ends[index]):
            if event == anchor:
                continue
            item = items[event]
            if slots[item] == 0:
                met[count] = item
                count += 1
                slots[item] = count
            wide[slots[item] - 1] += 1
            if abs(event - anchor) <= NEAR_REACH:
                near[slots[item] - 1] += _NEARNESS[abs(event - anchor)]
    slots[met[:count]] = 0
    return met[:count], wide[:count], near[:count], ends - starts - 1


@kernel
def _log_lifts(
    met: Array,
    wide: Array,
    near: Array,
    sizes: Array,
    eras: Array,
    shares: Array,
    crowding: Array,
) -> tuple[Array, Array]:
    """By chance, a window of n events holds an item of share p with probability 1 − exp(−np)."""
    groups = (3 * np.log1p(sizes)).astype(np.int64)  # of windows of about one size
    windows, events = np.bincount(groups), np.bincount(groups, sizes.astype(np.float64))
    by_era = np.zeros(shares.shape[1], np.float32)
    for index, era in enumerate(eras):
        by_era[era] += sizes[index]
    by_era /= max(float(by_era.sum()), 1.0)
    expected_per_share, near_total = np.full(25 * _LEVELS_PER_NAT, -1.0), near.sum()
    lifts = np.empty(len(met), np.float32)
    for place, item in enumerate(met):
        share = 0.0
        for era in range(len(by_era)):
            share += by_era[era] * shares[item, era]
        level = min(
            int(-np.log(max(share, 1e-10)) * _LEVELS_PER_NAT + 0.5), len(expected_per_share) - 1
        )
        if expected_per_share[level] < 0:
            rounded, expected = np.exp(-level / _LEVELS_PER_NAT), 0.0
            for group in range(len(windows)):
                if windows[group]:
                    expected -= windows[group] * np.expm1(-rounded * events[group] / windows[group])
            expected_per_share[level] = expected / rounded
        by_chance = expected_per_share[level] * share
        near_by_chance = near_total * share * crowding[item]
        lifts[place] = np.log((wide[place] + WIDE_PRIOR) / (by_chance + WIDE_PRIOR))
        lifts[place] += NEAR_WEIGHT * np.log(
            (near[place] + NEAR_PRIOR) / (near_by_chance + NEAR_PRIOR)
        )
    return met[lifts > 0], lifts[lifts > 0]
