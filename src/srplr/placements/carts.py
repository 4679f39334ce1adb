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
TREND_HALF_LIFE, TREND_POWER, POPULARITY_POWER = 0.017, 0.35, 0.1
MODEL_WEIGHT = 0.25  # of the model's log-chance over the item's share, where there is a history
ALIKE_WEIGHT, LEAST_CHANCE = 0.02, 0.001
PRIOR = 1.0  # the weight of unseen baskets: an item that was sold twice says little
MOST_BASKETS, FEWEST_BASKETS = 4000, 50  # read for a cart, and for each of its items: the newest


class Carts:
    def __init__(self, events: Events, dated: bool) -> None:
        self._events, self._dated = events, dated

    def completing(self, cart: Sequence[int], alike: Array) -> Array:
        """[items]: about the log of each item's chance to join the cart now.

        `alike` [items] is closeness to the cart. It decides where baskets say nothing.
        """
        chances, stored = ALIKE_WEIGHT * alike + LEAST_CHANCE, self._events.n_items
        for item in cart:
            chances[:stored] += self.goes_with(item, len(cart)) / len(cart)
        chances[:stored] *= self._trend
        return np.log(chances)

    def log_shares(self, n_items: int) -> Array:
        """[items]: the log of each item's share of the baskets' weight."""
        weights = np.pad(self._weights, (0, n_items - len(self._weights))) + PRIOR
        return np.log(weights / weights.sum(), dtype=np.float32)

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
    def _weights(self) -> Array:
        return self._basket_weights(self._freshness)

    @cached_property
    def _trend(self) -> Array:
        """[stored items]: a factor for selling more than in the baskets that were counted."""
        usual = self._weights + PRIOR
        lately = self._basket_weights(self._freshness ** (HALF_LIFE / TREND_HALF_LIFE))
        rise = (lately + PRIOR) / (usual * lately.sum() / usual.sum() + PRIOR)
        return rise**TREND_POWER / usual**POPULARITY_POWER

    def _basket_weights(self, freshness: Array) -> Array:
        """[stored items]: the weight of the baskets that have each item."""
        events, (basket, starts) = self._events, self._baskets
        weights = freshness * events.liked / np.sqrt(np.diff(starts))[basket]
        return np.bincount(events.items, weights, events.n_items)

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
