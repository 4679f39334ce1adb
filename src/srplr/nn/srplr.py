"""SR-PLR (Yuan et al., IJCAI 2023): a feature network beside a logic network, either optional."""

from functools import cached_property

import torch
from torch import Tensor, nn

from srplr.data.events import TYPE_CODES, Array, Histories
from srplr.errors import SettingsError
from srplr.logic import Beta
from srplr.nn.base import BLOCK_ITEMS, Network
from srplr.nn.batches import Batch, Examples
from srplr.nn.content import ContentTower
from srplr.nn.encoders import encoder_named
from srplr.nn.exposure import PERIODS
from srplr.nn.index import LARGE_CATALOGUE, ItemIndex, is_indexed
from srplr.nn.logic_heads import HEADS
from srplr.nn.losses import full_softmax_loss, sampled_softmax_loss
from srplr.nn.packing import GAP_BUCKETS, Packed, pack
from srplr.nn.products import inner_products
from srplr.settings import Settings

ID_DROPOUT = 0.4  # share of items that a step knows by their content alone, as new ones are
CONTEXT_DROPOUT = 0.05
WIDE = 128  # from this d on, bfloat16 pays on a CPU for any encoder


class SRPLR(Network):
    exposure: Tensor | None  # [items]: each item's `Exposure` in the latest period

    def __init__(
        self, settings: Settings, n_items: int, n_users: int, content: ContentTower | None = None
    ) -> None:
        super().__init__(settings, n_items)
        if not settings.features and settings.logic == "none":
            raise SettingsError("A network needs its features or its logic; both are off.")
        encoder = encoder_named(settings.encoder)(settings, n_users)
        encoder.initialise_items(self.table.weight)
        self.encoder = encoder if settings.features else None
        self.head = HEADS[settings.logic](settings) if settings.logic != "none" else None
        if self.encoder:  # tells the encoder which events are dislikes
            self.dislike_gain = nn.Parameter(torch.zeros(settings.dim))
            self.dislike_shift = nn.Parameter(torch.zeros(settings.dim))
        self.register_buffer("exposure", torch.zeros(n_items) if settings.exposure else None)
        self.content = content
        self.context = (
            EventContext(settings.dim) if self.encoder and settings.event_context else None
        )

    def forward(self, batch: Batch) -> Tensor:
        """Eq. 12."""
        settings, dtype = self.settings, self.product_type
        negated = None
        if self.head and settings.not_operands:
            items, found = batch.untouched(settings.not_operands)
            negated = self._by_reader(self.rows(items))[1], found
        queries, users = self.encode(*batch.packed, negated)
        if self.exposure is not None:  # a target's period picks its column of the exposure
            periods = batch.tensor(batch.examples.exposure.periods(batch.histories.at))
            queries = torch.cat([queries[:, :-1], nn.functional.one_hot(periods, PERIODS)], dim=1)

        def vectors_of(items: Tensor, rows: Tensor) -> Tensor:
            if self.exposure is None:
                return self.item_vectors(rows)
            logits = batch.tensor(batch.examples.exposure.logits(items.cpu().numpy()))
            return torch.cat([self.item_vectors(rows), logits], dim=1)

        if len(batch.negatives):
            negatives = batch.tensor(batch.negatives)
            items = torch.cat([batch.targets, negatives])
            vectors = vectors_of(items, self.rows(items))
            own, others = vectors.split([len(queries), len(negatives)])
            spared = batch.targets[:, None]
            if settings.unseen_negatives:
                spared = torch.cat([spared, batch.seen()], dim=1)
            loss = sampled_softmax_loss(queries, own, others, spared, negatives, dtype)
        else:
            every = torch.arange(self.n_items, device=self.device)
            vectors = vectors_of(every, self.rows(every) if self.content else self.all_rows())
            loss = full_softmax_loss(queries, vectors, batch.targets, dtype)

        if self.head and users and settings.logic_weight:  # Eq. 8
            rows, allowed = self.candidates(batch, 1)
            pair = self.head.embed(self._by_reader(rows)[1])
            vectors, constants = pair.kl_terms()  # KL's user-only term cancels in the difference
            near, far = (constants - (users.joined[:, None] * vectors).sum(-1)).unbind(1)
            logic_loss = (nn.functional.softplus(near - far) * allowed[:, 1]).mean()
            loss = loss + settings.logic_weight * logic_loss
        if settings.norm_penalty:
            norms = self.all_rows().norm() + (self.head.norms() if self.head else 0)
            loss = loss + settings.norm_penalty * norms
        if self.encoder:
            loss = loss + self.encoder.loss(batch, self._features_of)
            loss = loss + self.encoder.penalty(self.all_rows)
        return loss

    def encode(
        self, packed: Packed, cells: Tensor, negated: tuple[Tensor, Tensor] | None = None
    ) -> tuple[Tensor, Beta | None]:
        """Eq. 10's [H_f; H_l] at the given flat cells, and the users' Beta embeddings."""
        (rows, logical), parts, users = self._by_reader(self.rows(packed.items)), [], None
        if self.encoder:
            hidden = self._features(rows, packed, cells)
            if self.settings.cosine:
                hidden = self.settings.cosine * nn.functional.normalize(hidden, dim=-1)
            parts.append(hidden)
        if self.head:
            users = self.head.users(logical, packed, cells, negated)
            parts.append(self.head.user_vectors(users))
        if self.exposure is not None:
            parts.append(torch.ones_like(parts[0][:, :1]))
        return torch.cat(parts, dim=-1), users

    def rows(self, items: Tensor) -> Tensor:
        """[..., d], or [..., 2d] where the features read content and the logic does not."""
        if self.content is None:
            return self.table(items)
        if torch.is_grad_enabled() or self.n_items > LARGE_CATALOGUE:
            return self._described(items)
        return self.described_rows[items]

    @cached_property
    def described_rows(self) -> Tensor:
        blocks = torch.arange(self.n_items, device=self.device).split(BLOCK_ITEMS)
        return torch.cat([self._described(items) for items in blocks])

    def _described(self, items: Tensor) -> Tensor:
        assert self.content
        own = self.table(items)
        kept = torch.rand(*items.shape, 1, device=own.device) >= ID_DROPOUT if self.training else 1
        whole = own * kept + self.content(items)
        return whole if self.settings.network_content == "both" else torch.cat([whole, own], -1)

    def item_vectors(self, rows: Tensor) -> Tensor:
        """Eq. 10's [M; E] for rows of the item table."""
        parts, (own, logical) = [], self._by_reader(rows)
        if self.encoder:
            parts.append(nn.functional.normalize(own, dim=-1) if self.settings.cosine else own)
        if self.head:
            parts.append(self.head.item_vectors(logical))
        return torch.cat(parts, dim=-1) if parts[1:] else parts[0]

    def read(self, histories: Histories) -> tuple[Tensor, Beta | None]:
        """`encode` for whole histories."""
        return self.encode(*self._pack(histories))

    def score(self, histories: Histories) -> Tensor:
        return inner_products(self.queries(histories), self.catalogue)

    def queries(self, histories: Histories) -> Tensor:
        return self.read(histories)[0]

    def taste(self, histories: Histories) -> Beta | None:
        return self.read(histories)[1]

    @cached_property
    def catalogue(self) -> Tensor:
        """Every item's vector, kept until the mode next changes."""
        vectors = self.for_all_items(self.item_vectors, spare_columns=self.exposure is not None)
        if self.exposure is not None:
            vectors[:, -1] = self.exposure
        return vectors

    @cached_property
    def unit_vectors(self) -> tuple[Array, int]:
        if self.encoder and self.settings.cosine and self.settings.network_content != "features":
            return self.catalogue.numpy(), self.settings.dim
        return super().unit_vectors

    @cached_property
    def index(self) -> ItemIndex | None:
        if self.device.type != "cpu" or not is_indexed(self.n_items):
            return None
        prominence = self.catalogue.norm(dim=1) if self.exposure is None else self.exposure
        saved = self.__dict__.pop("saved_index", None)
        return ItemIndex(self.catalogue.numpy(), prominence.numpy(), saved)

    def prepare(self, examples: Examples) -> None:
        if self.exposure is not None:
            self.exposure = torch.tensor(examples.exposure.latest_logits(), device=self.device)

    def resize(self, n_items: int) -> None:
        super().resize(n_items)
        if self.exposure is not None:
            self.exposure = nn.functional.pad(self.exposure, (0, self.n_items - len(self.exposure)))

    def _by_reader(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The feature network's part of `rows`, and the logic's."""
        dim = self.settings.dim
        return (rows, rows) if rows.shape[-1] == dim else (rows[..., :dim], rows[..., dim:])

    def _pack(self, histories: Histories) -> tuple[Packed, Tensor]:
        recent = histories.newest(self.settings.max_history)
        packed, first_cells = pack(recent, self.device, self.training)
        return packed, torch.from_numpy(first_cells + recent.lengths - 1).to(self.device)

    def _features_of(self, histories: Histories) -> Tensor:
        packed, cells = self._pack(histories)
        return self._features(self._by_reader(self.rows(packed.items))[0], packed, cells)

    def _features(self, rows: Tensor, packed: Packed, cells: Tensor) -> Tensor:
        assert self.encoder
        if self.training or not packed.all_liked:  # processes must all have every gradient
            shift = self.dislike_shift.addcmul(rows, self.dislike_gain)
            rows = rows.addcmul(packed.disliked[..., None], shift)
        if self.context is not None:
            rows = rows + self.context(packed)
        pays = rows.is_cuda or self.encoder.few_shapes or self.settings.dim >= WIDE
        if self.product_type == torch.bfloat16 and pays:
            with torch.autocast(rows.device.type, torch.bfloat16):
                return self.encoder.at(rows, packed, cells).float()
        return self.encoder.at(rows, packed, cells)


class EventContext(nn.Module):
    """A vector for each event's type, and one for the time until the next event or the request."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.types = nn.Parameter(torch.zeros(TYPE_CODES, dim))
        self.gaps = nn.Parameter(torch.zeros(GAP_BUCKETS, dim))

    def forward(self, packed: Packed) -> Tensor:
        if packed.types is None or packed.gaps is None:
            return self.types[0] + self.gaps[0]
        types, gaps = packed.types, packed.gaps
        if self.training:  # so that row 0 learns to stand for "not known"
            known = torch.rand(gaps.shape, device=gaps.device) >= CONTEXT_DROPOUT
            types, gaps = types * known, gaps * known
        return nn.functional.embedding(types, self.types) + nn.functional.embedding(gaps, self.gaps)
