"""The risk that a user dislikes an item, which is worse than a miss."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from srplr.data.events import Array, Events, Histories
from srplr.data.log import Log
from srplr.settings import Settings
from srplr.settings.parts import DislikeSettings
from srplr.signals.base import Signal, View, stacked, with_room

REACH, USER_PRIOR, ITEM_PRIOR = 50, 5, 4  # events


class Dislikes(Signal):
    name, counts_shares = "dislikes", True
    columns = ("rate",)
    saved = ("counts", "usual")

    @classmethod
    def parts(cls, values: Mapping[str, Any]) -> tuple[type, ...]:
        return (DislikeSettings,)

    @classmethod
    def applies(cls, log: Log, settings: Settings) -> bool:
        return not log.events.liked.all()

    def count(self, log: Log) -> None:
        self.counts = np.zeros((2, 1))  # dislikes, likes
        self.observe_all(log)

    def observe(self, events: Events, is_new: Array) -> None:
        self.counts = with_room(self.counts, events.n_items)
        np.add.at(self.counts, (events.liked[is_new].astype(int), events.items[is_new]), 1.0)
        self.usual = float((self.counts[0].sum() + 0.5) / (self.counts.sum() + 1))

    def rates(self, items: Array) -> Array:
        dislikes, likes = self.counts.take(items, axis=1, mode="clip")
        return (dislikes + ITEM_PRIOR * self.usual) / (dislikes + likes + ITEM_PRIOR)

    def view(self, histories: Histories) -> View:
        return _DislikesView(self, histories)


class _DislikesView(View):
    def describe(self, candidates: Array) -> Array:
        return stacked(candidates, self.signal.rates(candidates))

    def penalty(self, candidates: Array) -> Array:
        """−ln of the chance that the user likes the item, against an average item.

        The odds of a dislike are the user's own, lately, times the item's over the average.
        """
        usual, item_rates = self.signal.usual, self.signal.rates(candidates)
        events, real = self.histories.by_age(REACH)
        dislikes = (real & ~self.histories.column_at("liked", events)).sum(1, keepdims=True)
        user_rates = (dislikes + USER_PRIOR * usual) / (real.sum(1, keepdims=True) + USER_PRIOR)
        user_odds = user_rates / (1 - user_rates)
        item_odds = item_rates / (1 - item_rates) * (1 - usual) / usual
        return self.signal.settings.dislike_cost * (
            np.log1p(user_odds * item_odds) - np.log1p(user_odds)
        )
