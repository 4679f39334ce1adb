"""A model: its signals retrieve candidates and describe them, and a ranker scores them."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from srplr.data.catalogue import Catalogue
from srplr.data.events import NOT_LAUNCHED, Array, Events, Histories
from srplr.data.log import Log
from srplr.logic import Beta
from srplr.pipeline.ranker import NO_HISTORY, PRIOR, Ranker
from srplr.signals.base import Signal, per_item, picked, stacked, with_room
from srplr.signals.pool import NO_ITEM, Pool, greatest

POOL = 100  # candidates that the prior picks for a ranker
SPARE = 180  # more are drawn by the counted prior than are wanted, since an index adds to it
OWN_COLUMNS = (PRIOR, "best_prior", "history_length", NO_HISTORY)


class Pipeline:
    """Without a ranker, the sum of the signals' priors is the score."""

    def __init__(self, signals: Iterable[Signal], ranker: Ranker | None, log: Log) -> None:
        self.signals, self.ranker = {signal.name: signal for signal in signals}, ranker
        self.n_items, self._available = 0, np.zeros(1, bool)
        self.open_items(log)

    @property
    def column_names(self) -> tuple[str, ...]:
        """The ranker's inputs, such as `rules.far_last`."""
        named = (f"{s.name}.{column}" for s in self.signals.values() for column in s.columns)
        return *OWN_COLUMNS, *named

    @property
    def knows_new_items(self) -> bool:
        return any(signal.knows_new_items for signal in self.signals.values())

    def available(self, n_items: int) -> Array:
        """The items that anyone may be offered: with events, or listed and known by content."""
        return per_item(self._available, n_items)

    def open_items(self, log: Log) -> None:
        self._available = np.zeros(1, bool)
        launched = log.peers.concatenated(np.flatnonzero(log.events.launches < NOT_LAUNCHED))
        self._open(launched, len(log.catalogue))
        self._open_listed(log.catalogue)

    def observe(self, events: Events, is_new: Array) -> None:
        """Count new events. `events` holds the histories of at least their users."""
        self._open(events.items[is_new], events.n_items)
        for signal in self.signals.values():
            signal.observe(events, is_new)

    def read_items(self, catalogue: Catalogue, changed: Array) -> None:
        self._open_listed(catalogue)
        for signal in self.signals.values():
            signal.read_items(catalogue, changed)

    def scoring(self, histories: Histories) -> Scoring:
        return Scoring(self, histories)

    def score(self, histories: Histories, candidates: Array) -> Array:
        """[B, P]: the log of each candidate's chance to come next."""
        return self.scoring(histories).scores(candidates)

    def likeness(self, item: int) -> dict[str, Array]:
        """By each signal that can tell: the likeness to this one of the items that it has met."""
        found = {name: signal.likeness(item) for name, signal in self.signals.items()}
        return {name: values for name, values in found.items() if values is not None}

    def taste(self, histories: Histories) -> Beta | None:
        tastes = (signal.taste(histories) for signal in self.signals.values())
        return next((taste for taste in tastes if taste is not None), None)

    def _open(self, items: Array, n_items: int) -> None:
        self.n_items = max(self.n_items, n_items)
        self._available = with_room(self._available, self.n_items)
        self._available[items] = True

    def _open_listed(self, catalogue: Catalogue) -> None:
        self._open(np.flatnonzero(catalogue.listed & self.knows_new_items), len(catalogue))


