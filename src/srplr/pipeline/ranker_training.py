"""Training the ranker on cases that its signals had not seen."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from srplr.data.events import Array, offsets_of, spans
from srplr.data.peers import ALONE, Peers
from srplr.data.splits import Cases
from srplr.nn import cluster
from srplr.nn.base import has_bfloat16
from srplr.nn.optimiser import adam_step, fresh_moments
from srplr.pipeline.pipeline import POOL, Pipeline
from srplr.pipeline.ranker import PRIOR, Ranker, RankerNetwork
from srplr.pipeline.top import tiles
from srplr.signals.pool import NO_ITEM

FEWEST_HITS = 50  # cases with a target among the candidates; with fewer, the prior serves
NARROW, WIDE, MANY_USERS = (48, 16), (96, 32), 7000  # hidden layers, by the users to learn from
PASSES, BATCH, RATE, DECAY = 12, 96, 0.004, 1.5
FINE_PASSES, FINE_RATE = 6, 0.003  # on target events, after all events
PRIOR_SPREAD, FIRST_LEVEL = 1.0, -6.0  # of the scores, before training
LEVEL_WEIGHT, NOVEL_WEIGHT = 0.05, 1.0
MISSES_KEPT = 4  # one in this many cases without a hit, which teach only the level of the scores
SURELY_KEPT = 6  # of each offer's candidates; the r-th is kept with chance SURELY_KEPT / r
MARGIN = 0.1  # in spreads, beyond the values met in training, to which an input is clipped


@dataclass
class RankingExamples:
    """Cases' candidates in blocks of rows: every hit, and a sample of the others."""

    inputs: list[Array] = field(default_factory=list)  # float16 [rows, columns]
    # [rows, 4]: whether it is a hit; is new to the user; −ln of a miss's chance to be kept; and
    # whether its case is an ordinary list, which alone can teach the level of the scores.
    labels: list[Array] = field(default_factory=list)
    sizes: list[Array] = field(default_factory=list)  # rows of each case
    users: list[Array] = field(default_factory=list)  # of each case
    hits: int = 0  # cases with one
    peers: Peers = ALONE

    def add(
        self, pipeline: Pipeline, cases: Cases, mask_seen: bool, among: Array | None = None
    ) -> None:
        """Each process describes its share of the cases, and all keep the whole.

        With `among` [items], they teach only the order of those items.
        """
        own, mine = RankingExamples(), cases[self.peers.rank :: self.peers.count]
        rng = np.random.default_rng([len(self.sizes), self.peers.rank])
        own._describe(pipeline, mine, mask_seen, among, rng)
        for part in self.peers.in_turn(own):
            for name in ("inputs", "labels", "sizes", "users", "hits"):
                setattr(self, name, getattr(self, name) + getattr(part, name))

    def _describe(
        self,
        pipeline: Pipeline,
        cases: Cases,
        mask_seen: bool,
        among: Array | None,
        rng: np.random.Generator,
    ) -> None:
        bias = None if among is None else np.where(among, 0, -np.inf)
        for rows in tiles(len(cases), pipeline.n_items):
            part = cases[rows]
            scoring = pipeline.scoring(part.histories)
            pool = scoring.pool(POOL, mask_seen, bias)
            items, chances = pool.items, np.minimum(SURELY_KEPT / (pool.ranks + 1), 1)
            hits = part.is_target(items)
            kept = (hits | (rng.random(items.shape) < chances)) & (items != NO_ITEM)
            kept &= (hits.any(1) | (rng.integers(MISSES_KEPT, size=len(hits)) == 0))[:, None]
            own_rows, events = part.histories.events()
            own = Cases(
                part.histories, part.histories.source.items[events], _offsets(own_rows, part)
            )
            novel = ~own.is_target(items) if len(events) else np.ones_like(hits)
            labels = np.stack(np.broadcast_arrays(hits, novel, -np.log(chances), bias is None), -1)
            self.inputs.append(scoring.inputs(np.where(kept, items, NO_ITEM))[kept].astype("f2"))
            self.labels.append(labels[kept].astype(np.float32))
            self.sizes.append(kept.sum(1)[kept.any(1)])
            self.users.append(part.histories.users[kept.any(1)])
            self.hits += int(hits.any(1).sum())


def _offsets(rows: Array, cases: Cases) -> Array:
    return offsets_of(np.bincount(rows, minlength=len(cases)))


def fit_ranker(
    names: tuple[str, ...],
    examples: RankingExamples,
    targets: RankingExamples,
    seed: int,
    users: Array | None = None,
) -> Ranker:
    """Train on `examples`, and then go on with the `targets` alone, if there are enough.

    `users` marks those whose cases to use; by default, all.
    """
    if examples.hits < FEWEST_HITS:
        return Ranker()
    step = sum(map(len, examples.inputs)) // 200_000 + 1
    sample = np.concatenate([block[::step] for block in examples.inputs], dtype=np.float32)
    used = np.flatnonzero(np.ptp(sample, axis=0) > 1e-3)
    sample = sample[:, used]
    spread = np.maximum(sample.std(0), np.ptp(sample, axis=0) / 20)
    bounds = sample.min(0) - MARGIN * spread, sample.max(0) + MARGIN * spread
    scales = np.stack([*bounds, sample.mean(0), spread])
    with cluster.seeded(seed):
        # The prior is a good start, but on baskets its sums are far too sure of themselves.
        direct = np.minimum(spread, PRIOR_SPREAD) * (used == names.index(PRIOR))
        many = len(np.unique(np.concatenate(examples.users))) > MANY_USERS
        network = RankerNetwork(direct, FIRST_LEVEL, WIDE if many else NARROW)
    rng = np.random.default_rng(seed)
    for data, passes, rate in ((examples, PASSES, RATE), (targets, FINE_PASSES, FINE_RATE)):
        if data.hits >= FEWEST_HITS:
            table = _Table(data, used, scales, users)
            _train(network, table, passes, rate, rng)
    return network.frozen([names[column] for column in used], scales)


