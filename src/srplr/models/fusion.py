"""The models `auto` and `rules`: a small ranker over the network's view and the counted rules."""

import numpy as np
import torch
from torch import Tensor, nn

from srplr.data.sequences import Array, Histories
from srplr.logic import Beta
from srplr.models.base import Model, Scores
from srplr.models.rules import N_EVIDENCE, Rules
from srplr.models.signals import (
    N_ITEM,
    N_NETWORK,
    N_REPEAT,
    REPEAT_REACH,
    network_signals,
    repeat_signals,
)
from srplr.models.srplr import SRPLR

POOL = 100
HIDDEN = 64
SEEN_BONUS = 3.0
# The first two inputs are the coarse score and the network's log-probability; then come the
# history's length and best coarse score.
N_INPUTS = 4 + N_EVIDENCE + N_ITEM + N_REPEAT + N_NETWORK


class Ranker(nn.Module):
    """A correction to the coarse score. Untrained it is zero, which suits a tiny log."""

    centre: Tensor
    spread: Tensor

    def __init__(self, inputs: int = N_INPUTS) -> None:
        super().__init__()
        self.hidden, self.output = nn.Linear(inputs, HIDDEN), nn.Linear(HIDDEN, 1)
        self.direct = nn.Parameter(torch.zeros(inputs))
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)
        self.register_buffer("centre", torch.zeros(inputs))
        self.register_buffer("spread", torch.ones(inputs))

    def forward(self, inputs: Tensor) -> Tensor:
        """[..., N_INPUTS] to the log of each candidate's chance to come next."""
        # The standardisation is folded into the weights, which saves two passes over the inputs.
        weight, direct = self.hidden.weight / self.spread, self.direct / self.spread
        hidden = nn.functional.linear(inputs, weight, self.hidden.bias - weight @ self.centre)
        correction = self.output(hidden.relu_())[..., 0] + inputs @ direct - self.centre @ direct
        return inputs[..., 0] + correction


class Fusion(Model):
    pool = POOL
    item_signals: Tensor

    def __init__(
        self,
        network: SRPLR | None,
        rules: Rules | None,
        ranker: Ranker,
        item_signals: Tensor,
        repeats: bool,
    ) -> None:
        super().__init__()
        self.network, self.rules, self.ranker = network, rules, ranker
        self.n_items, self.repeats = len(item_signals), repeats
        self.register_buffer("item_signals", item_signals)

    def score(self, histories: Histories) -> "FusedScores":
        return FusedScores(self, histories)

    def affinity(self, items: Array) -> Tensor | None:
        if self.network:
            return self.network.affinity(items)
        assert self.rules
        return torch.stack([self.rules.affinity(item) for item in items]).sqrt().mean(0)

    def taste(self, histories: Histories) -> Beta | None:
        return self.network.taste(histories) if self.network else None


class FusedScores(Scores):
    """A candidate's final score depends on the history alone, never on the other candidates."""

    def __init__(self, model: Fusion, histories: Histories) -> None:
        self._model, self._histories = model, histories
        if model.network:
            self._queries = model.network.read(histories)[0]
            logits = (self._queries @ model.network.catalogue.T).cpu()
        else:
            logits = 0.3 * model.item_signals[:, 0].expand(len(histories), -1)
        self._log_chances = logits.log_softmax(1)
        coarse = logits.copy_(self._log_chances)
        if model.rules:
            model.rules.add_far_sums(histories, coarse)
        if model.repeats:
            rows, events = histories.newest(REPEAT_REACH).events()
            coarse.numpy()[rows, histories.source.items[events]] += SEEN_BONUS
        super().__init__(coarse)

    def inputs(self, candidates: Tensor) -> Tensor:
        """[B, P, N_INPUTS]. The parts that a model lacks stay zero."""
        model, histories = self._model, self._histories
        inputs = torch.zeros(*candidates.shape, N_INPUTS)
        own, evidence, item, repeat, network = inputs.split(
            [4, N_EVIDENCE, N_ITEM, N_REPEAT, N_NETWORK], dim=-1
        )
        own[..., 1] = self._log_chances.gather(1, candidates)
        best = self.coarse.amax(1, keepdim=True)
        # Strong rules can lift the coarse score far above a log-probability, so it is shifted.
        own[..., 0] = self.coarse.gather(1, candidates) - nn.functional.softplus(best + 1)
        own[..., 2] = torch.from_numpy(np.log(histories.lengths))[:, None]
        own[..., 3] = best.asinh()
        item.copy_(nn.functional.embedding(candidates, model.item_signals))
        if model.rules:
            evidence.copy_(model.rules.evidence(histories, candidates).sqrt_())
        if model.repeats:
            repeat.copy_(repeat_signals(histories, candidates, model.n_items).sqrt_())
        if model.network:
            network.copy_(network_signals(model.network, histories, candidates, self._queries))
        return inputs

    def final(self, candidates: Tensor) -> Tensor:
        return self._model.ranker(self.inputs(candidates)).double()
