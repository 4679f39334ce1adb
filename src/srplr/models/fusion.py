"""The models `auto` and `rules`: a small ranker over the network's view and the counted rules."""

import numpy as np
import torch
from torch import Tensor, nn

from srplr.data.events import Array, Histories
from srplr.logic import Beta
from srplr.models.rules import N_EVIDENCE, Rules
from srplr.models.signals import (
    DISLIKE_RATE,
    N_ITEM,
    N_REPEAT,
    REPEAT_REACH,
    dislike_risk,
    repeat_signals,
)
from srplr.nn.base import Model, Scores
from srplr.nn.srplr import SRPLR

POOL = 100
HIDDEN = 64
SEEN_BONUS, SEEN_COST = 3.0, 6.0
DISLIKE_COST = 3.0  # the power of the chance of liking; chosen on validation
# The first two inputs are the coarse score and the network's log-probability; then come the
# history's length and best coarse score.
_EVIDENCE = slice(4, 4 + N_EVIDENCE)
_ERA, _ERA_AHEAD = _EVIDENCE.stop, _EVIDENCE.stop + 1
_ITEM = slice(_ERA_AHEAD + 1, _ERA_AHEAD + 1 + N_ITEM)
_REPEAT = slice(_ITEM.stop, _ITEM.stop + N_REPEAT)
N_INPUTS = _REPEAT.stop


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
        self.has_dislikes = bool(item_signals[:, DISLIKE_RATE].any())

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
            logits = model.network.score(histories).coarse.cpu()
            if model.network.settings.spare_seen:  # so the network has not learned to lower them
                rows, events = histories.events()
                logits.numpy()[rows, histories.source.items[events]] -= SEEN_COST
        else:
            logits = 0.3 * model.item_signals[:, 0].expand(len(histories), -1)
        coarse = logits.log_softmax(1)
        self._logits, self._normaliser = logits.numpy(), (logits[:, :1] - coarse[:, :1]).numpy()
        if model.rules:
            model.rules.add_far_sums(histories, coarse)
        if model.repeats:
            rows, events = histories.newest(REPEAT_REACH).events()
            coarse.numpy()[rows, histories.source.items[events]] += SEEN_BONUS
        # The ranker predicts likes, and never sees this cost: a dislike is worse than a miss.
        self._likely, self._cost = coarse, None
        if model.has_dislikes:
            self._cost = DISLIKE_COST * dislike_risk(histories, model.item_signals[:, DISLIKE_RATE])
        super().__init__(coarse if self._cost is None else coarse - self._cost)

    def inputs(self, candidates: Tensor) -> Tensor:
        """[B, P, N_INPUTS]. The parts that a model lacks stay zero."""
        model, histories, items = self._model, self._histories, candidates.numpy()
        rows, coarse = np.arange(len(items))[:, None], self._likely.numpy()
        best = coarse.max(1, keepdims=True)
        inputs = np.zeros((*items.shape, N_INPUTS), np.float32)
        # Strong rules can lift the coarse score far above a log-probability, so it is shifted.
        inputs[..., 0] = coarse[rows, items] - np.logaddexp(0, best + 1)
        inputs[..., 1] = self._logits[rows, items] - self._normaliser
        inputs[..., 2] = np.log(histories.lengths)[:, None]
        inputs[..., 3] = np.arcsinh(best)
        inputs[..., _ITEM] = model.item_signals.numpy()[items]
        if model.rules:
            inputs[..., _EVIDENCE] = np.sqrt(model.rules.evidence(histories, items))
            eras, newest = model.rules.eras.numpy(), histories.source.items[histories.ends - 1]
            inputs[..., _ERA] = eras[items]
            inputs[..., _ERA_AHEAD] = inputs[..., _ERA] - eras[newest, None]
        if model.repeats:
            inputs[..., _REPEAT] = np.sqrt(repeat_signals(histories, items, model.n_items))
        return torch.from_numpy(inputs)

    def final(self, candidates: Tensor) -> Tensor:
        scores = self._model.ranker(self.inputs(candidates)).double()
        return scores if self._cost is None else scores - self._cost.gather(1, candidates)
