"""LINN (Shi et al., CIKM 2020) and NCR-I (Chen et al., WWW 2021): logic learned by small MLPs.

Both fold a history with OR, join it to a candidate, and score the likeness of the result to a
fixed vector TRUE. The laws of logic are a regulariser.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity, cross_entropy, linear, softplus

from srplr.data.events import Histories
from srplr.nn.base import Network
from srplr.nn.batches import Batch
from srplr.nn.encoders.layers import Dropout, UserTable, some_anonymous
from srplr.settings import Settings

PUBLISHED_BATCH = 128  # the published losses are sums over this many targets; ours are means
LAW_SAMPLES = 512
ITEM_STD = 0.15
# These two slow the user table, which otherwise learns the targets by heart.
USER_SCALE, ANONYMOUS_RATE = 0.1, 0.9
CPU_TILE_PAIRS, GPU_TILE_PAIRS = 8192, 1_000_000


class MLP(nn.Module):
    def __init__(self, inputs: int, hidden: int, outputs: int) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(inputs, hidden), nn.Linear(hidden, outputs)
        for layer in (self.first, self.second):
            nn.init.kaiming_normal_(layer.weight)
            nn.init.zeros_(layer.bias)

    def forward(self, *operands: Tensor) -> Tensor:
        joined = torch.cat(torch.broadcast_tensors(*operands), dim=-1)
        return self.second(self.first(joined).relu())

    def halves(self, left: Tensor, right: Tensor) -> tuple[Tensor, Tensor]:
        """The first layer by operand: its value for any pair is the sum of the two parts."""
        left_weight, right_weight = self.first.weight.chunk(2, dim=1)
        return linear(left, left_weight, self.first.bias), linear(right, right_weight)


class NeuralLogic(Network):
    laws_hold_for_literals = False
    true: Tensor

    def __init__(self, settings: Settings, n_items: int, hidden: int, true_range: float) -> None:
        super().__init__(settings, n_items)
        dim = settings.dim
        nn.init.normal_(self.table.weight, std=ITEM_STD)
        self.drop, self.fold_drop = Dropout(settings.dropout), Dropout(settings.dropout / 5)
        self.negate = MLP(dim, dim, dim)
        self.conjoin, self.disjoin = MLP(2 * dim, hidden, dim), MLP(2 * dim, hidden, dim)
        self.register_buffer("true", torch.rand(dim) * true_range)

    def variables(self, rows: Tensor, users: Tensor) -> Tensor:
        """What stands for these item rows in an expression."""
        raise NotImplementedError

    def literals(self, variables: Tensor, liked: Tensor) -> Tensor:
        """What the fold joins for each history event."""
        raise NotImplementedError

    def expression(self, fold: Tensor, candidates: Tensor) -> Tensor:
        raise NotImplementedError

    def all_expressions(self, fold: Tensor, users: Tensor, rows: Tensor) -> Tensor:
        """`expression` for broadcast folds and item rows, with each first layer split in two."""
        raise NotImplementedError

    def regulariser(self, sample: Tensor, per_target: float) -> Tensor:
        raise NotImplementedError

    def same(self, a: Tensor, b: Tensor) -> Tensor:
        raise NotImplementedError

    def apart(self, a: Tensor, b: Tensor) -> Tensor:
        raise NotImplementedError

    def join(self, operator: MLP, a: Tensor, b: Tensor) -> Tensor:
        return operator(a, b)

    def forward(self, batch: Batch) -> Tensor:
        fold, users, vectors = self.fold(batch.histories)
        fold = self.fold_drop(fold)
        rows, allowed = self.candidates(batch, 1)
        pair = self.variables(rows, users[:, None])
        expressions = self.expression(fold[:, None], pair)
        if self.settings.pairwise:
            positive_score, negative_score = self.truth(expressions).unbind(1)
            loss = (softplus(negative_score - positive_score) * allowed[:, 1]).mean()
        else:
            loss = self._softmax_loss(batch, fold, users)
        # The history's vectors belong to both expressions, so they count twice.
        every = torch.cat([*vectors, *vectors, pair.flatten(0, 1), expressions.flatten(0, 1)])
        sample = every.index_select(
            0, torch.randint(len(every), (LAW_SAMPLES,), device=self.device)
        )
        return loss + self.regulariser(sample, len(every) / len(fold))

    def _softmax_loss(self, batch: Batch, fold: Tensor, users: Tensor) -> Tensor:
        """Each target draws its own negatives: so few, if shared, would seldom reach an item."""
        if not len(batch.negatives):
            return cross_entropy(self._truths(fold, users, self.all_rows()), batch.targets)
        rows, allowed = self.candidates(batch, len(batch.negatives))
        truths = self.truth(self.all_expressions(fold[:, None], users[:, None], rows))
        return -truths.where(allowed, -torch.inf).log_softmax(1)[:, 0].mean()

    def score(self, histories: Histories) -> Tensor:
        fold, users, _ = self.fold(histories)
        return self._truths(fold, users, self.table.weight)

    def _truths(self, fold: Tensor, users: Tensor, rows: Tensor) -> Tensor:
        """[histories, items]."""
        pairs = CPU_TILE_PAIRS if rows.is_cpu else GPU_TILE_PAIRS
        tiles = rows.split(max(pairs // len(fold), 1))
        expressions = (self.all_expressions(fold[:, None], users[:, None], t) for t in tiles)
        return torch.cat(list(map(self.truth, expressions)), dim=1)

    def truth(self, expressions: Tensor) -> Tensor:
        return (
            10 * (expressions @ self.true) / (expressions.norm(dim=-1) * self.true.norm() + 1e-12)
        )

    def fold(self, histories: Histories) -> tuple[Tensor, Tensor, list[Tensor]]:
        """OR over each history in time order, its user, and every vector met on the way."""
        recent = histories.newest(self.settings.max_history)
        order = np.argsort(-recent.lengths, kind="stable")  # rows still folding form a prefix
        recent, source = recent[order], histories.source
        users = torch.from_numpy(recent.users + 1).to(self.device)
        users = some_anonymous(users, ANONYMOUS_RATE) if self.training else users
        vectors: list[Tensor] = []
        finished, fold = [], self.true
        for position in range(recent.lengths[0]):
            events = recent.starts[recent.lengths > position] + position
            items = torch.from_numpy(source.items[events]).to(self.device)
            liked = torch.from_numpy(source.liked[events]).to(self.device)
            variables = self.variables(self.drop(self.table(items)), users[: len(events)])
            literals = self.literals(variables, liked[:, None])
            if position:
                fold, done = fold.tensor_split([len(events)])
                finished.append(done)
            fold = self.join(self.disjoin, fold, literals) if position else literals
            vectors += (
                [variables] + [literals] * self.laws_hold_for_literals + [fold] * (position > 0)
            )
        back = torch.from_numpy(np.argsort(order)).to(self.device)
        return torch.cat([fold, *reversed(finished)]).index_select(0, back), users[back], vectors

    def laws(self, w: Tensor) -> Tensor:
        """The laws of negation, conjunction and disjunction that both models share, per vector."""
        true, false, not_w = self.true, self.negate(self.true), self.negate(w)
        others = torch.stack(torch.broadcast_tensors(true, false, w, not_w))
        conjunctions = torch.stack(torch.broadcast_tensors(w, false, w, false))
        disjunctions = torch.stack(torch.broadcast_tensors(true, w, w, true))
        return (
            self.apart(not_w, w)
            + self.same(self.negate(not_w), w)
            + self.same(self.join(self.conjoin, w, others), conjunctions).sum(0)
            + self.same(self.join(self.disjoin, w, others), disjunctions).sum(0)
        ).mean()


class LINN(NeuralLogic):
    """(x_1 ∨ … ∨ x_n) ∧ x_v."""

    LAW_WEIGHT, LENGTH_WEIGHT = 1e-5, 1e-6
    DECAY = 2e-3 / PUBLISHED_BATCH

    def __init__(self, settings: Settings, n_items: int, n_users: int) -> None:
        super().__init__(settings, n_items, hidden=2 * settings.dim, true_range=1.0)

    def variables(self, rows: Tensor, users: Tensor) -> Tensor:
        return rows

    def literals(self, variables: Tensor, liked: Tensor) -> Tensor:
        return variables.where(liked, self.negate(variables))

    def join(self, operator: MLP, a: Tensor, b: Tensor) -> Tensor:
        if not self.training:
            return operator(a, b)
        a, b = torch.broadcast_tensors(a, b)
        swap = (torch.rand(*a.shape[:-1], 1, device=a.device) < 0.5).to(a.dtype)
        return operator(a.lerp(b, swap), b.lerp(a, swap))

    def expression(self, fold: Tensor, candidates: Tensor) -> Tensor:
        return self.join(self.conjoin, fold, candidates)

    def all_expressions(self, fold: Tensor, users: Tensor, rows: Tensor) -> Tensor:
        return self.conjoin.second(torch.add(*self.conjoin.halves(fold, rows)).relu_())

    def same(self, a: Tensor, b: Tensor) -> Tensor:
        return 1 - self.apart(a, b)

    def apart(self, a: Tensor, b: Tensor) -> Tensor:
        return torch.sigmoid(10 * cosine_similarity(a, b, dim=-1))

    def regulariser(self, sample: Tensor, per_target: float) -> Tensor:
        anchors = self.apart(self.negate(self.true), self.true) / PUBLISHED_BATCH
        laws = per_target * self.laws(sample) + anchors
        return self.LAW_WEIGHT * laws + self.LENGTH_WEIGHT * per_target * sample.norm(dim=-1).mean()

    def weight_decay(self, parameter: Tensor) -> float:
        return self.DECAY * (parameter.dim() > 1)


class NCR(NeuralLogic):
    """¬x_1 ∨ … ∨ ¬x_n ∨ x_v, where each x is an event: a user and an item through an MLP."""

    laws_hold_for_literals = True
    LAW_WEIGHT, DECAY = 0.1 / PUBLISHED_BATCH, 3e-3 / PUBLISHED_BATCH

    def __init__(self, settings: Settings, n_items: int, n_users: int) -> None:
        super().__init__(settings, n_items, hidden=settings.dim, true_range=0.1)
        self.users = UserTable(n_users, settings.dim, std=0.0)
        self.event = MLP(2 * settings.dim, settings.dim, settings.dim)

    def variables(self, rows: Tensor, users: Tensor) -> Tensor:
        return self.event(USER_SCALE * self.users(users), rows)

    def literals(self, variables: Tensor, liked: Tensor) -> Tensor:
        return self.negate(variables).where(liked, variables)

    def expression(self, fold: Tensor, candidates: Tensor) -> Tensor:
        return self.disjoin(fold, candidates)

    def all_expressions(self, fold: Tensor, users: Tensor, rows: Tensor) -> Tensor:
        events = torch.add(*self.event.halves(USER_SCALE * self.users(users), rows)).relu_()
        # The event's output layer and OR's candidate half are both linear, so they merge.
        fold_part, shift = self.disjoin.halves(fold, self.event.second.bias)
        merged = self.disjoin.halves(fold, self.event.second.weight.T)[1]
        return self.disjoin.second((events @ merged).add_(fold_part + shift).relu_())

    def same(self, a: Tensor, b: Tensor) -> Tensor:
        return 1 - cosine_similarity(a, b, dim=-1)

    def apart(self, a: Tensor, b: Tensor) -> Tensor:
        return 1 + cosine_similarity(a, b, dim=-1)

    def regulariser(self, sample: Tensor, per_target: float) -> Tensor:
        true, false, negated = self.true, self.negate(self.true), self.negate(sample)
        further = (
            self.same(self.conjoin(negated, sample), false)
            + self.same(self.disjoin(negated, sample), true)
            + self.apart(self.negate(negated), negated)
        ).mean()
        anchors = self.apart(false, true) + self.same(self.negate(false), true)
        return self.LAW_WEIGHT * (self.laws(sample) + further + anchors)

    def weight_decay(self, parameter: Tensor) -> float:
        return self.DECAY