class Scoring:
    """The signals' views of B histories. A score never depends on the other candidates."""

    def __init__(self, pipeline: Pipeline, histories: Histories) -> None:
        histories = histories.widened(pipeline.n_items)
        self._pipeline, self.histories = pipeline, histories
        self.views = [signal.view(histories) for signal in pipeline.signals.values()]
        self._indexed = [view for view in self.views if view.indexed]
        if kindred := next(filter(None, (view.kindred() for view in self.views)), None):
            for view in self.views:
                view.borrow(kindred)

    @cached_property
    def prior(self) -> Array:
        """[B, items], without the part of an indexed view."""
        prior = np.zeros((len(self.histories), self.histories.source.n_items), np.float32)
        for view in self.views:
            view.add_prior(prior)
        return prior

    def prior_at(self, items: Array) -> Array:
        """[B, P]: the whole prior."""
        return sum((view.prior_at(items) for view in self._indexed), picked(self.prior, items))

    def empty_pool(self, mask_seen: bool, bias: Array | None = None) -> Pool:
        """A history's dislikes are always barred; with `mask_seen`, all its items are.

        `bias` [items] is added to what is offered, and minus infinity bars an item.
        """
        histories, source = self.histories, self.histories.source
        allowed = np.empty((len(histories), source.n_items), bool)
        allowed[:] = self._pipeline.available(source.n_items)
        rows, events = histories.events()
        allowed[rows, source.items[events]] = not mask_seen
        if not mask_seen:
            disliked = ~source.liked[events]
            allowed[rows[disliked], source.items[events[disliked]]] = False
        return Pool(allowed, None if bias is None else widened_bias(bias, source.n_items))

    def pool(self, k: int, mask_seen: bool, bias: Array | None = None) -> Pool:
        """The candidates for a list of k."""
        pool = self.empty_pool(mask_seen, bias)
        self._offer_by_prior(pool, max(k, POOL) if self._pipeline.ranker else k)
        for view in self.views if self._pipeline.ranker else ():
            view.propose(pool)
        return pool

    def inputs(self, candidates: Array) -> Array:
        """[B, P, columns]."""
        best, lengths = self._best_prior, self.histories.lengths[:, None]
        # Strong evidence can lift the sum far above a log-probability, so it is shifted.
        prior = self.prior_at(candidates) - np.logaddexp(0, best + 1)
        own = stacked(
            candidates, prior, np.arcsinh(best), np.log(np.maximum(lengths, 1)), lengths == 0
        )
        blocks = [own, *(view.describe(candidates) for view in self.views)]
        return np.concatenate(blocks, axis=-1, dtype=np.float32)

    def penalty(self, candidates: Array) -> Array | float:
        return sum(view.penalty(candidates) for view in self.views)

    def scores(self, candidates: Array) -> Array:
        """[B, P]: the log of each candidate's chance to come next."""
        if (ranker := self._pipeline.ranker) is None:
            return self.prior_at(candidates).astype(float)
        chances = ranker(self.inputs(candidates), self._pipeline.column_names)
        return chances.astype(float) - self.penalty(candidates)

    @cached_property
    def _best_prior(self) -> Array:
        """[B, 1]."""
        if not self._indexed:
            return self.prior.max(1, keepdims=True)
        items = np.hstack(
            [self._counted_leaders[:, :20], *(v.shortlist(1, None) for v in self._indexed)]
        )
        return np.where(items == NO_ITEM, -np.inf, self.prior_at(items)).max(1, keepdims=True)

    @cached_property
    def _counted_leaders(self) -> Array:
        return greatest(self.prior, POOL + SPARE)

    def _offer_by_prior(self, pool: Pool, count: int) -> None:
        if not self._indexed:
            pool.offer(self.prior, count)
            return
        bias, depth, sets = pool.bias, count + SPARE, list[Array | None]([None])
        if bias is not None:  # an index cannot add it, but can search what it allows, and favours
            allowed, favoured = bias > -np.inf, bias > bias.max() - 0.5
            alike = np.count_nonzero(favoured) == np.count_nonzero(allowed)
            sets = [allowed] if alike else [allowed, favoured]
        found = (view.shortlist(count, among) for view in self._indexed for among in sets)
        usual = bias is None and count + self.histories.lengths.max() < POOL + SPARE / 2
        items = np.hstack(
            [self._counted_leaders if usual else pool.best(self.prior, depth), *found]
        )
        values = self.prior_at(items) + (0 if bias is None else bias[items])
        pool.offer_in_order(picked(items, np.argsort(-values, kind="stable")), count)


def widened_bias(bias: Array, n_items: int) -> Array:
    """Items beyond the end of `bias`, which no filter was asked about, are barred."""
    bias, lacking = np.asarray(bias, np.float32), n_items - len(bias)
    return np.pad(bias, (0, lacking), constant_values=-np.inf) if lacking > 0 else bias[:n_items]
