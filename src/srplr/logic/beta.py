"""Vectors of independent Beta distributions, with the paper's operators (Eq. 2 to 7 and 9)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from srplr.logic.special import digamma

FLOOR, CEILING = 0.05, 1e9
LOGIT_BOUND = 15.0


@dataclass(frozen=True, eq=False)
class Beta:
    """Embeddings with positive parameters [..., d]. `~`, `&` and `|` are NOT, AND and OR."""

    alpha: Tensor
    beta: Tensor

    @classmethod
    def clamped(cls, raw: Tensor) -> Beta:
        """Eq. 1: any [α; β] of shape [..., 2d], clamped into the valid range."""
        return cls.split(nn.functional.hardtanh(raw, FLOOR, CEILING))

    @classmethod
    def split(cls, joined: Tensor) -> Beta:
        alpha, beta = joined.chunk(2, dim=-1)
        return cls(alpha, beta)

    @classmethod
    def stack(cls, *operands: Beta) -> Beta:
        """Operands side by side, as [..., operands, d]."""
        joined = torch.broadcast_tensors(*(operand.joined for operand in operands))
        return cls.split(torch.stack(joined, dim=-2))

    @property
    def joined(self) -> Tensor:
        return torch.cat([self.alpha, self.beta], dim=-1)

    @property
    def mean(self) -> Tensor:
        return self.alpha / (self.alpha + self.beta)

    @property
    def concentration(self) -> Tensor:
        return self.alpha + self.beta

    def to_dict(self) -> dict[str, list[float]]:
        return {
            name: getattr(self, name).tolist()
            for name in ("alpha", "beta", "mean", "concentration")
        }

    def __getitem__(self, index: Any) -> Beta:
        return Beta(self.alpha[index], self.beta[index])

    def __invert__(self) -> Beta:
        return Beta(self.alpha.reciprocal(), self.beta.reciprocal())

    def __and__(self, other: Beta) -> Beta:
        return conjunction(Beta.stack(self, other))

    def __or__(self, other: Beta) -> Beta:
        return disjunction(Beta.stack(self, other))

    def log_normaliser(self) -> Tensor:
        """ln B(α, β), summed over dimensions."""
        return (self.alpha.lgamma() + self.beta.lgamma() - self.concentration.lgamma()).sum(-1)

    def kl_terms(self) -> tuple[Tensor, Tensor]:
        """(v, c) such that KL(self ‖ u) = u.log_normaliser() − u.joined · v + c, for every u."""
        total = digamma(self.concentration)
        vector = torch.cat([digamma(self.alpha) - total, digamma(self.beta) - total], dim=-1)
        # c = θ·v − ln B(θ), and v is the gradient of ln B, so only v's own gradient is left.
        fixed = Beta(self.alpha.detach(), self.beta.detach())
        return vector, (fixed.joined * vector).sum(-1) - fixed.log_normaliser()

    def symmetric_terms(self) -> Tensor:
        """[θ; s; θ·s], where θ = [α; β] and s is the vector of `kl_terms`. See `symmetric_kl`."""
        vector = self.kl_terms()[0]
        return torch.cat(
            [self.joined, vector, (self.joined * vector).sum(-1, keepdim=True)], dim=-1
        )


class Attention(nn.Module):
    """Eq. 5: an operand's logit in each dimension, softly bounded so that exp cannot overflow."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.layer = nn.Linear(2 * dim, dim)

    def forward(self, operands: Beta) -> Tensor:
        return LOGIT_BOUND * torch.tanh(self.layer(operands.joined).float() / LOGIT_BOUND)


Weighing = Callable[[Beta], Tensor] | None


def weighted_terms(operands: Beta, attention: Weighing = None) -> Tensor:
    """[w·α; w·β; w] for each operand. Any sum of these is an AND: see `from_terms`."""
    weights = attention(operands).exp() if attention else torch.ones_like(operands.alpha)
    return torch.cat([weights * operands.alpha, weights * operands.beta, weights], dim=-1)


def from_terms(total: Tensor) -> Beta:
    alpha, beta, weight = total.chunk(3, dim=-1)
    return Beta(alpha / weight, beta / weight)


def conjunction(operands: Beta, attention: Weighing = None, mask: Tensor | None = None) -> Beta:
    """Eq. 3 and 4: AND over [..., operands, d]. Operands where `mask` is false weigh nothing."""
    terms = weighted_terms(operands, attention)
    return from_terms((terms if mask is None else terms.where(mask[..., None], 0)).sum(-2))


def disjunction(operands: Beta, attention: Weighing = None, mask: Tensor | None = None) -> Beta:
    """OR by De Morgan's law."""
    return ~conjunction(~operands, attention, mask)


def kl(p: Beta, q: Beta) -> Tensor:
    """Eq. 7: KL(p ‖ q), summed over dimensions. Leading shapes broadcast."""
    vector, constant = p.kl_terms()
    return q.log_normaliser() - (q.joined * vector).sum(-1) + constant


def kl_to_all(items: Beta, users: Beta) -> Tensor:
    """KL(item ‖ user) as [users, items], by one matrix product."""
    vectors, constants = items.kl_terms()
    return users.log_normaliser()[:, None] - users.joined @ vectors.T + constants


def symmetric_kl(first: Tensor, second: Tensor) -> Tensor:
    """KL(p ‖ q) + KL(q ‖ p) as [..., m, n], from `symmetric_terms` [..., m, ·] and [..., n, ·].

    The normalisers cancel, leaving (θ_p − θ_q) · (s_p − s_q).
    """
    swapped = second[..., :-1].roll(second.shape[-1] // 2, dims=-1)
    return first[..., -1:] + second[..., -1:].mT - first[..., :-1] @ swapped.mT
