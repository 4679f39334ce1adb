"""The candidates of a batch of requests, which signals fill in turn."""

from functools import cached_property

import numpy as np

from srplr.data.events import Array
from srplr.jit import kernel
from srplr.signals.heap import top_places

NO_ITEM, NEVER = -1, -1e30  # the latter is the log of a count of nothing
FEW_ITEMS = 15_000  # are quicker to look up than to find among many
_NO_BIAS, _ALL_ALLOWED = np.zeros(0, np.float32), np.zeros((1, 0), bool)


class Pool:
    """`allowed` [B, items] says what may still be offered; `bias` [items] is added to offers."""

    def __init__(self, allowed: Array, bias: Array | None = None) -> None:
        self._allowed, self.bias = allowed, bias
        self._bias = _NO_BIAS if bias is None else bias
        self._offers: list[Array] = []

    def offer(self, scores: Array, count: int, floor: float = -np.inf) -> None:
        """Add each row's `count` best new candidates with scores [B or 1, items] over `floor`.

        Scores are on a log scale, as the bias is. Items beyond their width are not offered.
        """
        self.offer_in_order(self.best(scores, count, floor), count)

    def offer_in_order(self, items: Array, count: int) -> None:
        """Add the first `count` of each row's items [B or 1, M] that may be offered."""
        count = min(count, self._allowed.shape[1])
        self._offers.append(_take_first(np.atleast_2d(items), self._bias, self._allowed, count))

    def offer_leaders(self, scores: Array, leaders: Array, count: int, barred: int) -> bool:
        """`offer` without a pass over scores [items], whose greatest are at `leaders`, in order.

        It also tries the items with the greatest bias, and declines if any other could still win.
        A row may bar up to `barred` items.
        """
        needed = count + barred + sum(offer.shape[1] for offer in self._offers)
        if self.bias is None:
            ordered = leaders if needed <= len(leaders) else None
        elif len(leaders) and len(self.bias) > FEW_ITEMS:
            ordered = self._proven(scores, leaders, needed)
        else:
            ordered = None
        if ordered is not None:
            self.offer_in_order(ordered, count)
        return ordered is not None

    def _proven(self, scores: Array, leaders: Array, needed: int) -> Array | None:
        """Fagin's threshold: an item in neither list is no better than the last of both."""
        top, items, other_bias = scores[leaders[0]], leaders, self._greatest_bias
        if np.count_nonzero(self._bias[leaders] == other_bias) < needed:
            favoured, other_bias = self._favoured
            favoured = favoured[favoured < len(scores)]
            items = np.append(favoured, leaders[self._bias[leaders] <= other_bias])
        values = scores[items] - top + self._bias[items]
        best = greatest(values, needed, NEVER / 2)[0]
        worst = -np.inf if best[-1] == NO_ITEM else values[best[-1]]
        proven = worst >= scores[leaders[-1]] - top + other_bias
        return items[best[best != NO_ITEM]] if proven else None

    @cached_property
    def _greatest_bias(self) -> float:
        return float(self._bias.max())

    @cached_property
    def _favoured(self) -> tuple[Array, float]:
        """A few items, whose bias is over some value, and that value."""
        sample = np.sort(self._bias[:: len(self._bias) // 1000 + 1])
        least = sample[-1 - len(sample) * FEW_ITEMS // len(self._bias)]
        return np.flatnonzero(self._bias > least), least

    def best(self, scores: Array, count: int, floor: float = -np.inf) -> Array:
        """[B, count]: what `offer` would add."""
        count = min(count, self._allowed.shape[1])
        return _best(_as_rows(scores), self._bias, self._allowed, count, floor)

    @property
    def items(self) -> Array:
        """[B, P], with NO_ITEM where an offer fell short."""
        return np.concatenate(self._offers, axis=1)

    @property
    def ranks(self) -> Array:
        """[P]: each candidate's place in its own offer."""
        return np.concatenate([np.arange(offer.shape[1]) for offer in self._offers])


def greatest(scores: Array, count: int, floor: float = -np.inf) -> Array:
    """[B, count]: the places of each row's greatest scores over `floor`, and then NO_ITEM."""
    return _best(_as_rows(scores), _NO_BIAS, _ALL_ALLOWED, count, floor)


def _as_rows(scores: Array) -> Array:
    return np.ascontiguousarray(np.atleast_2d(scores), np.float32)


@kernel
def _take_first(items: Array, bias: Array, allowed: Array, count: int) -> Array:
    taken = np.full((len(allowed), count), NO_ITEM, np.int64)
    for row, is_open in enumerate(allowed):
        found = 0
        for item in items[row % len(items)]:
            if found == count:
                break
            if (
                0 <= item < len(is_open)
                and is_open[item]
                and not (len(bias) and bias[item] < -3e38)
            ):
                taken[row, found], is_open[item], found = item, False, found + 1
    return taken


@kernel
def _best(scores: Array, bias: Array, allowed: Array, count: int, floor: float) -> Array:
    """The `count` best are no worse than the count-th best of the maxima of some groups.

    Those maxima take one pass without branches, and leave few groups to look into. Among equal
    scores, lower codes come first. An empty `bias` or `allowed` holds nothing back.
    """
    taken = np.full((max(len(allowed), len(scores)), count), NO_ITEM, np.int64)
    size = min(scores.shape[1], allowed.shape[1] or scores.shape[1])
    groups = max(3 * count, 128, int(np.sqrt(size * count) / 3))
    maxima, never = np.empty(groups, np.float32), np.float32(-np.inf)
    no_bias, all_open = np.zeros(groups, np.float32), np.ones(groups, np.bool_)
    room, lowest = min(count * (size // groups + 2), size), np.float32(floor)
    found, values = np.empty(room, np.int64), np.empty(room, np.float32)
    for row in range(len(taken) if count else 0):
        own, is_open = scores[row % len(scores)], allowed[row % len(allowed)]
        maxima[:] = never
        for start in range(0, size, groups):
            end = min(start + groups, size)
            part, added = own[start:end], bias[start:end] if len(bias) else no_bias
            usable = is_open[start:end] if len(is_open) else all_open
            for group in range(end - start):
                value, before = part[group] + added[group], maxima[group]
                better = usable[group] & (part[group] > lowest) & (value > before)
                maxima[group] = value if better else before
        bar = max(maxima[top_places(maxima, count, False)[0]], np.float32(-3e38))
        chosen, total, ties = np.flatnonzero(maxima >= bar), 0, 0
        for start in range(0, size, groups):
            if ties == count:
                chosen, ties = np.flatnonzero(maxima > bar), count + 1
            for offset in chosen:
                item = start + offset
                if item < size and own[item] > lowest:
                    value = own[item] + bias[item] if len(bias) else own[item]
                    wanted = value > bar or (value == bar and ties < count)
                    if wanted and (not len(is_open) or is_open[item]):
                        found[total], values[total] = item, value
                        total, ties = total + 1, ties + (value == bar)
        for rank, place in enumerate(top_places(values[:total], count, True)):
            taken[row, rank] = found[place]
    return taken
