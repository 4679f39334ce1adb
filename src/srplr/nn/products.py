"""The product of users' vectors with the whole catalogue, by the route fastest for its shape."""

import numpy as np
import torch
from torch import Tensor, nn

# Past this many items the catalogue outgrows the cache, and is faster to read column by column.
CACHED_ITEMS = 50_000
FEWEST_ROWS = 8
_ONEDNN = torch.backends.mkldnn.is_available() and torch.cpu.get_capabilities().get("avx512_f")


def laid_out(vectors: Tensor) -> Tensor:
    """The same [items, D] vectors, in the layout that `inner_products` reads fastest."""
    return vectors.T.contiguous().T if len(vectors) > CACHED_ITEMS else vectors


def inner_products(queries: Tensor, vectors: Tensor) -> Tensor:
    """[B, items]. oneDNN uses AVX-512 on every maker's processors, which MKL does not."""
    plain = queries.is_cpu and queries.dtype == torch.float32 and vectors.is_contiguous()
    if plain and len(queries) == 1:  # MKL's product stalls once the catalogue leaves the cache
        return torch.from_numpy(np.vecdot(vectors.numpy(), queries.detach().numpy()))[None]
    if _ONEDNN and plain and len(queries) >= FEWEST_ROWS:
        return nn.functional.linear(queries.to_mkldnn(), vectors).to_dense()
    return queries @ vectors.T
