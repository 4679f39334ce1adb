"""The one path from a model's scores to ranked lists, for evaluation and serving alike."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from srplr.data.events import Array, Histories
from srplr.nn.base import Model, Scores
from srplr.pipeline.threads import for_each

NO_ITEM = -1
TILE_CELLS, FEWEST_ROWS, MOST_ROWS = 2_000_000, 16, 512
GROUPED_CELLS = 50_000  # with fewer scores, one plain `topk` is faster


@dataclass(frozen=True, eq=False)
class Lists:
    """[B, k] arrays, best first. A short list ends in NO_ITEM with a score of minus infinity."""

    items: Array
    scores: Array
    log_chances: Array  # the model's own scores, before any steering

    @classmethod
    def empty(cls, rows: int, k: int) -> "Lists":
        return cls(
            np.full((rows, k), NO_ITEM), np.full((rows, k), -np.inf), np.full((rows, k), -np.inf)
        )

    def __getitem__(self, index: Any) -> "Lists":
        return Lists(self.items[index], self.scores[index], self.log_chances[index])

    def __setitem__(self, index: Any, part: "Lists") -> None:
        self.items[index], self.scores[index] = part.items, part.scores
        self.log_chances[index] = part.log_chances


def tiles(count: int, n_items: int) -> Iterator[slice]:
    """Rows in groups whose scores for all items fit in the processor's cache."""
    size = min(max(TILE_CELLS // n_items, FEWEST_ROWS), MOST_ROWS)
    return (slice(start, start + size) for start in range(0, count, size))


def shortlist(
    scores: Scores, histories: Histories, size: int, mask_seen: bool, bias: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """The best candidates [B, size] by coarse score, and which of them are allowed.

    Items that a history dislikes are always barred; with `mask_seen`, all its items are.
    """
    rows, events = histories.events()
    if not mask_seen:
        disliked = ~histories.source.liked[events]
        rows, events = rows[disliked], events[disliked]
    coarse = scores.coarse if bias is None else scores.coarse + bias.to(scores.coarse)
    cells = coarse.view(-1)
    barred = torch.from_numpy(rows * coarse.shape[1] + histories.source.items[events])
    barred = barred.to(coarse.device)
    kept = cells[barred]
    cells.index_fill_(0, barred, -torch.inf)
    best, candidates = top_k(coarse, min(size, coarse.shape[1]))
    cells.index_copy_(0, barred, kept)  # cheaper than working on a copy
    return candidates, best > -torch.inf


def top_k(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """`topk` of [B, N], unsorted. The k best lie in the k groups with the greatest maxima."""
    count, total = scores.shape
    size = math.isqrt(total // k)
    if size < 4 or scores.numel() < GROUPED_CELLS or not scores.is_cpu:
        return scores.topk(k, sorted=False)
    groups = total // size  # group g holds the items g, g + groups, g + 2 groups, ...
    maxima = scores[:, : size * groups].unflatten(1, (size, groups)).amax(1)
    places = torch.arange(total, device=scores.device)
    members = _greatest(maxima, k)[..., None] + places[: size * groups : groups]
    items = torch.cat([members.flatten(1), places[size * groups :].expand(count, -1)], dim=1)
    best = items.gather(1, _greatest(scores.gather(1, items), k))
    return scores.gather(1, best), best


def _greatest(scores: Tensor, k: int) -> Tensor:
    """`topk`'s indices, by NumPy's vectorised selection, which is three times as fast."""
    return torch.from_numpy(np.argpartition(scores.detach().numpy(), -k, axis=1)[:, -k:])


def scorers(
    model: Model, histories: Histories, fallback: Model | None
) -> list[tuple[Model, Array]]:
    """Tiles of rows, each with the model that scores it. `fallback` takes the empty histories."""
    empty = histories.lengths == 0
    groups = (model, np.flatnonzero(~empty)), (fallback or model, np.flatnonzero(empty))
    return [(by, rows[tile]) for by, rows in groups for tile in tiles(len(rows), model.n_items)]


def top_lists(
    model: Model,
    histories: Histories,
    k: int,
    mask_seen: Sequence[bool],
    bias: Tensor | None = None,
    fallback: Model | None = None,
) -> list[Lists]:
    """The top k for each history, once for each value of `mask_seen`.

    `bias` [items] is added to every score before the cut; minus infinity bars an item.
    """
    results = [Lists.empty(len(histories), min(k, model.n_items)) for _ in mask_seen]

    @torch.inference_mode()
    def rank(tile: tuple[Model, Array]) -> None:
        scorer, rows = tile
        part = histories[rows]
        scores = scorer.score(part)
        for result, mask in zip(results, mask_seen, strict=True):
            candidates, allowed = shortlist(scores, part, max(k, model.pool), mask, bias)
            items = np.where(allowed.cpu().numpy(), candidates.cpu().numpy(), NO_ITEM)
            own = np.where(items == NO_ITEM, -np.inf, scores.final(candidates).cpu().numpy())
            final = own if bias is None else own + bias.numpy()[items]
            best = np.argsort(-final, axis=1, kind="stable")[:, :k]
            result[rows] = Lists(items, final, own)[np.arange(len(rows))[:, None], best]

    for_each(rank, scorers(model, histories, fallback))
    return results
