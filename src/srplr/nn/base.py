"""What ranking needs from a model, and what training needs from a network."""

from collections.abc import Iterable
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from srplr.data.events import Array, Histories
from srplr.logic import Beta
from srplr.nn.batches import Batch
from srplr.settings import Settings


class Scores:
    """A model's view of B histories: a score for every item, then a final one for a few."""

    def __init__(self, coarse: Tensor) -> None:
        self.coarse = coarse  # [B, items]

    def final(self, candidates: Tensor) -> Tensor:
        """[B, P]: the log-probability that each candidate comes next."""
        # log_softmax is one fused pass, and so the faster way to the normaliser.
        normaliser = self.coarse[:, :1] - self.coarse.log_softmax(1)[:, :1]
        return self.coarse.gather(1, candidates).double() - normaliser


class Model(nn.Module):
    n_items: int
    pool = 0  # candidates to rescore; 0 where `coarse` is already in the final order

    def score(self, histories: Histories) -> Scores:
        """Score non-empty histories."""
        raise NotImplementedError

    def affinity(self, items: Array) -> Tensor | None:
        """[items]: how alike each item is to all of these at once, on any scale. None: unknown."""
        return None

    def taste(self, histories: Histories) -> Beta | None:
        """Each history's Beta embedding, if the model has logic."""
        return None


class Network(Model):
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
        if self.training and self.settings.bfloat16 and _has_bfloat16(self.device):
            return torch.bfloat16
        return self.table.weight.dtype

    def forward(self, batch: Batch) -> Tensor:
        raise NotImplementedError

    def parameter_groups(self, parameters: Iterable[nn.Parameter]) -> list[dict[str, Any]]:
        """Adam's groups, for a network whose definition includes weight decay."""
        return [{"params": list(parameters)}]

    def affinity(self, items: Array) -> Tensor | None:
        vectors = self.table.weight
        centre = nn.functional.normalize(vectors[items.tolist()], dim=1).mean(0)
        return vectors @ centre / vectors.norm(dim=1).clamp(min=1e-12)

    def all_rows(self) -> Tensor:
        """The whole item table, for a loss. Only a lookup gives a sparse gradient."""
        if self.settings.sparse:
            return self.table(torch.arange(self.n_items, device=self.device))
        return self.table.weight

    def candidates(self, batch: Batch, count: int) -> tuple[Tensor, Tensor]:
        """Rows [T, 1 + count, d] of each target and its negatives, and which of them are real."""
        negatives, found = batch.untouched(count)
        items = torch.cat([batch.targets[:, None], negatives], dim=1)
        return self.table(items), nn.functional.pad(found, (1, 0), value=True)


@cache
def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
