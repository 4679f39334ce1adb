"""What training and ranking need from a network."""

from collections.abc import Callable
from functools import cache, cached_property, partial
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from srplr.data.events import Array, Histories
from srplr.logic import Beta
from srplr.nn.batches import Batch, Examples
from srplr.nn.index import ItemIndex
from srplr.nn.products import products_at
from srplr.settings import Settings

BLOCK_ITEMS = 4096  # whose temporaries stay in the cache


class Network(nn.Module):
    """A model that the training loop fits. Calling it gives the mean loss of a batch."""

    def __init__(self, settings: Settings, n_items: int) -> None:
        super().__init__()
        self.settings, self.n_items = settings, n_items
        self.table = nn.Embedding(n_items, settings.dim, sparse=settings.sparse)

    @property
    def device(self) -> torch.device:
        return self.table.weight.device

    @property
    def product_type(self) -> torch.dtype:
        """The type of the large matrix products. Weights and Beta functions stay as they are."""
        if self.training and self.settings.bfloat16 and has_bfloat16(self.device):
            return torch.bfloat16
        return self.table.weight.dtype

    def forward(self, batch: Batch) -> Tensor:
        raise NotImplementedError

    def weight_decay(self, parameter: Tensor) -> float:
        """Adam's, for a network whose definition includes one."""
        return 0.0

    def score(self, histories: Histories) -> Tensor:
        """Logits [B, items] for non-empty histories."""
        raise NotImplementedError

    def queries(self, histories: Histories) -> Tensor:
        """[B, D], for a network that has an `index`."""
        raise NotImplementedError

    @cached_property
    def index(self) -> ItemIndex | None:
        """Of the items' vectors, if they are many and the logits are their inner products."""
        return None

    def cosines(self, items: Array, others: Array) -> Array:
        """[B, Q, M], of the vectors of items [B, Q] and others [B, M]. 0 for one that has none."""
        vectors, width = self.unit_vectors
        own = vectors.take(items, axis=0, mode="clip")[..., :width]
        return products_at(
            own * ((items >= 0) & (items < len(vectors)))[..., None], vectors, others
        )

    def taste(self, histories: Histories) -> Beta | None:
        """Each history's Beta embedding, if the network has logic."""
        return None

    def prepare(self, examples: Examples) -> None:
        """Take from the examples what is counted, not trained."""

    def rows(self, items: Tensor) -> Tensor:
        return self.table(items)

    @cached_property
    def unit_vectors(self) -> tuple[Array, int]:
        """A table whose rows begin with the items' vectors at unit length, and their width."""
        vectors = self.for_all_items(partial(nn.functional.normalize, dim=1)).cpu().numpy()
        return vectors, vectors.shape[1]

    @torch.no_grad()
    def for_all_items(self, of: Callable[[Tensor], Tensor], spare_columns: int = 0) -> Tensor:
        """[items, ·]: a function of the items' rows."""
        every = torch.arange(self.n_items, device=self.device)
        first = of(self.rows(every[:1]))
        table = first.new_empty(self.n_items, first.shape[1] + spare_columns)
        for items, part in zip(every.split(BLOCK_ITEMS), table.split(BLOCK_ITEMS), strict=True):
            part[:, : first.shape[1]] = of(self.rows(items))
        return table

    def train(self, mode: bool = True) -> Self:
        """Also drops what was computed from the weights."""
        for name in ("unit_vectors", "catalogue", "described_rows", "index", "saved_index"):
            self.__dict__.pop(name, None)
        return super().train(mode)

    def resize(self, n_items: int) -> None:
        """Give new items rows of zeros."""
        if n_items > self.n_items:
            weight = self.table.weight.detach()
            # NumPy's zeros take no memory until they are written.
            wider = torch.from_numpy(np.zeros((n_items, weight.shape[1]), np.float32)).to(weight)
            wider[: len(weight)] = weight
            self.table.weight = nn.Parameter(wider)
            self.n_items = self.table.num_embeddings = n_items

    def all_rows(self) -> Tensor:
        """The whole item table, for a loss. Only a lookup gives a sparse gradient."""
        if self.settings.sparse:
            return self.table(torch.arange(self.n_items, device=self.device))
        return self.table.weight

    def candidates(self, batch: Batch, count: int) -> tuple[Tensor, Tensor]:
        """Rows [T, 1 + count, d] of each target and its negatives, and which of them are real."""
        negatives, found = batch.untouched(count)
        items = torch.cat([batch.targets[:, None], negatives], dim=1)
        return self.rows(items), nn.functional.pad(found, (1, 0), value=True)


@cache
def has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
