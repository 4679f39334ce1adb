"""What a network makes of histories: over all items, or through an index of them."""

import math
from typing import TYPE_CHECKING

import numpy as np
import torch

from srplr.data.events import Array, Histories
from srplr.nn.index import ItemIndex
from srplr.signals.base import View, picked, stacked
from srplr.signals.pool import NO_ITEM

if TYPE_CHECKING:
    from srplr.signals.network import NetworkSignal

COMPARED = 10  # events
_FADES = np.float32(0.7) ** np.arange(1, COMPARED, dtype=np.float32)
SEEN_COST, BLANK_COST = 6.0, 3.0
HEAD = 600  # items found for every request; a sample stands for the rest in the softmax's total
SURPLUS = 6  # items found by their rough codes, for each that is wanted


class NetworkView(View):
    """An empty history has a log-chance of 0 for all items, which leaves it to popularity."""

    signal: NetworkSignal
    _best: Array  # [B, 1]: the greatest log-chance

    def __init__(self, signal: NetworkSignal, histories: Histories) -> None:
        super().__init__(signal, histories)
        readable = signal.readable(histories)
        self._rows = np.flatnonzero(readable.lengths)
        self._readable = readable if len(self._rows) == len(readable) else readable[self._rows]
        self._floor = -math.log(max(len(signal.trained) - len(signal.blank), 1)) - BLANK_COST
        self._best = np.zeros((len(histories), 1), np.float32)

    def log_chances(self, items: Array) -> Array:
        raise NotImplementedError

    def describe(self, candidates: Array) -> Array:
        trained, own = self.signal.trained, self.log_chances(candidates)
        own[self.histories.lengths == 0] = self._floor
        untrained = ~trained.take(candidates, mode="clip") | (candidates >= len(trained))
        exposure = getattr(self.signal.network, "exposure", None)
        lift = 0 if exposure is None else own - exposure.numpy().take(candidates, mode="clip")
        return stacked(candidates, own, self._best, untrained, lift, *self._likeness(candidates))

    def _floors(self, width: int) -> Array:
        floors = np.full((len(self.histories), width), self._floor, np.float32)
        floors[self.histories.lengths == 0] = 0
        return floors

    def _likeness(self, candidates: Array) -> tuple[Array, Array, Array]:
        """Cosines of the items' vectors: to the last event, to earlier ones, and the greatest."""
        network = self.signal.network
        items, real = self.histories.liked_by_age(COMPARED, network.n_items)
        cosines = network.cosines(np.where(real, items, NO_ITEM), candidates)  # [B, COMPARED, P]
        return cosines[:, 0], _FADES @ cosines[:, 1:], cosines.max(1)


class ExactView(NetworkView):
    def __init__(self, signal: NetworkSignal, histories: Histories) -> None:
        super().__init__(signal, histories)
        width, readable = histories.source.n_items, self._readable
        if not len(readable):
            self._log_chances = self._floors(width)
            return
        with torch.inference_mode():
            self._log_chances = known = signal.logits(readable).log_softmax(1).cpu().numpy()
        self._best[self._rows, 0] = known.max(1)
        known[:, signal.blank] = self._floor
        if known.shape != (len(histories), width):
            self._log_chances = self._floors(width)
            self._log_chances[self._rows, : known.shape[1]] = known

    def add_prior(self, prior: Array) -> None:
        prior += self._log_chances

    def log_chances(self, items: Array) -> Array:
        return picked(self._log_chances, items)


class IndexedView(NetworkView):
    """Logits are exact. Their total is estimated, and is the same for all of a history's items."""

    indexed = True

    def __init__(self, signal: NetworkSignal, histories: Histories, index: ItemIndex) -> None:
        super().__init__(signal, histories)
        self._index = index
        if not len(self._rows):
            return
        with torch.inference_mode():
            self._queries = signal.network.queries(self._readable).numpy()
        self._head, (sample, weights) = index.search(self._queries, HEAD), signal.sample
        head, rest = self._logits(self._head), self._logits(sample[None])
        rest[_among(sample[None], self._head)] = -np.inf
        top = np.maximum(head.max(1, keepdims=True), rest.max(1, keepdims=True))
        total = np.exp(head - top).sum(1) + np.exp(rest - top) @ weights
        self._log_totals = top + np.log(total)[:, None]
        self._best[self._rows] = top - self._log_totals

    def shortlist(self, count: int, among: Array | None) -> Array:
        if not len(self._rows):
            return np.zeros((len(self.histories), 0), np.int64)
        found = self._head
        if count * SURPLUS > (HEAD if among is None else among[found].sum(1).min() * 1.1):
            found = self._index.search(self._queries, 2 * count * SURPLUS, among)
        items = np.full((len(self.histories), found.shape[1]), NO_ITEM)
        items[self._rows] = found
        return items

    def log_chances(self, items: Array) -> Array:
        chances = self._floors(items.shape[1])
        if len(self._rows):
            known = self._logits(items[self._rows]) - self._log_totals
            chances[self._rows] = np.where(known > -np.inf, known, self._floor)
        return chances

    prior_at = log_chances

    def _logits(self, items: Array) -> Array:
        """[rows, M] for items [rows or 1, M]; minus infinity for one that the network lacks."""
        logits = self._index.products(self._queries, items)
        if self.signal.settings.get("unseen_negatives"):
            events, real = self._readable.by_age(self._readable.lengths.max())
            seen = np.where(real, self._readable.column_at("items", events), NO_ITEM)
            logits[_among(items, seen)] -= SEEN_COST
        return np.where(self.signal.known.take(items, mode="clip") & (items >= 0), logits, -np.inf)


def _among(items: Array, others: Array) -> Array:
    """[B, M]: whether each of items [B or 1, M] is in its row of others [B, K]."""
    rows = np.arange(len(others))[:, None] << 32
    keys, wanted = np.sort(rows + others, axis=None), rows + items
    return keys.take(keys.searchsorted(wanted), mode="clip") == wanted
