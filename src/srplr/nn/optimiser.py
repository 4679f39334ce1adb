"""Adam, sparse for a large item table, with a running average of the weights."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from srplr.nn.base import Network

GENTLE_SHARE, WARM_UP = 0.25, 4  # of the rate; steps


class Optimiser:
    """With `gentle_steps`, it goes on from trained weights for about that many steps.

    A fresh Adam moves every weight by its whole rate at first, whatever the gradient. So the rate
    is then lower, and rises and falls, and there is no average.
    """

    def __init__(self, network: Network, gentle_steps: int = 0) -> None:
        settings, table = network.settings, network.table.weight
        self._rate, self._gentle_steps = settings.learning_rate, gentle_steps
        rate, self._decay = settings.learning_rate, 0 if gentle_steps else settings.average
        self._dense = [p for p in network.parameters() if not (settings.sparse and p is table)]
        groups = network.parameter_groups(self._dense)
        self._adams: list[torch.optim.Optimizer] = [torch.optim.Adam(groups, rate, fused=True)]
        if settings.sparse:  # its rows are not averaged: that would touch them all in every step
            self._adams.append(torch.optim.SparseAdam([table], rate))
        self._averages = [p.detach().clone() for p in self._dense] if self._decay else []
        self._steps = 0

    @torch.no_grad()
    def step(self) -> None:
        for adam in self._adams:
            for group in adam.param_groups if self._gentle_steps else ():
                left = max(1 - self._steps / self._gentle_steps, 0.05)
                group["lr"] = (
                    self._rate * GENTLE_SHARE * min((self._steps + 1) / WARM_UP, 2 * left, 1)
                )
            adam.step()
            adam.zero_grad()
        self._steps += 1
        decay = min(self._decay, self._steps / (self._steps + 9))  # forgets the random start fast
        for average, parameter in zip(self._averages, self._dense, strict=False):
            average.lerp_(parameter, 1 - decay)

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Within the block, the network holds the averaged weights."""
        self._swap()
        try:
            yield
        finally:
            self._swap()

    def _swap(self) -> None:
        for average, parameter in zip(self._averages, self._dense, strict=False):
            average.data, parameter.data = parameter.data, average.data

    def state(self) -> dict[str, Tensor]:
        tensors = {"steps": torch.tensor(self._steps)}
        tensors |= {f"average.{i}": average for i, average in enumerate(self._averages)}
        for number, adam in enumerate(self._adams):
            for index, entry in adam.state_dict()["state"].items():
                tensors |= {f"{number}.{index}.{k}": torch.as_tensor(v) for k, v in entry.items()}
        return tensors

    def restore(self, tensors: dict[str, Tensor]) -> None:
        self._steps = int(tensors["steps"])
        for index, average in enumerate(self._averages):
            average.copy_(tensors[f"average.{index}"])
        for number, adam in enumerate(self._adams):
            state: dict[int, dict[str, Tensor | int]] = {}
            for name, tensor in tensors.items():
                if name.startswith(f"{number}."):
                    _, index_text, key = name.split(".")
                    counts_in_python = isinstance(adam, torch.optim.SparseAdam) and key == "step"
                    value = int(tensor) if counts_in_python else tensor
                    state.setdefault(int(index_text), {})[key] = value
            adam.load_state_dict({**adam.state_dict(), "state": state})