class _Table:
    """Examples standardised, in one block."""

    def __init__(
        self, examples: RankingExamples, used: Array, scales: Array, users: Array | None
    ) -> None:
        low, high, centre, spread = torch.from_numpy(scales)
        self.offsets = offsets_of(np.concatenate(examples.sizes))
        owners = np.concatenate(examples.users)
        self.cases = np.arange(len(owners)) if users is None else np.flatnonzero(users[owners])
        self.labels = torch.from_numpy(np.concatenate(examples.labels))
        self.narrow = has_bfloat16(cluster.CPU)
        kind = torch.bfloat16 if self.narrow else torch.float16
        self.inputs, start = torch.empty(len(self.labels), len(used), dtype=kind), 0
        for block in examples.inputs:
            rows = torch.from_numpy(block.take(used, axis=1)).float().clamp_(low, high)
            self.inputs[start : start + len(block)] = rows.sub_(centre).div_(spread)
            start += len(block)

    def batches(self, size: int, rng: np.random.Generator) -> Iterator[tuple[Tensor, Tensor]]:
        """Each row's case within its batch, and the rows."""
        order = rng.permutation(self.cases)
        for start in range(0, len(order), size):
            chosen = order[start : start + size]
            cases, rows = spans(self.offsets[chosen], self.offsets[chosen + 1])
            # Few shapes, because a CPU compiles a kernel for each. The rows added are a case apart.
            added = -len(rows) % 512 or 512
            cases = np.pad(cases, (0, added), constant_values=len(chosen))
            yield torch.from_numpy(cases), torch.from_numpy(np.pad(rows, (0, added)))


def _train(
    network: RankerNetwork, table: _Table, passes: int, rate: float, rng: np.random.Generator
) -> None:
    count = len(table.cases)
    size = min(BATCH, count // 24 + 1)
    steps = passes * -(-count // size)
    moments = {p: fresh_moments(p) for p in network.parameters()}
    batches = (batch for _ in range(passes) for batch in table.batches(size, rng))
    for step, (cases, rows) in enumerate(batches):
        inputs = table.inputs.index_select(0, rows)
        with torch.autocast("cpu", torch.bfloat16, enabled=table.narrow):
            scores = network(inputs if table.narrow else inputs.float())
        network.zero_grad()
        ranking_loss(scores, cases, *table.labels[rows].T).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        now = rate * min((step + 1) / 10, 1 - step / steps)
        entries = [(p.data, p.grad, *moments[p]) for p in moments if p.grad is not None]
        for dim, decay in ((2, DECAY), (1, 0)):  # matrices; biases
            adam_step([e for e in entries if e[0].dim() == dim], now, decay, decoupled=True)


def ranking_loss(
    scores: Tensor, cases: Tensor, hits: Tensor, novel: Tensor, log_weights: Tensor, usual: Tensor
) -> Tensor:
    """A softmax for the order, another among the items new to the user, and a Poisson term that
    makes exp(score) the chance of a hit. All are [rows]; the last case is left out.

    A sampled miss stands for exp(log_weights) candidates. In its own softmax a hit is weighed so
    too, or the ranker would favour the items whose rivals are seldom sampled.
    """
    chances, kinds = scores.clamp(-60, 20).exp(), torch.stack([torch.ones_like(novel), novel], 1)
    terms = torch.stack([hits, chances * (log_weights * (1 - hits)).exp()], dim=1)
    sums = scores.new_zeros(int(cases[-1]) + 1, 2, 2).index_add(
        0, cases, kinds[..., None] * terms[:, None]
    )
    count, mass = sums.unbind(-1)  # each [cases, (all, novel)]
    rows = (hits * (cases < cases[-1])).nonzero()[:, 0]
    own, extra = cases[rows], (chances[rows] * log_weights[rows].expm1())[:, None]
    losses = ((mass[own] + extra + 1e-30).log() - (scores + log_weights)[rows, None]) * kinds[rows]
    order = (losses / count[own].clamp(min=1)).sum(0) / (len(sums) - 1)
    count, mass = count[:-1, 0], mass[:-1, 0]
    level = mass - count * (mass + 1e-30).log()
    weight = torch.where(count > 0, 1.0, MISSES_KEPT) / count.mean().clamp(min=1)
    weight = weight * usual.new_zeros(len(sums)).index_put_((cases,), usual)[:-1]
    return order[0] + NOVEL_WEIGHT * order[1] + LEVEL_WEIGHT * (weight * level).mean()
