"""The ranker: a small network from a candidate's named columns to its chance of coming next."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from srplr.data.events import Array

PRIOR, NO_HISTORY = "prior", "no_history"
KNEE = 0.2


@dataclass(frozen=True, eq=False)
class Ranker:
    """score = direct · x + MLP(x), where x is the named columns, clipped and standardised.

    With no columns it is the prior itself, which suits a log too small to learn from.
    """

    columns: tuple[str, ...] = ()
    # [4, columns]: the least and greatest value met in training, the mean and the spread.
    scales: Array = field(default_factory=lambda: np.zeros((4, 0), np.float32))
    direct: Array = field(default_factory=lambda: np.zeros(0, np.float32))
    layers: tuple[tuple[Array, Array], ...] = ()  # weight [out, in] and bias of each
    _folded: dict[tuple[str, ...], list[Tensor]] = field(default_factory=dict, repr=False)

    def __call__(self, inputs: Array, names: tuple[str, ...]) -> Array:
        """[..., names] to the log of each candidate's chance to come next. Overwrites `inputs`."""
        prior, empty = (inputs[..., names.index(name)].copy() for name in (PRIOR, NO_HISTORY))
        if not self.columns:
            return prior
        if names not in self._folded:
            self._folded[names] = self._fold(names)
        low, high, weight, bias, *later = self._folded[names]
        rows = torch.from_numpy(inputs).flatten(0, -2).clamp_(low, high)
        first = torch.addmm(bias, rows, weight)  # its last column is the direct term
        hidden = first[:, :-1]
        for weight, bias in zip(later[::2], later[1::2], strict=True):
            hidden = torch.addmm(bias, hidden.relu_(), weight)
        scores = (hidden[:, 0] + first[:, -1]).numpy().reshape(inputs.shape[:-1])
        if NO_HISTORY not in self.columns:  # it was taught nothing of them
            scores = np.where(empty, prior, scores)
        # No chance is over 1: the top of the scale bends towards 0, and keeps its order.
        return np.where(scores < -KNEE, scores, -(KNEE**2) / np.maximum(scores + 2 * KNEE, KNEE))

    def state(self) -> dict[str, Array]:
        arrays = {"scales": self.scales, "direct": self.direct}
        for number, (weight, bias) in enumerate(self.layers):
            arrays |= {f"{number}.weight": weight, f"{number}.bias": bias}
        return arrays

    @classmethod
    def restore(cls, columns: Sequence[str], state: Mapping[str, Array]) -> Self:
        count = sum(name.endswith(".bias") for name in state)
        layers = tuple((state[f"{n}.weight"], state[f"{n}.bias"]) for n in range(count))
        return cls(tuple(columns), state["scales"], state["direct"], layers)

    def _fold(self, names: tuple[str, ...]) -> list[Tensor]:
        """The weights for inputs in the order of `names`, with the standardisation folded in."""
        places = [names.index(name) for name in self.columns]
        low, high, centre, spread = self.scales
        (own, bias), *later = self.layers
        own = np.vstack([own, self.direct]) / spread
        bounds, weight = np.zeros((2, len(names))), np.zeros((len(names), len(own)))
        bounds[:, places], weight[places] = (low, high), own.T
        arrays = [*bounds, weight, np.append(bias, 0) - own @ centre]
        arrays += [array for weight, bias in later for array in (weight.T, bias)]
        return [torch.tensor(array, dtype=torch.float32).contiguous() for array in arrays]


class RankerNetwork(nn.Module):
    """A `Ranker` as PyTorch trains it. It starts as the `direct` weights and a constant."""

    def __init__(self, direct: Array, level: float, widths: Sequence[int]) -> None:
        super().__init__()
        sizes = [len(direct), *widths, 1]
        self.layers = nn.ModuleList(map(nn.Linear, sizes[:-1], sizes[1:], strict=True))
        self.direct = nn.Parameter(torch.tensor(direct, dtype=torch.float32))
        for parameter in self.layers[-1].parameters():
            nn.init.constant_(parameter, level if parameter.dim() == 1 else 0)

    def forward(self, inputs: Tensor) -> Tensor:
        hidden = self.layers[0](inputs)
        *middle, last = list(self.layers)[1:]
        for layer in middle:
            hidden = layer(hidden.relu())
        with torch.autocast("cpu", enabled=False):
            return last(hidden.relu().float())[:, 0] + inputs.float() @ self.direct

    def frozen(self, columns: Sequence[str], scales: Array) -> Ranker:
        arrays = {
            name.removeprefix("layers."): tensor.numpy().copy()
            for name, tensor in self.state_dict().items()
        }
        return Ranker.restore(columns, arrays | {"scales": scales})
