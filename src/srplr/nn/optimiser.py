"""Adam, sparse for a large item table, with a running average of the weights."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam  # the class would import PyTorch's compiler, for over a second

from srplr.nn.base import Network

GENTLE_SHARE, WARM_UP = 0.25, 4  # of the rate; steps
BETAS, EPSILON = (0.9, 0.999), 1e-8


class Optimiser:
    """With `gentle_steps`, it goes on from trained weights for about that many steps.

    A fresh Adam moves every weight by its whole rate at first, whatever the gradient. So the rate
    is then lower, and rises and falls, and there is no average.
    """

    def __init__(self, network: Network, gentle_steps: int = 0) -> None:
        settings, self._gentle_steps = network.settings, gentle_steps
        self._rate, self._decay = settings.learning_rate, 0 if gentle_steps else settings.average
        self._table = network.table.weight if settings.sparse else None
        # A sparse table's rows are not averaged: that would touch them all in every step.
        self._dense = [p for p in network.parameters() if p is not self._table]
        self._groups: dict[float, list[Tensor]] = {}
        for parameter in self._dense:
            self._groups.setdefault(network.weight_decay(parameter), []).append(parameter)
        self._moments: dict[Tensor, tuple[Tensor, ...]] = {
            p: fresh_moments(p) for p in network.parameters()
        }
        self._averages = [p.detach().clone() for p in self._dense] if self._decay else []
        self._steps = 0

    @torch.no_grad()
    def step(self) -> None:
        for decay, group in self._groups.items():
            self._adam([(p, p.grad, *self._moments[p]) for p in group if p.grad is not None], decay)
        if self._table is not None and self._table.grad is not None:
            self._step_rows(self._table, self._table.grad.coalesce())
        for parameter in self._moments:
            parameter.grad = None
        self._steps += 1
        decay = min(self._decay, self._steps / (self._steps + 9))  # forgets the random start fast
        for average, parameter in zip(self._averages, self._dense, strict=False):
            average.lerp_(parameter, 1 - decay)

    def _step_rows(self, table: Tensor, grad: Tensor) -> None:
        """Only the rows with a gradient move, and only their moments."""
        rows, (*moments, steps) = grad.indices()[0], self._moments[table]
        weights, *own = (whole.index_select(0, rows) for whole in (table, *moments))
        self._adam([(weights, grad.values(), *own, steps)], 0.0)
        for whole, part in zip((table, *moments), (weights, *own), strict=True):
            whole.index_copy_(0, rows, part)

    def _adam(self, entries: Sequence[tuple[Tensor, ...]], weight_decay: float) -> None:
        rate = self._rate
        if self._gentle_steps:
            left = max(1 - self._steps / self._gentle_steps, 0.05)
            rate *= GENTLE_SHARE * min((self._steps + 1) / WARM_UP, 2 * left, 1)
        adam_step(entries, rate, weight_decay)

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
        tensors = [*self._averages, *(part for own in self._moments.values() for part in own)]
        return {"steps": torch.tensor(self._steps)} | {str(n): t for n, t in enumerate(tensors)}

    def restore(self, tensors: dict[str, Tensor]) -> None:
        for name, tensor in self.state().items():
            tensor.copy_(tensors[name])
        self._steps = int(tensors["steps"])


def adam_step(
    entries: Sequence[tuple[Tensor, ...]], rate: float, weight_decay: float, decoupled: bool = False
) -> None:
    """Each entry is a weight, its gradient and its `fresh_moments`. `decoupled` makes it AdamW."""
    weights, grads, means, squares, steps = ([e[place] for e in entries] for place in range(5))
    adam(
        weights,
        grads,
        means,
        squares,
        [],
        steps,
        fused=True,
        amsgrad=False,
        beta1=BETAS[0],
        beta2=BETAS[1],
        lr=rate,
        weight_decay=weight_decay,
        decoupled_weight_decay=decoupled,
        eps=EPSILON,
        maximize=False,
    )


def fresh_moments(weight: Tensor) -> tuple[Tensor, ...]:
    """Adam's two moments, and its count of steps."""
    return _zeros_like(weight), _zeros_like(weight), weight.new_zeros(())


def _zeros_like(weight: Tensor) -> Tensor:
    """NumPy's zeros take no memory until they are written, and an update writes few."""
    return torch.from_numpy(np.zeros(weight.shape, np.float32)).to(weight)
