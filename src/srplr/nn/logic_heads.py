"""The logic network: items as Beta embeddings, a user as the AND of their history."""

import math
from typing import ClassVar

import torch
from torch import Tensor, nn

from srplr.logic.beta import Attention, Beta, from_terms, weighted_terms
from srplr.nn.encoders.layers import Dropout
from srplr.nn.means import ClampedMeans
from srplr.nn.packing import Packed
from srplr.settings import Settings
from srplr.settings.parts import ClampSettings, LogicSettings

KL_SCALE = 4.0
PADDING_FACTOR = -10_000 * 0.05  # the authors' mask, times their τ


class LogicHead(nn.Module):
    """Gives users and items vectors whose inner product is the logic's part of the score."""

    parts: ClassVar[tuple[type, ...]] = (LogicSettings,)

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.dim = settings.logic_dim or settings.dim
        self.transfer = nn.Linear(settings.dim, 2 * self.dim, bias=False)  # [W_α; W_β]
        self.attention = Attention(self.dim) if settings.attention else None
        self.drop = Dropout(settings.logic_dropout)
        if settings.transfer_init == "xavier":
            for matrix in self.transfer.weight.chunk(2):
                nn.init.xavier_uniform_(matrix)
        else:
            nn.init.normal_(self.transfer.weight, std=0.02)

    def embed(self, rows: Tensor) -> Beta:
        """Eq. 1: rows of the item table as Beta embeddings."""
        raise NotImplementedError

    def user_vectors(self, users: Beta) -> Tensor:
        raise NotImplementedError

    def item_vectors(self, rows: Tensor) -> Tensor:
        raise NotImplementedError

    def reach(self, packed: Packed) -> Tensor:
        """[R, W, W]: how much cell j counts in the AND at cell i, before attention."""
        return packed.mask.float()

    def users(
        self, rows: Tensor, packed: Packed, cells: Tensor, negated: tuple[Tensor, Tensor] | None
    ) -> Beta:
        """Eq. 6 at the given flat cells, with dislikes as NOT operands.

        `negated` holds further NOT operands: their rows [T, k, d], and which are real [T, k].
        """
        operands = self.embed(self.drop(rows))
        if not packed.all_liked:
            mixed = operands.joined.lerp((~operands).joined, packed.disliked[..., None])
            operands = Beta.split(mixed)
        prefixes = self.reach(packed) @ weighted_terms(operands, self.attention)
        total = prefixes.flatten(0, 1).index_select(0, cells)
        if negated is not None:
            terms = weighted_terms(~self.embed(negated[0]), self.attention)
            total = total + (negated[1][:, None].to(terms.dtype) @ terms)[:, 0]
        return from_terms(self.with_padding(total, packed, cells))

    def with_padding(self, total: Tensor, packed: Packed, cells: Tensor) -> Tensor:
        return total

    def norms(self) -> Tensor:
        attention = [self.attention.layer.weight] if self.attention else []
        return torch.stack([w.norm() for w in (*self.transfer.weight.chunk(2), *attention)]).sum()


class MeanHead(LogicHead):
    """The paper's head (Eq. 9 and 10): the product of the user's and the item's means."""

    parts = (LogicSettings, ClampSettings)

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.offset, self.width = settings.clamp_offset, settings.max_history
        self.padding = None
        if settings.padded_and:
            self.padding = nn.Parameter(torch.randn(settings.dim) * 0.02)
            self.padding_logits = nn.Linear(2 * self.dim, self.dim, bias=False)
            nn.init.normal_(self.padding_logits.weight, std=0.02)

    def with_padding(self, total: Tensor, packed: Packed, cells: Tensor) -> Tensor:
        """The authors' code multiplies the logits by its mask, where it should add the mask.

        In most dimensions, padding so starts with nearly all the weight or nearly none.
        """
        if self.padding is None:
            return total
        padded = self.width - 1 - packed.positions.flatten().index_select(0, cells)
        return total + padded[:, None] * weighted_terms(
            self.embed(self.padding),
            lambda beta: (PADDING_FACTOR * self.padding_logits(beta.joined)).clamp(-30, 30),
        )

    def norms(self) -> Tensor:
        return super().norms() + (0 if self.padding is None else self.padding_logits.weight.norm())

    def embed(self, rows: Tensor) -> Beta:
        return Beta.clamped(self.transfer(rows) + self.offset)

    def user_vectors(self, users: Beta) -> Tensor:
        return users.mean

    def item_vectors(self, rows: Tensor) -> Tensor:
        if self.training and rows.is_cpu and rows.dtype == torch.float32:
            return ClampedMeans.apply(self.transfer(rows), self.offset)
        return self.embed(rows).mean


class KLHead(LogicHead):
    """Scores by −KL(item ‖ user), with older operands fading in AND.

    Parameters stay above 0.5, so NOT gives at most 2 and cannot swamp AND's average. Their size
    and the score's scale are fixed: left to learn, they overfit before the features have learned.
    """

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.log_decay = nn.Parameter(torch.tensor(math.log(0.3)))
        self.scale = KL_SCALE / self.dim

    def embed(self, rows: Tensor) -> Beta:
        raw = nn.functional.normalize(self.transfer(rows), dim=-1) * (2 * self.dim) ** 0.5
        return Beta.split(nn.functional.softplus(raw) + 0.5)

    def reach(self, packed: Packed) -> Tensor:
        return packed.mask * torch.exp(-self.log_decay.exp() * packed.ages.clamp(min=0))

    def user_vectors(self, users: Beta) -> Tensor:
        # KL's user-only term is the same for all items, so it is left out.
        return nn.functional.pad(users.joined, (0, 1), value=-1.0) * self.scale

    def item_vectors(self, rows: Tensor) -> Tensor:
        vector, constant = self.embed(rows).kl_terms()
        return torch.cat([vector, constant[..., None]], dim=-1)


HEADS: dict[str, type[LogicHead]] = {"mean": MeanHead, "kl": KLHead}
