"""Caser (Tang and Wang, WSDM 2018) with its padding masked, so that all prefixes share the work."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from srplr.nn.encoders.base import Encoder, register_encoder
from srplr.nn.encoders.layers import Dropout, UserTable, some_anonymous
from srplr.nn.packing import Packed
from srplr.settings import Settings

VERTICAL, HORIZONTAL = 4, 8
PENALTY = 1e-4


@register_encoder("caser")
class Caser(Encoder):
    parts = ()
    onnx_lacks = "ONNX has no running maximum, which Caser needs."
    real_taps: Tensor

    def __init__(self, settings: Settings, n_users: int) -> None:
        super().__init__(settings, n_users)
        dim, window = settings.dim, settings.max_history
        heights = torch.arange(1, window + 1)
        bounds = (heights * dim) ** -0.5  # PyTorch's default for a convolution of that height
        real_taps = (torch.arange(window) < heights[:, None]).float()[:, None, :, None]
        self.register_buffer("real_taps", real_taps, persistent=False)
        kernels = torch.empty(window, HORIZONTAL, window, dim).uniform_(-1, 1) * real_taps
        self.horizontal = nn.Parameter(kernels * bounds[:, None, None, None])  # [height, f, age, d]
        self.horizontal_bias = nn.Parameter(
            torch.empty(window, HORIZONTAL).uniform_(-1, 1) * bounds[:, None]
        )
        self.vertical = nn.Linear(window, VERTICAL)  # weights by age
        self.users = UserTable(n_users, dim, std=1 / dim)
        self.drop = Dropout(settings.dropout)
        self.hidden = nn.Linear(VERTICAL * dim + HORIZONTAL * window, dim)
        self.output = nn.Linear(2 * dim, dim)
        for layer in (self.hidden, self.output):
            nn.init.xavier_normal_(layer.weight)
            nn.init.zeros_(layer.bias)

    def initialise_items(self, table: Tensor) -> None:
        nn.init.normal_(table, std=1 / table.shape[1])

    def penalty(self, table: Callable[[], Tensor]) -> Tensor:
        weights = (
            table(),
            self.users.weight,
            self.vertical.weight,
            self.hidden.weight,
            self.output.weight,
        )
        kernels = self.horizontal.flatten(1).norm(dim=1).sum()
        return PENALTY * (torch.stack([weight.norm() for weight in weights]).sum() + kernels)

    def forward(self, x: Tensor, packed: Packed) -> Tensor:
        by_age = self.vertical.weight[:, packed.ages.clamp(min=0)] * packed.mask[:, None]
        vertical = (by_age @ x[:, None]).transpose(1, 2) + self.vertical.bias[:, None]
        horizontal = _running_max(self._convolve(x, packed.positions), packed.positions)
        z = self.hidden(self.drop(torch.cat([vertical.flatten(2), horizontal], dim=-1))).relu()
        users = self.users(some_anonymous(packed.users) if self.training else packed.users)
        return self.output(torch.cat([z, users], dim=-1)).relu()

    def _convolve(self, x: Tensor, positions: Tensor) -> Tensor:
        """[R, W, heights × f]: each filter ending at each cell, and 0 where it does not fit.

        Cells are taken in bands of position, so that short prefixes skip the tall filters.
        """
        flat, position, window = x.flatten(0, 1), positions.flatten(), len(self.horizontal)
        parts, owners, low = [], [], 0
        while low < x.shape[1]:
            high = min(max(2 * low, 4), x.shape[1])
            cells = ((position >= low) & (position < high)).nonzero()[:, 0]
            ages = torch.arange(high, device=x.device)
            recent = nn.functional.embedding((cells[:, None] - ages).clamp(min=0), flat)
            kernels = self.horizontal[:high, :, :high] * self.real_taps[:high, :, :high]
            bias = self.horizontal_bias[:high].flatten()
            out = nn.functional.linear(recent.flatten(1), kernels.reshape(len(bias), -1), bias)
            fits = (ages <= position[cells, None]).repeat_interleave(HORIZONTAL, dim=1)
            parts.append(nn.functional.pad(out.relu() * fits, (0, (window - high) * HORIZONTAL)))
            owners.append(cells)
            low = high
        return (
            torch.cat(parts).index_select(0, torch.cat(owners).argsort()).unflatten(0, x.shape[:2])
        )


def _running_max(values: Tensor, positions: Tensor) -> Tensor:
    """The maximum of non-negative [R, W, c] values over each cell's history."""
    with torch.no_grad():  # lift each history above all earlier ones in its row
        lift = (positions == 0).cumsum(1)[..., None] * (values.max().double() + 1)
        winners = (values + lift).mT.contiguous().cummax(-1).indices.mT
    return values.gather(1, winners)
