"""Rules about what people take for the first time."""

from dataclasses import replace

import numpy as np

from srplr.data.events import CONTEXT_EVENTS, Array, Events, Histories
from srplr.data.log import Log, repeat_share
from srplr.settings import Settings
from srplr.signals.base import View
from srplr.signals.pool import Pool
from srplr.signals.rules import Rules, RulesView

CROWDED, OFFERED = 0.2, 30  # the share of repeats that calls for this signal; its candidates


class Discoveries(Rules):
    """The same rules among users' first events on each item, where repeats crowd the others out.

    They also join the items of one basket, which `Rules` keeps apart.
    """

    name, counts_shares = "discoveries", True

    @classmethod
    def applies(cls, log: Log, settings: Settings) -> bool:
        return settings.rules and (log.events.baskets or repeat_share(log.events) > CROWDED)

    def observe(self, events: Events, is_new: Array) -> None:
        firsts = events.occurrences == 0
        super().observe(replace(events.select(firsts), baskets=False), is_new[firsts])

    def view(self, histories: Histories) -> View:
        own = histories.newest(CONTEXT_EVENTS).copied()
        return _DiscoveriesView(self, own.select(own.source.occurrences == 0))


class _DiscoveriesView(RulesView):
    def add_prior(self, prior: Array) -> None:
        pass

    def propose(self, pool: Pool) -> None:
        scores = np.zeros((len(self.histories), self.histories.source.n_items), np.float32)
        super().add_prior(scores)
        pool.offer(scores, OFFERED, 0.0)
