"""SR-PLR (Yuan et al., IJCAI 2023): a feature network beside a logic network, either optional."""

from collections.abc import Callable
from functools import cached_property
from typing import Self

import torch
from torch import Tensor, nn

from srplr.data.events import Array, Histories
from srplr.encoders import build_encoder
from srplr.errors import SettingsError
from srplr.logic import Beta, conjunction
from srplr.logic.beta import symmetric_kl
from srplr.nn.base import Network, Scores
from srplr.nn.batches import Batch
from srplr.nn.logic_heads import HEADS
from srplr.nn.losses import contrastive_loss, full_softmax_loss, sampled_softmax_loss
from srplr.nn.packing import Packed, pack
from srplr.nn.products import inner_products, laid_out
from srplr.settings import Settings

CONTRAST_SAMPLES = 256  # DuoRec's own batch size, which sets its number of negatives
NARROW_BELOW = 128  # on a CPU, compiling a bfloat16 kernel per shape then costs more than it saves


class SRPLR(Network):
    def __init__(self, settings: Settings, n_items: int, n_users: int) -> None:
        super().__init__(settings, n_items)
        if not settings.features and settings.logic == "none":
            raise SettingsError("A network needs its features or its logic; both are off.")
        encoder = build_encoder(settings, n_users)
        encoder.initialise_items(self.table.weight)
        self.encoder = encoder if settings.features else None
        self.head = HEADS[settings.logic](settings) if settings.logic != "none" else None
        if self.encoder:  # tells the encoder which events are dislikes
            self.dislike_gain = nn.Parameter(torch.zeros(settings.dim))
            self.dislike_shift = nn.Parameter(torch.zeros(settings.dim))

    def forward(self, batch: Batch) -> Tensor:
        """Eq. 12."""
        settings, dtype = self.settings, self.product_type
        negated = None
        if self.head and settings.not_operands:
            items, found = batch.untouched(settings.not_operands)
            negated = self.table(items), found
        queries, users = self.encode(*batch.packed, negated)

        if len(batch.negatives):
            negatives = batch.tensor(batch.negatives)
            vectors = self.item_vectors(self.table(torch.cat([batch.targets, negatives])))
            own, others = vectors.split([len(queries), len(negatives)])
            spared = batch.targets[:, None]
            if settings.spare_seen:
                spared = torch.cat([spared, batch.seen()], dim=1)
            loss = sampled_softmax_loss(queries, own, others, spared, negatives, dtype)
        else:
            vectors = self.item_vectors(self.all_rows())
            loss = full_softmax_loss(queries, vectors, batch.targets, dtype)

        if self.head and users and settings.logic_weight:  # Eq. 8
            rows, allowed = self.candidates(batch, 1)
            pair = self.head.embed(rows)
            vectors, constants = pair.kl_terms()  # KL's user-only term cancels in the difference
            near, far = (constants - (users.joined[:, None] * vectors).sum(-1)).unbind(1)
            logic_loss = (nn.functional.softplus(near - far) * allowed[:, 1]).mean()
            loss = loss + settings.logic_weight * logic_loss
        if settings.norm_penalty:
            norms = self.all_rows().norm() + (self.head.norms() if self.head else 0)
            loss = loss + settings.norm_penalty * norms
        if self.encoder and settings.contrast_weight:
            loss = loss + settings.contrast_weight * self._contrast(batch)
        return loss + self.encoder.penalty(self.table.weight) if self.encoder else loss

    def encode(
        self, packed: Packed, cells: Tensor, negated: tuple[Tensor, Tensor] | None = None
    ) -> tuple[Tensor, Beta | None]:
        """Eq. 10's [H_f; H_l] at the given flat cells, and the users' Beta embeddings."""
        rows, parts, users = self.table(packed.items), [], None
        if self.encoder:
            hidden = self._features(rows, packed, cells)
            if self.settings.cosine:
                hidden = self.settings.cosine * nn.functional.normalize(hidden, dim=-1)
            parts.append(hidden)
        if self.head:
            users = self.head.users(rows, packed, cells, negated)
            parts.append(self.head.user_vectors(users))
        return torch.cat(parts, dim=-1), users

    def item_vectors(self, rows: Tensor) -> Tensor:
        """Eq. 10's [M; E] for rows of the item table."""
        parts = []
        if self.encoder:
            parts.append(nn.functional.normalize(rows, dim=-1) if self.settings.cosine else rows)
        if self.head:
            parts.append(self.head.item_vectors(self.head.embed(rows)))
        return torch.cat(parts, dim=-1)

    def read(self, histories: Histories) -> tuple[Tensor, Beta | None]:
        """`encode` for whole histories."""
        return self.encode(*self._pack(histories))

    def score(self, histories: Histories) -> Scores:
        return Scores(inner_products(self.read(histories)[0], self.catalogue))

    def taste(self, histories: Histories) -> Beta | None:
        return self.read(histories)[1]

    def affinity(self, items: Array) -> Tensor | None:
        """With logic: minus the KL divergence to the items' AND, taken in both directions."""
        if not self.head:
            return super().affinity(items)
        both = conjunction(self.head.embed(self.table.weight[items.tolist()]), self.head.attention)
        return -symmetric_kl(self._symmetric_terms, both.symmetric_terms()[None])[:, 0]

    @cached_property
    def catalogue(self) -> Tensor:
        """Every item's vector, kept until the mode next changes."""
        return laid_out(self._for_all_items(self.item_vectors))

    @cached_property
    def _symmetric_terms(self) -> Tensor:
        head = self.head
        assert head
        return self._for_all_items(lambda rows: head.embed(rows).symmetric_terms())

    @torch.no_grad()
    def _for_all_items(self, of: Callable[[Tensor], Tensor]) -> Tensor:
        return torch.cat([of(rows) for rows in self.table.weight.split(65_536)])

    def train(self, mode: bool = True) -> Self:
        for cache in ("catalogue", "_symmetric_terms"):
            self.__dict__.pop(cache, None)
        return super().train(mode)

    def _pack(self, histories: Histories) -> tuple[Packed, Tensor]:
        recent = histories.newest(self.settings.max_history)
        packed, first_cells = pack(recent, self.device)
        return packed, torch.from_numpy(first_cells + recent.lengths - 1).to(self.device)

    def _features(self, rows: Tensor, packed: Packed, cells: Tensor) -> Tensor:
        assert self.encoder
        rows = rows.addcmul(
            packed.disliked[..., None], self.dislike_shift.addcmul(rows, self.dislike_gain)
        )
        wide = rows.is_cuda or self.settings.dim >= NARROW_BELOW
        if self.product_type == torch.bfloat16 and wide:
            with torch.autocast(rows.device.type, torch.bfloat16):
                return self.encoder.at(rows, packed, cells).float()
        return self.encoder.at(rows, packed, cells)

    def _contrast(self, batch: Batch) -> Tensor:
        """DuoRec: a history under fresh dropout, against another history with the same target."""
        rows = batch.rng.permutation(len(batch.events))[:CONTRAST_SAMPLES]
        partners = batch.examples.partners(batch.events[rows], batch.rng)
        views = []
        for histories in (batch.histories[rows], batch.examples.sequences.before(partners)):
            packed, cells = self._pack(histories)
            views.append(self._features(self.table(packed.items), packed, cells))
        return contrastive_loss(*views)
