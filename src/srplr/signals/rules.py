"""Counted implications, "A, then soon B", and the evidence that they give for a history."""

from functools import reduce

import numpy as np

from srplr.data.events import BLOCK, SECOND, Array, Events, Histories, offsets_of, spans
from srplr.data.log import Log
from srplr.jit import kernel
from srplr.settings import Settings
from srplr.signals.base import Kindred, Signal, Training, View, with_room
from srplr.signals.pairs import (
    BACK,
    FAR,
    NEAR,
    REACH_EVENTS,
    REACH_STEPS,
    RECENT,
    SIZE,
    START,
    add_pairs,
    merged,
)
from srplr.signals.trend import idle_time, span_of

PAIR_BUDGET, FEWEST_PER_ITEM, MOST_PER_ITEM = 16_000_000, 32, 512
HALF_LIFE = 0.03  # of recent pairs, as a share of the log's span
ERA_SWEEPS, ERA_SWEEPS_IN_UPDATE, ERA_PRIOR = 10, 2, 3.0

# Each of a pair's values is summed over a history in three ways. Affinity is both far counts
# over the roots of the items' popularity; chance is the far count over the cause's. "Borrowed" is
# the affinity to the items that are like the history's in content, which have more rules together.
_WAYS = ("last", "earlier", "all")
_COLUMNS = (
    *(f"{value}_{way}" for way in _WAYS for value in ("near", "far", "back", "affinity")),
    *("strongest", "support", "against"),
    *(f"{value}_{way}" for way in _WAYS for value in ("chance", "recent")),
    *("era", "era_ahead", "borrowed"),
)
STRONGEST, SUPPORT, AGAINST, CHANCE, ERA, BORROWED = 12, 13, 14, 15, 21, 23


class Rules(Signal):
    """Each item keeps only its strongest pairs, fewer in a larger catalogue."""

    name, counts_shares = "rules", True
    columns = _COLUMNS
    saved = ("rows", "partners", "values", "used", "popularity", "eras", "origin", "rate", "now")
    rows: Array
    partners: Array
    values: Array
    used: int

    @classmethod
    def applies(cls, log: Log, settings: Settings) -> bool:
        return settings.rules

    def count(self, log: Log) -> None:
        events, peers = log.events, log.peers
        if not hasattr(self, "rate"):  # the ranker has learned what it means
            self.origin = peers.newest_time(events)
            self.rate = np.log(2) / (HALF_LIFE * span_of(log)) * self.settings.replay
        self.rows, self.popularity = np.zeros((3, 1), np.int64), np.zeros(1, np.float32)
        self.now, self.used = -np.inf, 0
        room = int(np.minimum(events.popularity * 2 * REACH_EVENTS, _keep(events.n_items)).sum())
        self.partners, self.values = np.zeros(room, np.int32), np.zeros((room, 4), np.float32)
        self.eras = np.zeros(1, np.float32)
        self.observe(events, np.ones(len(events), bool))
        if peers.count > 1:  # each has counted its own users, and all keep the strongest sums
            self.popularity, self.now = peers.total(self.popularity), max(peers.gather(self.now))
            pruning = self.popularity, self.now, _keep(events.n_items)
            tables = peers.in_turn((self.rows, self.partners, self.values))
            self.rows, self.partners, self.values = reduce(
                lambda first, second: merged(first, second, *pruning), tables
            )
            self.used = len(self.partners)
        self._tidy()
        self._fit_eras(np.arange(len(self.eras)), ERA_SWEEPS)

    def observe(self, events: Events, is_new: Array) -> None:
        self.rows = with_room(self.rows, events.n_items)
        self.popularity = with_room(self.popularity, events.n_items)
        self.eras = with_room(self.eras, events.n_items)
        if not is_new.any():
            return
        np.add.at(self.popularity, events.items[is_new & events.liked], np.float32(1))
        if self.rate and self.now > -np.inf:
            pause = (events.times[is_new].min() - self.origin) / SECOND - self.now / self.rate
            self.origin += idle_time(pause, np.log(2) / self.rate / HALF_LIFE)
        newest = int(events.times[is_new].max())
        self.now = max(self.now, (newest - self.origin) / SECOND * self.rate)
        table, clock = (self.rows, self.partners, self.values, self.used), self.clock
        self.partners, self.values, self.used = add_pairs(
            table, self.popularity, events, is_new, clock, _keep(events.n_items)
        )

    def learn(self, log: Log, is_new: Array, training: Training) -> None:
        self._tidy()
        items = np.arange(len(self.eras))
        if log.peers.sum(len(log.events)) > BLOCK:  # then only the items with new events move
            items = np.unique(log.peers.concatenated(log.events.items[is_new]))
        self._fit_eras(items, ERA_SWEEPS_IN_UPDATE)

    @property
    def clock(self) -> tuple[int, float, float]:
        return self.origin, self.rate, self.now

    def view(self, histories: Histories) -> View:
        return RulesView(self, histories)

    def _tidy(self) -> None:
        """Close the gaps that moved rows have left."""
        sizes = self.rows[SIZE]
        if len(self.partners) > 1.5 * sizes.sum():
            pairs = spans(self.rows[START], self.rows[START] + sizes)[1]
            self.partners, self.values = self.partners[pairs], self.values[pairs]
            self.rows, self.used = np.stack([offsets_of(sizes)[:-1], sizes, sizes]), len(pairs)
        if len(self.partners) - self.used < self.used // 100:  # so that live events need no copy
            spare = self.used // 30
            self.partners = np.pad(self.partners, (0, spare))
            self.values = np.pad(self.values, [(0, spare), (0, 0)])

    def _fit_eras(self, items: Array, sweeps: int) -> None:
        _fit_eras(self.rows, self.partners, self.values, self.eras, items.astype(np.int64), sweeps)


