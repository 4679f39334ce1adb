"""The candidates of a batch of requests, which signals fill in turn."""

import numpy as np

from srplr.data.events import Array
from srplr.jit import kernel

NO_ITEM = -1


class Pool:
    """`allowed` [B, items] says what may still be offered; `bias` [items] is added to offers."""

    def __init__(self, allowed: Array, bias: Array) -> None:
        self._allowed, self._bias = allowed, bias
        self._offers: list[Array] = []

    def offer(self, scores: Array, count: int, floor: float = -np.inf) -> None:
        """Add each row's `count` best new candidates with scores [B or 1, items] over `floor`.

        Scores are on a log scale, as the bias is. Items beyond their width are not offered.
        """
        scores = np.ascontiguousarray(np.atleast_2d(scores), np.float32)
        count = min(count, self._allowed.shape[1])
        self._offers.append(_take_best(scores, self._bias, self._allowed, count, floor))

    @property
    def items(self) -> Array:
        """[B, P], with NO_ITEM where an offer fell short."""
        return np.concatenate(self._offers, axis=1)

    @property
    def ranks(self) -> Array:
        """[P]: each candidate's place in its own offer."""
        return np.concatenate([np.arange(offer.shape[1]) for offer in self._offers])


@kernel
def _take_best(scores: Array, bias: Array, allowed: Array, count: int, floor: float) -> Array:
    """The `count` best are no worse than the count-th best of the maxima of some groups.

    Those maxima take one pass without branches, and leave few items to sort.
    """
    taken = np.full((len(allowed), count), NO_ITEM, np.int64)
    size, groups = min(scores.shape[1], allowed.shape[1]), max(3 * count, 128)
    values, maxima = np.empty(size, np.float32), np.empty(groups, np.float32)
    found, never, lowest = np.empty(size, np.int64), np.float32(-np.inf), np.float32(floor)
    for row in range(len(allowed)):
        own, is_open = scores[row % len(scores)], allowed[row]
        for item in range(size):
            value = own[item] + bias[item]
            values[item] = value if is_open[item] & (own[item] > lowest) else never
        maxima[:] = never
        for start in range(0, size, groups):
            part = values[start : start + groups]
            for group in range(len(part)):
                maxima[group] = part[group] if part[group] > maxima[group] else maxima[group]
        bar = max(np.partition(maxima, groups - count)[groups - count], np.float32(-3e38))
        total = ties = 0
        for item in range(size):
            if values[item] >= bar and (values[item] > bar or ties < count):
                found[total], total, ties = item, total + 1, ties + (values[item] == bar)
        best = found[:total][np.argsort(-values[found[:total]], kind="mergesort")[:count]]
        taken[row, : len(best)] = best
        is_open[best] = False
    return taken
