"""SASRec (Kang and McAuley, ICDM 2018), with post-norm blocks as in RecBole."""

import torch
from torch import Tensor, nn

from srplr.errors import SettingsError
from srplr.nn.encoders.base import Encoder, register_encoder
from srplr.nn.encoders.layers import Dropout
from srplr.nn.packing import Packed
from srplr.settings import Settings


class Block(nn.Module):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        dim, inner = settings.dim, settings.dim * settings.inner_ratio
        self.heads = settings.heads
        self.qkv, self.mix = nn.Linear(dim, 3 * dim), nn.Linear(dim, dim)
        self.widen, self.narrow = nn.Linear(dim, inner), nn.Linear(inner, dim)
        self.attention_norm = nn.LayerNorm(dim, eps=1e-12)
        self.output_norm = nn.LayerNorm(dim, eps=1e-12)
        self.drop = Dropout(settings.dropout)
        for layer in (self.qkv, self.mix, self.widen, self.narrow):
            nn.init.normal_(layer.weight, std=0.02)
            nn.init.zeros_(layer.bias)

    def forward(self, x: Tensor, bias: Tensor, cells: Tensor | None = None) -> Tensor:
        """[R, W, d] to the same shape or, with flat cells, to [T, d]."""
        q, k, v = self.qkv(x).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4).unbind()
        logits = torch.add(bias, q @ k.mT, alpha=q.shape[-1] ** -0.5)  # [R, heads, W, W]
        read = (self.drop(logits.softmax(-1)) @ v).transpose(1, 2).flatten(2)
        if cells is not None:
            x, read = (whole.flatten(0, 1).index_select(0, cells) for whole in (x, read))
        x = self.attention_norm(x + self.drop(self.mix(read)))
        return self.output_norm(x + self.drop(self.narrow(nn.functional.gelu(self.widen(x)))))


@register_encoder("sasrec")
class SASRec(Encoder):
    few_shapes = True

    def __init__(self, settings: Settings, n_users: int) -> None:
        super().__init__(settings, n_users)
        if settings.dim % settings.heads:
            raise SettingsError(f"heads = {settings.heads} must divide dim = {settings.dim}.")
        self.learned_positions = settings.positions == "learned"
        if self.learned_positions:
            self.positions = nn.Parameter(torch.randn(settings.max_history, settings.dim) * 0.02)
        else:
            self.log_slopes = nn.Parameter(torch.linspace(0.5, -1.5, settings.heads))
        self.norm = nn.LayerNorm(settings.dim, eps=1e-12)
        self.drop = Dropout(settings.dropout)
        self.blocks = nn.ModuleList(Block(settings) for _ in range(settings.layers))

    def at(self, x: Tensor, packed: Packed, cells: Tensor) -> Tensor:
        # Training mostly wants nearly every cell; ranking wants one per history.
        most = self.training and 3 * len(cells) > packed.items.numel()
        return super().at(x, packed, cells) if most else self(x, packed, cells)

    def forward(self, x: Tensor, packed: Packed, cells: Tensor | None = None) -> Tensor:
        bias = torch.where(packed.mask[:, None], 0.0, -torch.inf)
        if self.learned_positions:
            x = x + nn.functional.embedding(packed.positions, self.positions)
        else:
            bias = bias - self.log_slopes.exp()[:, None, None] * packed.ages.clamp(min=0).log1p()
        x = self.drop(self.norm(x))
        for block in self.blocks:
            x = block(x, bias, cells if block is self.blocks[-1] else None)
        return x
