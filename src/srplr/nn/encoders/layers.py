"""Layers that several networks share."""

import torch
from torch import Tensor, nn


class Dropout(nn.Module):
    """Dropout that draws four 16-bit numbers at a time: on a CPU, the draws are the main cost."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or not self.rate:
            return x
        if x.device.type != "cpu":
            return nn.functional.dropout(x, self.rate)
        bits = torch.empty(-(-x.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
        draws = bits.view(torch.int16)[: x.numel()].view(x.shape).to(x.dtype)
        return x * draws.ge_(self.rate * 2**16 - 2**15).mul_(1 / (1 - self.rate))


class UserTable(nn.Module):
    """A vector per user. Row 0 is anyone else, and is trained by standing in for real users."""

    def __init__(self, n_users: int, dim: int, std: float) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(n_users + 1, dim) * std)

    def forward(self, users: Tensor) -> Tensor:
        return nn.functional.embedding(users * (users < len(self.weight)), self.weight)

    def resize(self, n_users: int) -> None:
        """New users start as anyone else."""
        weight = self.weight.detach()
        self.weight = nn.Parameter(torch.cat([weight, weight[[0] * (n_users + 1 - len(weight))]]))

    def select(self, keep: Tensor) -> None:
        self.resize(len(keep))
        self.weight = nn.Parameter(
            self.weight.detach()[nn.functional.pad(keep, (1, 0), value=True)]
        )


def some_anonymous(users: Tensor, rate: float = 0.1) -> Tensor:
    """For training a `UserTable`: its rows, with row 0 in place of this share of them."""
    return users * (torch.rand(users.shape, device=users.device) >= rate)
