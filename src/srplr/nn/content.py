"""The item tower's content: an item's words, categories and own vectors as one more vector."""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn

from srplr.data.events import Array, offsets_of, spans

WORD_STD = 0.02


class ContentTower(nn.Module):
    """A weighted bag of word vectors, plus a linear map of the item's dense vector."""

    def __init__(self, bags: csr_array, vectors: Array, dim: int) -> None:
        super().__init__()
        self.words = nn.Parameter(torch.randn(bags.shape[1], dim) * WORD_STD)
        width = vectors.shape[1]
        self.projection = nn.Parameter(torch.randn(width, dim) * WORD_STD) if width else None
        self.bags, self.vectors = bags, vectors  # [items, words], [items, width]

    def forward(self, items: Tensor) -> Tensor:
        """[...] codes to [..., d]."""
        codes, places = np.unique(items.cpu().numpy(), return_inverse=True)
        starts, ends = self.bags.indptr[codes], self.bags.indptr[codes + 1]
        cells, device = spans(starts, ends)[1], self.words.device
        rows = nn.functional.embedding_bag(
            torch.from_numpy(self.bags.indices[cells]).to(device, torch.int64),
            self.words,
            torch.from_numpy(offsets_of(ends - starts)[:-1]).to(device),
            mode="sum",
            per_sample_weights=torch.from_numpy(self.bags.data[cells]).to(device),
        )
        if self.projection is not None:
            rows = rows + torch.from_numpy(self.vectors[codes]).to(rows) @ self.projection
        return nn.functional.embedding(torch.from_numpy(places).to(device).view(items.shape), rows)
