"""How often each item was ever liked, and by whom: regulars, and people near their last step."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from srplr.data.catalogue import Catalogue
from srplr.data.events import Array, Events, Histories
from srplr.data.log import Log
from srplr.jit import kernel
from srplr.settings.parts import PopularitySettings
from srplr.signals.base import Signal, Training, View, per_item, stacked, with_room

TASTE_REACH = 20  # events


def lift(share: Array, total: float, counts: Array) -> Array:
    """ln of an item's share of some events over its share of all `total`, shrunk towards 0."""
    return np.log((share * total + 2) / (counts + 2))


class Popularity(Signal):
    name, counts_shares = "popularity", True
    columns = ("prior", "count", "lateness", "repeats", "new", "new_items", "last_count", "taste")
    saved = ("counts", "repeats", "lateness")

    @classmethod
    def parts(cls, values: Mapping[str, Any]) -> tuple[type, ...]:
        return (PopularitySettings,)

    def count(self, log: Log) -> None:
        self.counts, self.repeats = np.zeros((2, 1))
        self.observe_all(log)
        self.learn(log, np.zeros(0, bool), Training())
        self._listed = np.flatnonzero(log.catalogue.listed)

    def observe(self, events: Events, is_new: Array) -> None:
        self.counts = with_room(self.counts, events.n_items)
        self.repeats = with_room(self.repeats, events.n_items)
        np.add.at(self.counts, events.items[is_new & events.liked], 1.0)
        np.add.at(self.repeats, events.items[is_new & (events.occurrences > 0)], 1.0)
        self.__dict__.pop("totals", None)

    def learn(self, log: Log, is_new: Array, training: Training) -> None:
        events = log.events
        times = events.times if events.baskets else events.times[:0]
        likes, late = log.peers.total(
            _likes_and_late_ones(events.items, events.liked, events.offsets, times, events.n_items)
        )
        share = late / (late.sum() + 1e-9)
        self.lateness = with_room(lift(share, likes.sum(), likes), events.n_items)

    def read_items(self, catalogue: Catalogue, changed: Array) -> None:
        self._listed = np.flatnonzero(catalogue.listed)
        self.__dict__.pop("totals", None)

    def restore(self, state: Mapping[str, Array], log: Log) -> None:
        super().restore(state, log)
        self._listed = np.flatnonzero(log.catalogue.listed)

    @cached_property
    def totals(self) -> _Totals:
        return _Totals(self)

    def view(self, histories: Histories) -> View:
        return _PopularityView(self, histories)


@kernel
def _likes_and_late_ones(
    items: Array, liked: Array, offsets: Array, basket_times: Array, n_items: int
) -> Array:
    """[2, items]. In the second row, a like fades by 0.7 with each later step of its user."""
    sums = np.zeros((n_items, 2))
    for user in range(len(offsets) - 1):
        weight = 1.0
        for event in range(offsets[user + 1] - 1, offsets[user] - 1, -1):
            sums[items[event], 0] += liked[event]
            sums[items[event], 1] += liked[event] * weight
            if not len(basket_times) or basket_times[event - 1] != basket_times[event]:
                weight = 0.7 * weight if weight > 1e-12 else 0.0
    return sums.T


class _Totals:
    """What takes a pass over all items, kept until the counts change."""

    def __init__(self, signal: Popularity) -> None:
        self._signal = signal
        self.likes, self.repeats = signal.counts.sum(), signal.repeats.sum()
        self.new_items = np.count_nonzero(signal.counts.take(signal._listed, mode="clip") == 0)

    @cached_property
    def log_counts(self) -> Array:
        return np.log(self._signal.counts.astype(np.float32) + np.float32(0.1))

    def log_shares(self, power: float) -> Array:
        scores = np.float32(power) * self.log_counts
        return scores - np.log(np.exp(scores) @ (self._signal.counts > 0) + 1e-9).astype(np.float32)

    @cached_property
    def prior(self) -> Array:
        return self.log_shares(self._signal.settings.popularity_power)

    @cached_property
    def prior_without_history(self) -> Array:
        return self.log_shares(1.0)


class _PopularityView(View):
    def add_prior(self, prior: Array) -> None:
        totals, empty = self.signal.totals, self.histories.lengths == 0
        if self.signal.settings.popularity_power:
            prior += per_item(totals.prior, prior.shape[1])
        if empty.any():
            prior[empty] = per_item(totals.prior_without_history, prior.shape[1])

    def describe(self, candidates: Array) -> Array:
        signal, totals, histories = self.signal, self.signal.totals, self.histories
        counts = signal.counts.take(candidates, mode="clip")
        repeats = signal.repeats.take(candidates, mode="clip") / (totals.repeats + 1e-9)
        events, real = histories.by_age(TASTE_REACH)
        own = np.log1p(signal.counts.take(histories.column_at("items", events), mode="clip")) * real
        return stacked(
            candidates,
            totals.prior.take(candidates, mode="clip") if signal.settings.popularity_power else 0,
            np.log(np.maximum(counts, 1)),
            signal.lateness.take(candidates, mode="clip"),
            lift(repeats, totals.likes, counts),
            counts == 0,
            np.log1p(totals.new_items) * (counts == 0),
            own[:, :1],
            own.sum(1, keepdims=True) / np.maximum(real.sum(1, keepdims=True), 1),
        )

    def baselines(self) -> dict[str, Array]:
        return {
            "popularity": per_item(self.signal.totals.log_counts, self.histories.source.n_items)
        }
