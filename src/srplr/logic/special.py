"""The digamma function. PyTorch's takes one number at a time on a CPU, and would rule an epoch."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from srplr.jit import kernel

FEWEST_VALUES = 10_000
SHIFT = 4  # ψ(x) = ψ(x + SHIFT) − Σ 1 / (x + i), and the series is then exact in float32


def digamma(x: Tensor) -> Tensor:
    """ψ of positive values."""
    if x.is_cpu and x.dtype == torch.float32 and x.numel() >= FEWEST_VALUES:
        return _Digamma.apply(x)
    return x.digamma()


class _Digamma(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        x = x.detach().contiguous()
        rest, slope = torch.empty_like(x), torch.empty_like(x)
        _series(*(tensor.view(-1).numpy() for tensor in (x, rest, slope)))
        ctx.save_for_backward(slope)
        return rest.add_((x + (SHIFT - 0.5)).log_())

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return grad * ctx.saved_tensors[0]


@kernel
def _series(x: np.ndarray, rest: np.ndarray, slope: np.ndarray) -> None:
    """ψ(x) − ln z, and ψ'(x), with z = x + SHIFT − ½. ψ(z + ½) = ln z + a/z² + b/z⁴ + c/z⁶."""
    one, a, b, c = np.float32(1), np.float32(1 / 24), np.float32(-7 / 960), np.float32(31 / 8064)
    for place in range(len(x)):
        inverse = one / (x[place] + np.float32(SHIFT - 0.5))
        w = inverse * inverse
        value = w * (a + w * (b + w * c))
        rise = inverse * (one - (w + w) * (a + w * (b + b + w * (c + c + c))))
        for step in range(SHIFT):
            term = one / (x[place] + np.float32(step))
            value, rise = value - term, rise + term * term
        rest[place], slope[place] = value, rise
