"""What the network reads of each item: a bag of its commoner terms, and its own vectors."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from srplr.data.catalogue import Catalogue
from srplr.data.events import Array
from srplr.data.terms import BLOCK, TermWeights, own_vectors, term_bits, terms, vector_widths
from srplr.nn.content import ContentTower
from srplr.signals import item_rows

MOST_TERMS = 30_000


@dataclass(eq=False)
class ItemBags:
    weights: TermWeights  # whose `shared` terms are the vocabulary
    widths: dict[str, int]
    table: sparse.csr_array  # [items, vocabulary]
    vectors: Array  # float16 [items, Σ widths]
    columns: list[str] | None = None  # that it reads; by default, all

    @classmethod
    def of(cls, catalogue: Catalogue, columns: list[str]) -> Self | None:
        """None if the items share no term and have no vectors in these columns."""
        every = np.arange(len(catalogue))
        widths = {name: n for name, n in vector_widths(catalogue).items() if name in columns}
        found = terms(catalogue, every, term_bits(len(catalogue)), columns)
        counted = TermWeights.of(found)
        kept = np.sort(np.argsort(-counted.frequencies, kind="stable")[:MOST_TERMS])
        if not (len(kept) or widths):
            return None
        weights = TermWeights(
            counted.shared[kept], counted.frequencies[kept], counted.n_items, counted.bits
        )
        vectors = own_vectors(catalogue, widths, every).astype(np.float16)
        return cls(weights, widths, _bags(weights, found), vectors, columns)

    def read(self, catalogue: Catalogue, changed: Array) -> bool:
        """Returns whether any bag or vector is now another."""
        parts = np.array_split(changed, len(changed) // BLOCK + 1)  # most terms are not kept
        found = (terms(catalogue, part, self.weights.bits, self.columns) for part in parts)
        rows = sparse.vstack([_bags(self.weights, own) for own in found], format="csr")
        vectors = own_vectors(catalogue, self.widths, changed)
        if item_rows.already_hold(self.table, self.vectors, changed, rows, vectors):
            return False
        self.table = item_rows.with_rows(self.table, changed, rows)
        self.vectors = item_rows.with_vectors(self.vectors, changed, vectors)
        return True

    def resize(self, n_items: int) -> None:
        self.table.resize(n_items, self.table.shape[1])
        self.vectors = np.pad(self.vectors, [(0, n_items - len(self.vectors)), (0, 0)])

    @property
    def described(self) -> Array:
        return (np.diff(self.table.indptr) > 0) | self.vectors.any(1)

    def tower(self, dim: int) -> ContentTower:
        return ContentTower(self.table, self.vectors, dim)

    def state(self) -> dict[str, Array]:
        facts = json.dumps([self.weights.n_items, self.weights.bits, self.widths, self.columns])
        return item_rows.to_arrays("bags", self.table) | {
            "bags.terms": self.weights.shared,
            "bags.frequencies": self.weights.frequencies,
            "bags.vectors": self.vectors,
            "bags.facts": np.frombuffer(facts.encode(), np.uint8),
        }

    @classmethod
    def restore(cls, state: Mapping[str, Array]) -> Self | None:
        if "bags.facts" not in state:
            return None
        n_items, bits, widths, *columns = json.loads(state["bags.facts"].tobytes())
        weights = TermWeights(state["bags.terms"], state["bags.frequencies"], n_items, bits)
        table = item_rows.from_arrays("bags", state)
        return cls(weights, widths, table, state["bags.vectors"], *columns)


def _bags(weights: TermWeights, found: sparse.csr_array) -> sparse.csr_array:
    """TF-IDF over the vocabulary alone, with each item at unit length."""
    bags = found[:, weights.shared].astype(np.float32)
    bags.data *= np.log((weights.n_items + 1) / weights.frequencies)[bags.indices]
    lengths = np.sqrt(bags.power(2).sum(1))
    bags.data /= np.repeat(lengths, np.diff(bags.indptr))
    return bags
