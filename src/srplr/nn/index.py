"""The items with the greatest inner products, among so many that scoring all is slow."""

import importlib
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from srplr.data.events import Array
from srplr.nn.products import products_at

LARGE_CATALOGUE = 100_000  # items
TRAINING_ITEMS = 6000  # whose vectors set the 16 levels of each code
SHARING = 2  # dimensions to a code
FEW_ITEMS = 6000  # among so few, exact products are quicker than a search


def is_indexed(n_items: int) -> bool:
    """On macOS, the OpenMP libraries of Faiss and PyTorch crash in one process."""
    return n_items > LARGE_CATALOGUE and sys.platform != "darwin"


def _faiss() -> Any:
    """Imported only for a large catalogue."""
    return importlib.import_module("faiss")


class ItemIndex:
    """Faiss scans 4-bit codes of all items. Unlike a graph, they are quickly made anew after
    training, and a narrow filter cannot cut an item off.
    """

    def __init__(
        self, vectors: Array, prominence: Array, saved: Mapping[str, Array] | None = None
    ) -> None:
        """`saved` is the `state` of an index of the same vectors [items, D].

        The codes must fit the few items that often win, which `prominence` [items] ranks first.
        """
        faiss = _faiss()
        self._vectors, (n_items, width) = vectors, vectors.shape
        self._codes = -(-(width - 1) // SHARING) + 1
        plain = faiss.IndexPQ(self._codes * SHARING, self._codes, 4, faiss.METRIC_INNER_PRODUCT)
        if saved:
            faiss.copy_array_to_vector(saved["levels"], plain.pq.centroids)
            plain.is_trained, codes = True, saved["codes"]
        else:
            plain.pq.cp.min_points_per_centroid, plain.pq.cp.niter = 1, 10
            ranks = np.unique(np.geomspace(1, n_items, TRAINING_ITEMS).astype(int)) - 1
            plain.train(self._padded(vectors[np.argsort(-prominence)[ranks]]))
            blocks = np.array_split(vectors, n_items // 16_384 + 1)
            codes = np.concatenate([plain.sa_encode(self._padded(block)) for block in blocks])
        plain.add_sa_codes(codes)
        self.state = {"levels": faiss.vector_to_array(plain.pq.centroids), "codes": codes}
        self._scan = faiss.IndexPQFastScan(plain)
        self._scan.orig_codes = None  # it points into `plain`

    def products(self, queries: Array, items: Array) -> Array:
        """Exact, of queries [B, D] with items [B or 1, M]. A code beyond the index gives 0."""
        return products_at(queries[:, None], self._vectors, items)[:, 0]

    def search(self, queries: Array, count: int, among: Array | None = None) -> Array:
        """[B, count]: about the best items where `among` is true, with −1 if there are fewer."""
        faiss = _faiss()
        if among is None:
            return self._scan.search(self._padded(queries), count)[1]
        among = among[: len(self._vectors)]
        if np.count_nonzero(among) <= max(FEW_ITEMS, count):
            items = np.flatnonzero(among)
            return items[np.argsort(-self.products(queries, items[None]))[:, :count]]
        bits = np.packbits(among, bitorder="little")
        selector = faiss.IDSelectorBitmap(len(bits), faiss.swig_ptr(bits))
        return self._scan.search(
            self._padded(queries), count, params=faiss.SearchParameters(sel=selector)
        )[1]

    def _padded(self, rows: Array) -> Array:
        """The last dimension gets a code of its own: it may be a popularity, which weighs most."""
        padded = np.zeros((len(rows), self._codes * SHARING), np.float32)
        padded[:, : rows.shape[1] - 1], padded[:, -1] = rows[:, :-1], rows[:, -1]
        return padded
