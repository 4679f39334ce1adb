"""Fitting the fusion's ranker on cases that its network and rules have not seen."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from srplr.data.splits import Cases
from srplr.models.fusion import N_INPUTS, Fusion, Ranker
from srplr.pipeline.top import shortlist, tiles

FEWEST_HITS = 50  # cases with a target among the candidates; with fewer, fixed weights serve
PASSES, BATCH, RATE, DECAY = 12, 128, 0.01, 0.3
MASS_WEIGHT = 0.05
SHORTENED = 8  # one case in this many keeps only its newest events, as a new visitor would have
MISSES_KEPT = 4  # one in this many cases without a hit, which teach only the level of the scores


@dataclass(frozen=True)
class Lessons:
    inputs: Tensor  # [cases, P, N_INPUTS]
    allowed: Tensor  # bool [cases, P]
    hits: Tensor  # float [cases, P]

    def __add__(self, other: "Lessons") -> "Lessons":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Lessons(*map(torch.cat, pairs))


@torch.no_grad()
def lessons_from(model: Fusion, cases: Cases, mask_seen: bool, known: Tensor) -> Lessons:
    """`known` marks the items that training has seen. The others are left out: each of them is in
    the catalogue only because it is some held-out target, and the ranker would learn just that.
    """
    bias, rng = known.float().log(), np.random.default_rng(0)
    # Made in advance: small parts kept between large tiles fragment the heap by gigabytes.
    shape, filled = (len(cases), min(model.pool, model.n_items)), 0
    wholes = torch.empty(*shape, N_INPUTS), torch.empty(shape, dtype=torch.bool), torch.empty(shape)
    numbers = np.arange(len(cases))
    lengths = np.where(numbers % SHORTENED == 1, 1 + numbers % 3, cases.histories.lengths)
    for rows in tiles(len(cases), model.n_items):
        histories = cases.histories[rows].newest(lengths[rows])
        scores = model.score(histories)
        candidates, allowed = shortlist(scores, histories, model.pool, mask_seen, bias)
        hits = torch.from_numpy(cases[rows].is_target(candidates.numpy())) & allowed
        keep = (
            hits.any(1) | torch.from_numpy(rng.integers(MISSES_KEPT, size=len(hits)) == 0)
        ) & allowed.any(1)
        start, filled = filled, filled + int(keep.sum())
        for whole, part in zip(wholes, (scores.inputs(candidates), allowed, hits), strict=True):
            whole[start:filled] = part[keep]
    return Lessons(*(whole[:filled] for whole in wholes))


def fit_ranker(ranker: Ranker, lessons: Lessons, seed: int, afresh: bool = True) -> bool:
    """Train in place, or go on gently from the present weights. False: too little to learn from."""
    if lessons.hits.any(1).sum() < FEWEST_HITS:
        return False
    if afresh:
        sample = lessons.inputs[:: len(lessons.inputs) // 2000 + 1].flatten(0, 1)
        ranker.centre.copy_(sample.mean(0))
        # An input that never varied has untrained weights; an infinite spread switches it off.
        ranker.spread.copy_(sample.std(0).clamp(min=0.05).where(sample.std(0) > 1e-6, torch.inf))
    rng = np.random.default_rng(seed)
    size = min(BATCH, len(lessons.hits) // 16 + 1)
    orders = [
        torch.from_numpy(rng.permutation(len(lessons.hits))) for _ in range(PASSES if afresh else 2)
    ]
    batches = [rows for order in orders for rows in order.split(size)]
    adam = torch.optim.AdamW(ranker.parameters(), weight_decay=DECAY, fused=True)
    for step, rows in enumerate(batches):
        adam.param_groups[0]["lr"] = (RATE if afresh else RATE / 10) * (1 - step / len(batches))
        scores = ranker(lessons.inputs[rows]).masked_fill(~lessons.allowed[rows], -1e4)
        adam.zero_grad()
        _loss(scores, lessons.hits[rows]).backward()
        torch.nn.utils.clip_grad_norm_(ranker.parameters(), 1.0)
        adam.step()
    return True


def _loss(scores: Tensor, hits: Tensor) -> Tensor:
    """A softmax for the order, and a Poisson term that makes exp(score) the chance of a hit."""
    count, log_mass = hits.sum(1), scores.logsumexp(1)
    order = (count * log_mass - (hits * scores).sum(1)) / count.clamp(min=1)
    level = log_mass.clamp(max=10).exp() - count * log_mass
    weight = torch.where(count > 0, 1.0, MISSES_KEPT) / count.mean().clamp(min=1)
    return (order + MASS_WEIGHT * weight * level).mean()
