"""What goes with a cart, counted when asked from baskets, or else from sessions."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from srplr.data.events import SECOND, Array, Events
from srplr.jit import kernel
from srplr.pausing import pause

SESSION_GAP = 30 * 60 * SECOND  # a longer silence ends a session
REACH = 100  # events read on each side, within a basket or session
LINES_REACH, LINES_SCALE, LINES_WEIGHT = 20, 2.0, 0.5  # people add related items one after another
HALF_LIFE = 0.25  # as a share of the log's span
# The model knows what is popular now, so an item's share of past baskets is mostly divided out.
MODEL_WEIGHT, POPULARITY_POWER = 0.2, 0.3
ALIKE_WEIGHT, LEAST_CHANCE = 0.02, 0.001
PRIOR = 1.0  # the weight of unseen baskets: an item that was sold twice says little
MOST_BASKETS, FEWEST_BASKETS = 4000, 50  # read for a cart, and for each of its items: the newest


class Carts:
    def __init__(self, events: Events, dated: bool) -> None:
        self._events, self._dated = events, dated

    def completing(self, cart: Sequence[int], alike: Array) -> Array:
        """[items]: what to add to `MODEL_WEIGHT` times the model's log-chance.

        `alike` [items] is closeness to the cart. It decides where baskets say nothing.
        """
        chances, weights = ALIKE_WEIGHT * alike + LEAST_CHANCE, np.full(len(alike), PRIOR)
        for item in cart:
            chances[: self._events.n_items] += self.goes_with(item, len(cart)) / len(cart)
        weights[: self._events.n_items] = self.weights
        return np.log(chances) - POPULARITY_POWER * np.log(weights / weights.sum())

    def goes_with(self, item: int, among: int = 1) -> Array:
        """[stored items]: about the chance of each item in a basket that has this one.

        New and small baskets weigh more. Items that were taken close to it add to that, which is
        all the evidence in a log of single purchases. `among` items share the work of a cart.
        """
        events, (offsets, grouped) = self._events, self._events.by_item
        anchors = grouped[slice(*offsets[item : item + 2]) if item < events.n_items else slice(0)]
        most = max(MOST_BASKETS // among, FEWEST_BASKETS)
        if len(anchors) > most:
            anchors = np.sort(anchors[self._freshness[anchors].argpartition(-most)[-most:]])
        pause()
        return _chances(
            anchors,
            events.items,
            events.liked,
            events.owners,
            *self._baskets,
            self._freshness,
            events.n_items,
        )

    @cached_property
    def weights(self) -> Array:
        """[stored items]: the weight of the baskets that have each item."""
        events, (basket, starts) = self._events, self._baskets
        weights = self._freshness * events.liked / np.sqrt(np.diff(starts))[basket]
        return np.bincount(events.items, weights, events.n_items) + PRIOR

    @cached_property
    def _baskets(self) -> tuple[Array, Array]:
        """Each event's basket or session, and where each starts. Undated, a history is one."""
        events = self._events
        if events.baskets:
            return events.steps, events.step_offsets
        first = np.ones(len(events), bool)
        first[1:] = np.diff(events.owners) != 0
        if self._dated:
            first[1:] |= np.diff(events.times) > SESSION_GAP
        return np.cumsum(first, dtype=np.int32) - 1, np.append(np.flatnonzero(first), len(first))

    @cached_property
    def _freshness(self) -> Array:
        times = self._events.times
        if not (self._dated and len(times)):
            return np.ones(len(times), np.float32)
        ages = (times.max() - times).astype(np.float32)
        return np.exp2(-ages / np.float32(max(HALF_LIFE * ages.max(), 1)))


@kernel
def _chances(
    anchors: Array,
    items: Array,
    liked: Array,
    owners: Array,
    basket: Array,
    starts: Array,
    freshness: Array,
    n_items: int,
) -> Array:
    sizes = starts[basket[anchors] + 1] - starts[basket[anchors]]
    in_basket, in_lines = freshness[anchors] / np.sqrt(sizes), freshness[anchors]
    in_basket = in_basket / (in_basket.sum() + PRIOR)
    in_lines = in_lines * LINES_WEIGHT / (in_lines.sum() + 5 * PRIOR)
    chances = np.zeros(n_items, np.float32)
    for index, anchor in enumerate(anchors):
        own = basket[anchor]
        first = max(min(max(starts[own], anchor - REACH), anchor - LINES_REACH), 0)
        end = min(
            max(min(starts[own + 1], anchor + REACH + 1), anchor + LINES_REACH + 1), len(items)
        )
        for event in range(first, end):
            if owners[event] != owners[anchor] or not liked[event]:
                continue
            distance, weight = abs(event - anchor), 0.0
            if 0 < distance <= LINES_REACH:
                weight = in_lines[index] / (1 + (distance - 1) / LINES_SCALE)
            if basket[event] == own:
                chances[items[event]] += in_basket[index] + weight
            elif sizes[index] <= LINES_REACH // 4:  # so small a basket says little by itself
                chances[items[event]] += weight / 4
    return chances
