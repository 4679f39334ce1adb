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
    """One pass, keeping the best so far in a heap whose root is the worst of them."""
    taken = np.full((len(allowed), count), NO_ITEM, np.int64)
    values, items = np.empty(count, np.float32), np.empty(count, np.int64)
    for row in range(len(allowed)):
        own, is_open = scores[row % len(scores)], allowed[row]
        values[:], items[:], worst = -np.inf, NO_ITEM, np.float32(-np.inf)
        for item in range(min(len(own), len(is_open))):
            if own[item] <= floor:
                continue
            value = own[item] + bias[item]
            if value > worst and is_open[item]:
                place, child = 0, 1
                while child < count:
                    child += child + 1 < count and values[child + 1] < values[child]
                    if values[child] >= value:
                        break
                    values[place], items[place] = values[child], items[child]
                    place, child = child, 2 * child + 1
                values[place], items[place], worst = value, item, values[0] if place else value
        for place, source in enumerate(np.argsort(-values)):
            taken[row, place] = items[source]
            if items[source] != NO_ITEM:
                is_open[items[source]] = False
    return taken
