"""Eq. 1 and 9 for the whole catalogue in one pass, and their gradient in another.

Step by step, each of a dozen temporaries would outgrow a CPU's cache.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from srplr.data.events import Array
from srplr.jit import kernel
from srplr.logic.beta import CEILING, FLOOR


class ClampedMeans(torch.autograd.Function):
    """`Beta.clamped(raw + offset).mean` for float32 `raw` [items, 2d] on a CPU."""

    @staticmethod
    def forward(ctx: Any, raw: Tensor, offset: float) -> Tensor:
        ctx.save_for_backward(raw)
        ctx.offset, means = np.float32(offset), raw.new_empty(len(raw), raw.shape[1] // 2)
        _means(raw.detach().numpy(), ctx.offset, means.numpy())
        return means

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        raw = ctx.saved_tensors[0].detach()
        raw_grad = torch.empty_like(raw)
        _gradient(raw.numpy(), ctx.offset, grad.contiguous().numpy(), raw_grad.numpy())
        return raw_grad, None


@kernel
def _clamped(value: float) -> Any:
    low, high = np.float32(FLOOR), np.float32(CEILING)
    return low if value < low else high if value > high else value


@kernel
def _means(raw: Array, offset: float, means: Array) -> None:
    width = means.shape[1]
    for item in range(len(raw)):
        for column in range(width):
            alpha = _clamped(raw[item, column] + offset)
            means[item, column] = alpha / (alpha + _clamped(raw[item, width + column] + offset))


@kernel
def _gradient(raw: Array, offset: float, grad: Array, raw_grad: Array) -> None:
    width, zero = grad.shape[1], np.float32(0)
    for item in range(len(raw)):
        own, result = raw[item], raw_grad[item]
        for column in range(width):
            first, second = own[column] + offset, own[width + column] + offset
            alpha, beta = _clamped(first), _clamped(second)
            scale = grad[item, column] / ((alpha + beta) * (alpha + beta))
            result[column] = scale * beta if alpha == first else zero
            result[width + column] = -scale * alpha if beta == second else zero
