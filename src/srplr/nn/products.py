"""The products of users' vectors with items', by the route fastest for their shape."""

import numpy as np
import torch
from torch import Tensor, nn

from srplr.data.events import Array
from srplr.jit import summing_kernel

FEWEST_ROWS = 8
_ONEDNN = torch.backends.mkldnn.is_available() and torch.cpu.get_capabilities().get("avx512_f")


def inner_products(queries: Tensor, vectors: Tensor) -> Tensor:
    """[B, items]. oneDNN uses AVX-512 on every maker's processors, which MKL does not."""
    plain = queries.is_cpu and queries.dtype == torch.float32 and vectors.is_contiguous()
    if plain and len(queries) < FEWEST_ROWS:  # MKL stalls once the vectors leave the cache
        own, every = queries.detach().numpy()[None], np.arange(len(vectors))[None]
        return torch.from_numpy(products_at(own, vectors.numpy(), every)[0])
    if _ONEDNN and plain:
        return nn.functional.linear(queries.to_mkldnn(), vectors).to_dense()
    return queries @ vectors.T


@summing_kernel
def products_at(queries: Array, vectors: Array, items: Array) -> Array:
    """[B, Q, M] from queries [B, Q, D] and the first D columns of the items [B or 1, M].

    An item without a vector gives 0.
    """
    out = np.zeros((len(queries), queries.shape[1], items.shape[1]), np.float32)
    for row in range(len(queries)):
        for place, item in enumerate(items[row % len(items)]):
            for query in range(queries.shape[1] if 0 <= item < len(vectors) else 0):
                total = np.float32(0)
                for column in range(queries.shape[2]):
                    total += queries[row, query, column] * vectors[item, column]
                out[row, query, place] = total
    return out
