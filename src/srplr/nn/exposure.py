"""How popular each item was at each time, as a known part of its logit.

The network then has only to learn who likes an item more than others did at the time.
"""

import numpy as np

from srplr.data.events import Array, Events

PERIODS, SKEW = 31, 1.3  # later periods are shorter
NEIGHBOUR, ALL_TIME, UNSEEN = 0.4, 0.01, 0.5  # weights: per period apart; of any; and a count


class Exposure:
    def __init__(self, events: Events) -> None:
        shares = 1 - np.linspace(1, 0, PERIODS + 1)[1:-1] ** SKEW
        marks = np.quantile(events.times[:: len(events) // 100_000 + 1], shares)
        self.periods: Array = np.searchsorted(marks, events.times)  # of each event
        self.periods[events.times == events.times.max()] = PERIODS - 1
        cells = (events.items.astype(np.int64) * PERIODS + self.periods)[events.liked]
        counts = np.bincount(cells, minlength=events.n_items * PERIODS).astype(np.float32)
        apart = np.abs(np.subtract.outer(range(PERIODS), range(PERIODS)))
        smoothed = counts.reshape(-1, PERIODS) @ (NEIGHBOUR**apart + ALL_TIME).astype(np.float32)
        self.logits: Array = np.log1p(smoothed / np.float32(UNSEEN))  # [items, PERIODS]
