"""Sparse tables with a row per item, as signals that read content change and save them."""

from collections.abc import Mapping

import numpy as np
from scipy import sparse

from srplr.data.events import Array


def with_rows(table: sparse.csr_array, codes: Array, rows: sparse.csr_array) -> sparse.csr_array:
    """The table with `rows` in the place of these codes' own. Any skipped row is empty."""
    size = table.shape[0]
    if np.array_equal(codes, size + np.arange(len(codes))):
        return sparse.vstack([table, rows], format="csr")
    empty = sparse.csr_array((1, table.shape[1]), dtype=table.dtype)
    sources = np.minimum(np.arange(max(size, codes.max(initial=-1) + 1)), size)
    sources[codes] = size + 1 + np.arange(len(codes))
    return sparse.vstack([table, empty, rows], format="csr")[sources]


def with_vectors(table: Array, codes: Array, rows: Array) -> Array:
    table = np.pad(table, [(0, max(codes.max(initial=-1) + 1 - len(table), 0)), (0, 0)])
    table[codes] = rows
    return table


def already_hold(
    table: sparse.csr_array, vectors: Array, codes: Array, rows: sparse.csr_array, own: Array
) -> bool:
    """Whether the tables have all these codes, with just these `rows` and `own` vectors."""
    return (
        bool((codes < table.shape[0]).all())
        and not (table[codes] != rows).nnz
        and np.array_equal(vectors[codes], own.astype(vectors.dtype))
    )


def to_arrays(name: str, table: sparse.csr_array) -> dict[str, Array]:
    return {f"{name}.{part}": np.asarray(getattr(table, part)) for part in _PARTS}


def from_arrays(name: str, state: Mapping[str, Array]) -> sparse.csr_array:
    *parts, shape = (state[f"{name}.{part}"] for part in _PARTS)
    return sparse.csr_array(tuple(parts), tuple(shape))


_PARTS = ("data", "indices", "indptr", "shape")
