"""Histories and a steering to lists of item codes."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from srplr.data.events import Array, Histories
from srplr.pausing import pause
from srplr.pipeline.pipeline import POOL, Scoring, widened_bias
from srplr.pipeline.threads import for_each
from srplr.pipeline.top import NO_ITEM, Lists, best_of, tiles
from srplr.placements import operators
from srplr.placements.context import Context
from srplr.placements.selection import Queue, Refill, Selection
from srplr.placements.steering import Branch, Steering

DISLIKE_DEPTH = 200  # dislikes lower candidates after they are drawn, so more are drawn
FEW_BRANCHES = 4  # with more, they share the depth of so many


@dataclass(frozen=True, eq=False)
class Ranked:
    lists: Lists
    origins: Array  # [B, k]: the branch of the query that gave each item


def rank(
    context: Context, histories: Histories, steering: Steering, excluded: list[Array] | None = None
) -> Ranked:
    """The request's list for each history. `excluded` has further items to leave out of each."""
    histories = steering.without_unwanted(histories)
    width = len(context.catalogue) + len(histories.unknown_ids)
    k = min(steering.request.length, width)
    ranked = Ranked(Lists.empty(len(histories), k), np.zeros((len(histories), k), np.int8))

    def rank_tile(rows: slice) -> None:
        tile = _Tile(context, histories[rows], steering, excluded and excluded[rows])
        tile.fill(ranked.lists[rows], ranked.origins[rows])

    for_each(rank_tile, list(tiles(len(histories), width)))
    return ranked


class _Tile:
    """The signals read these histories once, however many pools are drawn for them."""

    def __init__(
        self,
        context: Context,
        histories: Histories,
        steering: Steering,
        excluded: list[Array] | None,
    ) -> None:
        self._context, self._steering, self._excluded = context, steering, excluded
        self._request = request = steering.request
        self._scoring: Scoring = context.pipeline.scoring(histories)
        self._histories = self._scoring.histories
        masked = context.mask_seen if request.seen is None else request.seen == "mask"
        self._masked = request.seen != "only" and (masked or request.max_seen == 0)

    def fill(self, lists: Lists, origins: Array) -> None:
        request, branches, k = self._request, self._steering.branches, lists.items.shape[1]
        caps_seen = request.max_seen is not None and not self._masked
        has_rules = request.max_per_category or request.variety or request.new_items or caps_seen
        depth = max(k, len(request.candidates or ()))
        if len(branches) == 1 and not (has_rules or self._excluded):
            depth += DISLIKE_DEPTH * (branches[0].repelled is not None)
            bias = self._biased(branches[0], None)
            lists[:] = self.pool(branches[0], bias, min(depth, self._width))[:, :k]
            return
        depth = max(depth // len(branches), POOL * FEW_BRANCHES // max(len(branches), FEW_BRANCHES))
        depth = max(depth, len(request.candidates or ()))
        usual = [(b, self._biased(b, None)) for b in branches]
        fresh = [
            (b, self._biased(b, ~self._context.is_new())) for b in branches if request.new_items
        ]
        pools = [self.pool(branch, bias, depth) for branch, bias in usual + fresh]
        for row in range(len(self._histories)):
            queues = [
                Queue(pool[row], origin % len(branches), self._refiller(row, *asked))
                for origin, (pool, asked) in enumerate(zip(pools, usual + fresh, strict=True))
            ]
            excluded = self._excluded[row] if self._excluded else ()
            selection = Selection(
                self._context, request, self._seen(row) if caps_seen else (), excluded
            )
            selection.take(queues[len(branches) :], min(request.new_items, k))
            selection.take(queues[: len(branches)], k)
            selection.write(lists[row], origins[row])

    def pool(self, branch: Branch, bias: Array | None, depth: int) -> Lists:
        """At least `depth` candidates for each history where there are so many, best first."""
        pause()
        scoring, weight = self._scoring, self._steering.model_weight
        offered = bias if bias is None or weight in (0, 1) else bias / np.float32(weight)
        if weight and self._request.seen != "only":
            candidates = scoring.pool(depth, self._masked, offered).items
        else:
            scores = scoring.prior if weight else np.zeros(scoring.histories.source.n_items)
            if self._request.seen == "only":
                rows, events = self._histories.events()
                own = np.full((len(self._histories), scores.shape[-1]), -np.inf, np.float32)
                own[rows, self._histories.source.items[events]] = 0
                scores = scores + own
            pool = scoring.empty_pool(self._masked, offered)
            pool.offer(scores, max(depth, 3 * POOL if weight else depth))
            candidates = pool.items
        candidates = candidates[
            :, (candidates != NO_ITEM).any(0) | (np.arange(candidates.shape[1]) < depth)
        ]
        baseline, empty = self._steering.baseline, self._histories.lengths == 0
        asks_model = weight and not (baseline is not None and empty.all())
        chances = scoring.scores(candidates) if asks_model else np.zeros(candidates.shape)
        if baseline is not None:
            chances[empty] = baseline.take(candidates[empty], mode="clip")
        if weight == 1 and branch.repelled is None:
            return best_of(candidates, chances, candidates.shape[1], bias)
        scores = weight * chances + (0 if bias is None else bias[candidates])
        if branch.repelled is not None:
            scores -= self._steering.push(branch, candidates, self._closeness_to_likes)
        ranked = best_of(candidates, scores, candidates.shape[1])
        return replace(ranked, log_chances=np.full(candidates.shape, -np.inf))

    @cached_property
    def _closeness_to_likes(self) -> Array:
        return self._steering.closeness_to_likes(self._histories)

    def _biased(self, branch: Branch, barred: Array | None) -> Array | None:
        """A request's own unknown items pass, unless it lists only what meets some test."""
        named, unknown_ids = set(self._steering.ignored), self._histories.unknown_ids
        if branch.bias is None and barred is None and named.isdisjoint(unknown_ids):
            return None
        if barred is None and branch.bias is not None and len(branch.bias) == self._width:
            return branch.bias
        bias = np.zeros(self._width, np.float32)
        known, unknown = bias[: len(self._context.catalogue)], bias[len(self._context.catalogue) :]
        known[:] = 0 if branch.bias is None else widened_bias(branch.bias, len(known))
        if barred is not None:
            operators.require(known, ~barred)
        closed = self._steering.restricted or barred is not None or self._steering.source != "next"
        unknown[[closed or name in named for name in unknown_ids]] = -np.inf
        return bias

    def _refiller(self, row: int, branch: Branch, bias: Array | None) -> Refill:
        def refill(barred: Array, depth: int) -> Lists:
            narrower = np.zeros(self._width, np.float32) if bias is None else bias.copy()
            narrower[barred] = -np.inf
            return self._alone(row).pool(branch, narrower, min(depth, self._width))[0]

        return refill

    def _alone(self, row: int) -> _Tile:
        if len(self._histories) == 1:
            return self
        return _Tile(self._context, self._histories[row : row + 1], self._steering, None)

    def _seen(self, row: int) -> Array:
        return self._histories.source.items[self._histories.starts[row] : self._histories.ends[row]]

    @property
    def _width(self) -> int:
        return self._histories.source.n_items
