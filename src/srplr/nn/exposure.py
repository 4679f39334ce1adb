"""How popular each item was at each time, as a known part of its logit.

The network then has only to learn who likes an item more than others did at the time.
"""

import numpy as np

from srplr.data.events import Array, Events
from srplr.data.peers import ALONE, Peers
from srplr.jit import kernel

PERIODS, SKEW = 31, 1.3  # later periods are shorter
NEIGHBOUR, ALL_TIME, UNSEEN = 0.4, 0.01, 0.5  # weights: per period apart; of any; and a count
_APART = np.abs(np.subtract.outer(range(PERIODS), range(PERIODS)))
_SMOOTHING = ((NEIGHBOUR**_APART + ALL_TIME) / UNSEEN).astype(np.float32)


class Exposure:
    def __init__(self, events: Events, peers: Peers = ALONE) -> None:
        shares = 1 - np.linspace(1, 0, PERIODS + 1)[1:-1] ** SKEW
        ends = np.quantile(peers.sampled_times(events), shares, method="lower")
        # The newest events lie in the last period.
        self._ends = np.minimum(ends, peers.newest_time(events) - 1)
        own = _count(events.items, events.times, events.liked, self._ends, events.n_items)
        self._counts = peers.total(own)

    def periods(self, times: Array) -> Array:
        return np.searchsorted(self._ends, times)

    def logits(self, items: Array) -> Array:
        """[items, PERIODS]."""
        return np.log1p(self._counts[items] @ _SMOOTHING)

    def latest_logits(self) -> Array:
        """[all items]."""
        return np.log1p(self._counts @ _SMOOTHING[-1])


@kernel
def _count(items: Array, times: Array, liked: Array, ends: Array, n_items: int) -> Array:
    counts, period = np.zeros((n_items, PERIODS), np.float32), 0
    for event, time in enumerate(times):  # a user's next event is mostly in the same period
        while period > 0 and time <= ends[period - 1]:
            period -= 1
        while period < PERIODS - 1 and time > ends[period]:
            period += 1
        counts[items[event], period] += liked[event]
    return counts
