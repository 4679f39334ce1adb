"""The ranker's inputs beside the network and the rules: about the item, and its repeats."""

import numpy as np
import torch
from numba import njit
from torch import Tensor

from srplr.data.events import Array, Events, Histories

REPEAT_REACH = 2000  # events
TREND_HALF_LIVES = (0.1, 0.02)  # as shares of all events
N_ITEM, N_REPEAT = 6, 4
DISLIKE_RATE = 5  # its column
DISLIKE_REACH, USER_PRIOR = 50, 5  # events


def item_signals(sequences: Events, timed: bool) -> Tensor:
    """[items, N_ITEM]: popularity, two trends, lateness in histories, repeat and dislike rates."""
    items, liked, counts = sequences.items, sequences.liked, sequences.popularity

    def lift(weights: Array) -> Array:
        """An item's mean weight against the whole log's, shrunk towards it."""
        mean = weights.mean(where=liked) + 1e-9
        return np.log((np.bincount(items, weights * liked, len(counts)) / mean + 2) / (counts + 2))

    trends = [np.zeros(len(counts))] * len(TREND_HALF_LIVES)
    if timed:  # age is measured in later events, so that one wrong date cannot stretch it
        marks = np.sort(sequences.times[:: max(len(items) // 4096, 1)])
        ages = (1 - np.searchsorted(marks, sequences.times, "right") / len(marks)).astype(
            np.float32
        )
        trends = [lift(0.5 ** (ages / half_life)) for half_life in TREND_HALF_LIVES]
    steps_left = sequences.steps[sequences.offsets[1:] - 1][sequences.owners] - sequences.steps
    dislikes = np.bincount(items[~liked], minlength=len(counts))
    columns = [
        np.log(np.maximum(counts, 1)),
        *trends,
        lift(np.float32(0.7) ** steps_left.astype(np.float32)),
        lift(sequences.repeated.astype(np.float32)),
        (dislikes + 4 * (1 - liked.mean())) / (dislikes + counts + 4),
    ]
    return torch.tensor(np.stack(columns, axis=1), dtype=torch.float32)


def dislike_risk(histories: Histories, item_rates: Tensor) -> Tensor:
    """[B, items]: −ln of the chance that the user likes the item, against an average item.

    The odds of a dislike are the user's own, lately, times the item's over the average.
    """
    usual = float(item_rates.mean())
    events, real = histories.by_age(DISLIKE_REACH)
    dislikes = (real & ~histories.source.liked[events]).sum(1)
    user_rates = (dislikes + USER_PRIOR * usual) / (real.sum(1) + USER_PRIOR)
    user_odds = torch.tensor(user_rates / (1 - user_rates), dtype=torch.float32)[:, None]
    item_odds = item_rates / (1 - item_rates) * (1 - usual) / usual
    return (user_odds * item_odds).log1p_().sub_(user_odds.log1p())


def repeat_signals(histories: Histories, candidates: Array, n_items: int) -> Array:
    """[B, P, N_REPEAT]: how often the history has each candidate, in all, lately and per step."""
    source, recent = histories.source, histories.newest(REPEAT_REACH)
    arrays = source.items, source.liked, source.steps, recent.starts, recent.ends
    return _repeats(*arrays, candidates, n_items)


@njit(cache=True, nogil=True)
def _repeats(
    items: Array,
    liked: Array,
    steps: Array,
    starts: Array,
    ends: Array,
    candidates: Array,
    n_items: int,
) -> Array:
    out = np.zeros((*candidates.shape, N_REPEAT), np.float32)
    slots = np.full(n_items, -1, np.int32)
    for row in range(len(starts)):
        for slot, item in enumerate(candidates[row]):
            slots[item] = slot
        last = steps[ends[row] - 1]
        for event in range(starts[row], ends[row]):
            slot, age = slots[items[event]], last - steps[event]
            if slot >= 0 and liked[event]:
                out[row, slot, 0] += 1
                out[row, slot, 1] += 0.8**age
                out[row, slot, 2] = 1 / (1 + age)
                out[row, slot, 3] += 1 / (1 + last - steps[starts[row]])
        for item in candidates[row]:
            slots[item] = -1
    return out