def _keep(n_items: int) -> int:
    return int(np.clip(PAIR_BUDGET // n_items, FEWEST_PER_ITEM, MOST_PER_ITEM))


class RulesView(View):
    _kindred: Kindred | None = None

    def borrow(self, kindred: Kindred) -> None:
        self._kindred = kindred

    def add_prior(self, prior: Array) -> None:
        _add_far_sums(*self._arguments, prior)

    def describe(self, candidates: Array) -> Array:
        signal, n_items = self.signal, self.histories.source.n_items
        own = signal.popularity, signal.eras, signal.now
        nothing = np.zeros((len(candidates), 0))
        kindred = self._kindred or Kindred(nothing.astype(np.int64), nothing.astype(np.float32))
        return _describe(*self._arguments, *own, *kindred, candidates, n_items)

    @property
    def _arguments(self) -> tuple[Array, Array, Array, Array, Array, Array, Array, Array]:
        signal, histories, source = self.signal, self.histories, self.histories.source
        history = source.items, source.liked, source.steps, histories.starts, histories.ends
        return signal.rows, signal.partners, signal.values, *history


@kernel
def _fit_eras(
    rows: Array, partners: Array, values: Array, eras: Array, items: Array, sweeps: int
) -> None:
    """Place items on a line along which people tend to move. It orders even two that no one took
    together. Least squares on era(B) − era(A) = 1 for each "A, then B", by Gauss–Seidel sweeps.
    """
    for _ in range(sweeps):
        for a in items:
            total, weight = 0.0, ERA_PRIOR
            for pair in range(rows[START, a], rows[START, a] + rows[SIZE, a]):
                far, back = np.exp(values[pair, FAR]) - 1, np.exp(values[pair, BACK]) - 1
                total += (far + back) * eras[partners[pair]] + back - far
                weight += far + back
            eras[a] = total / weight


@kernel
def _history_weights(liked: Array, steps: Array, start: int, end: int) -> tuple[int, Array]:
    """The first event in reach, and [events, 3] weights: last step, earlier steps, all alike."""
    first = max(start, end - REACH_EVENTS)
    while first < end and steps[end - 1] - steps[first] >= REACH_STEPS:
        first += 1
    weights = np.zeros((end - first, 3), np.float32)
    count, age, stop = liked[first:end].sum(), 0, end
    while stop > first:
        begin, size = stop, 0
        while begin > first and steps[begin - 1] == steps[stop - 1]:
            begin -= 1
            size += liked[begin]
        for event in range(begin, stop):
            if liked[event]:
                weights[event - first, min(age, 1)] = 0.6**age / np.sqrt(size)
                weights[event - first, 2] = 1 / np.sqrt(count)
        age, stop = age + (size > 0), begin
    return first, weights


@kernel
def _add_far_sums(
    rows: Array,
    partners: Array,
    values: Array,
    items: Array,
    liked: Array,
    steps: Array,
    starts: Array,
    ends: Array,
    scores: Array,
) -> None:
    for row in range(len(starts)):
        first, weights = _history_weights(liked, steps, starts[row], ends[row])
        for i in range(len(weights)):
            weight = weights[i, 0] + weights[i, 1] + np.float32(0.5) * weights[i, 2]
            a = min(items[first + i], rows.shape[1] - 1)
            for pair in range(rows[START, a], rows[START, a] + rows[SIZE, a]):
                both = values[pair, FAR] + np.float32(0.3) * values[pair, BACK]
                scores[row, partners[pair]] += weight * both


@kernel
def _describe(
    rows: Array,
    partners: Array,
    values: Array,
    items: Array,
    liked: Array,
    steps: Array,
    starts: Array,
    ends: Array,
    popularity: Array,
    eras: Array,
    now: float,
    kindred: Array,
    kinship: Array,
    candidates: Array,
    n_items: int,
) -> Array:
    out = np.zeros((*candidates.shape, BORROWED + 1), np.float32)
    slots, blank, one = np.full(n_items, -1, np.int32), rows.shape[1] - 1, np.float32(1)
    for row in range(len(starts)):
        for slot, b in enumerate(candidates[row]):
            if b >= 0:
                slots[b] = slot
        first, weights = _history_weights(liked, steps, starts[row], ends[row])
        for i in range(len(weights)):
            a = min(items[first + i], blank)
            for pair in range(rows[START, a], rows[START, a] + rows[SIZE, a]):
                slot = slots[partners[pair]]
                if slot < 0:
                    continue
                sums, far = out[row, slot], np.exp(values[pair, FAR]) - one
                both = far + np.exp(values[pair, BACK]) - one
                affinity = 5 * both / np.sqrt(popularity[a] * popularity[partners[pair]])
                if not liked[first + i]:
                    sums[AGAINST] += affinity
                    continue
                recent = np.sqrt(np.exp(np.float32(values[pair, RECENT] - now)))
                for way in range(3):
                    weight = weights[i, way]
                    if weight > 0:
                        for column in (NEAR, FAR, BACK):
                            sums[4 * way + column] += weight * values[pair, column]
                        sums[4 * way + 3] += weight * affinity
                        sums[CHANCE + 2 * way] += weight * far / (popularity[a] + 5)
                        sums[CHANCE + 2 * way + 1] += weight * recent
                sums[STRONGEST] = max(sums[STRONGEST], affinity)
                sums[SUPPORT] += 1
        for i, kin in enumerate(kindred[row]):
            a = kin if 0 <= kin < blank else blank
            for pair in range(rows[START, a], rows[START, a] + rows[SIZE, a]):
                slot = slots[partners[pair]]
                if slot >= 0:
                    total = np.expm1(values[pair, NEAR]) + np.expm1(values[pair, FAR])
                    total += np.expm1(values[pair, BACK]) / 2
                    norm = np.sqrt((popularity[a] + 2) * (popularity[partners[pair]] + 2))
                    out[row, slot, BORROWED] += kinship[row, i] * total / norm
        newest = eras[blank]
        if len(weights):
            newest = eras[min(items[ends[row] - 1], blank)]
        for slot, b in enumerate(candidates[row]):
            for column in range(ERA):
                out[row, slot, column] = np.sqrt(out[row, slot, column])
            slots[b], out[row, slot, ERA] = -1, eras[min(b, blank)]
            out[row, slot, ERA + 1] = out[row, slot, ERA] - newest
            out[row, slot, BORROWED] = np.cbrt(out[row, slot, BORROWED])
    return out
