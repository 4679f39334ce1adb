"""From a model's scores to ranked lists, for many histories at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from srplr.data.events import Array, Histories
from srplr.pipeline.pipeline import Pipeline, widened_bias
from srplr.pipeline.threads import for_each
from srplr.signals.pool import NO_ITEM

TILE_CELLS, FEWEST_ROWS, MOST_ROWS = 2_000_000, 16, 128


@dataclass(frozen=True, eq=False)
class Lists:
    """[B, k] arrays, best first. A short list ends in NO_ITEM with a score of minus infinity."""

    items: Array
    scores: Array
    log_chances: Array  # the model's own scores, before any steering

    @classmethod
    def empty(cls, rows: int, k: int) -> Lists:
        return cls(
            np.full((rows, k), NO_ITEM), np.full((rows, k), -np.inf), np.full((rows, k), -np.inf)
        )

    def __getitem__(self, index: Any) -> Lists:
        return Lists(self.items[index], self.scores[index], self.log_chances[index])

    def __setitem__(self, index: Any, part: Lists) -> None:
        self.items[index], self.scores[index] = part.items, part.scores
        self.log_chances[index] = part.log_chances


def tiles(count: int, n_items: int) -> Iterator[slice]:
    """Rows in groups whose scores for all items fit in the processor's cache."""
    size = min(max(TILE_CELLS // n_items, FEWEST_ROWS), MOST_ROWS)
    return (slice(start, start + size) for start in range(0, count, size))


def best_of(candidates: Array, log_chances: Array, k: int, bias: Array | None = None) -> Lists:
    """The top k of scored candidates [B, P]."""
    own = np.where(candidates == NO_ITEM, -np.inf, log_chances)
    final = own if bias is None else own + bias[candidates]
    best = np.argsort(-final, axis=1, kind="stable")[:, :k]
    return Lists(candidates, final, own)[np.arange(len(own))[:, None], best]


def top_lists(
    pipeline: Pipeline,
    histories: Histories,
    k: int,
    mask_seen: Sequence[bool],
    bias: Array | None = None,
) -> list[Lists]:
    """The top k for each history, once for each value of `mask_seen`.

    `bias` [items] is added to every score before the cut; minus infinity bars an item. To let the
    histories' `unknown_ids` through as well, it must have a value for each of them.
    """
    n_items = max(pipeline.n_items, histories.source.n_items)
    k, bias = min(k, n_items), None if bias is None else widened_bias(bias, n_items)
    results = [Lists.empty(len(histories), k) for _ in mask_seen]

    def rank(rows: slice) -> None:
        scoring = pipeline.scoring(histories[rows])
        for result, mask in zip(results, mask_seen, strict=True):
            candidates = scoring.pool(k, mask, bias).items
            result[rows] = best_of(candidates, scoring.scores(candidates), k, bias)

    for_each(rank, list(tiles(len(histories), n_items)))
    return results
