"""Items' attributes as hashed terms with TF-IDF weights, and their own vectors."""

import zlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from srplr.data.catalogue import Catalogue
from srplr.data.events import Array, run_starts

# A term's lowest three bits are its group. Likeness is taken in each group apart.
GROUPS = ("title", "title_pairs", "text", "category", "categories", "number")
GROUP_BITS = 3
MOST_WORDS, MOST_CHARACTERS, BLOCK = 48, 500, 20_000  # of one text; items read at once
# Scripts without spaces are cut into characters, whose pairs then stand for words.
_UNSPACED = r"([\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}])"


def learned_columns(catalogue: Catalogue) -> list[str]:
    return [name for name, attribute in catalogue.attributes.items() if attribute.learned]


def term_bits(n_items: int) -> int:
    return int(np.clip(np.ceil(np.log2(n_items + 1)) + 8, 18, 24))


def terms(
    catalogue: Catalogue, codes: Array, bits: int, names: Collection[str] | None = None
) -> sparse.csr_array:
    """[codes, 2^bits], true where the item has the term, in any learned column or in `names`."""
    chosen = (name for name in learned_columns(catalogue) if names is None or name in names)
    columns = {name: catalogue.column(name) for name in chosen}
    blocks = [sparse.csr_array((0, 2**bits), dtype=bool)]
    for start in range(0, len(codes), BLOCK):
        block, keys = codes[start : start + BLOCK], [np.zeros(0, np.int64)]
        for name, column in columns.items():
            kind = catalogue.attributes[name].kind
            for group, rows, hashes in _grouped(
                column.take(block), kind, name == catalogue.title_column
            ):
                mixed = (hashes + zlib.crc32(name.encode())) * 0x9E3779B1 >> 8 << GROUP_BITS
                keys.append(rows << bits | mixed & (2**bits - 1) | GROUPS.index(group))
        cells = np.sort(np.concatenate(keys))
        cells = cells[run_starts(cells)]
        offsets = np.searchsorted(cells >> bits, np.arange(len(block) + 1)).astype(np.int32)
        found = np.ones(len(cells), bool), (cells & (2**bits - 1)).astype(np.int32), offsets
        blocks.append(sparse.csr_array(found, (len(block), 2**bits)))
    return sparse.vstack(blocks, format="csr")


@dataclass(frozen=True, eq=False)
class TermWeights:
    """Inverse document frequencies, fixed at a fit so that old items' vectors stay as they are."""

    shared: Array  # the terms that two or more items have
    frequencies: Array
    n_items: int
    bits: int

    @classmethod
    def of(cls, found: sparse.csr_array) -> Self:
        counts = np.zeros(found.shape[1], np.int64)
        np.add.at(counts, found.indices, 1)
        shared = np.flatnonzero(counts > 1)
        return cls(shared, counts[shared], found.shape[0], found.shape[1].bit_length() - 1)

    @cached_property
    def _idf(self) -> Array:
        idf = np.full(2**self.bits, np.log(self.n_items + 1), np.float32)
        idf[self.shared] = np.log((self.n_items + 1) / self.frequencies)
        return idf

    def weigh(self, found: sparse.csr_array) -> sparse.csr_array:
        """TF-IDF, with each group of each item at unit length."""
        weights = np.empty(found.nnz, np.float32)
        for cells, groups in _blocks(found):
            idf = self._idf[found.indices[cells]]
            weights[cells] = idf / np.sqrt(np.bincount(groups, idf**2))[groups]
        return sparse.csr_array((weights, found.indices, found.indptr), found.shape)

    def shares(self, found: sparse.csr_array, is_shared: Array) -> Array:
        """[items, 2^GROUP_BITS]: factors that put the whole of a weighed item at unit length.

        That is its length in the terms that `is_shared` [2^bits] marks as several items'.
        """
        parts, width = [np.zeros((0, 2**GROUP_BITS), np.float32)], 2**GROUP_BITS
        for cells, groups in _blocks(found):
            idf = self._idf[found.indices[cells]]
            whole, shared = (
                np.bincount(groups, squares, BLOCK * width).reshape(BLOCK, width)
                for squares in (idf**2, idf**2 * is_shared[found.indices[cells]])
            )
            parts.append(np.sqrt(whole / shared.sum(1, keepdims=True).clip(1), dtype=np.float32))
        return np.concatenate(parts)[: found.shape[0]]


def _blocks(found: sparse.csr_array) -> Iterator[tuple[slice, Array]]:
    """The cells of each block of items, and a number for each cell's item and group."""
    for start in range(0, found.shape[0], BLOCK):
        offsets = found.indptr[start : start + BLOCK + 1]
        rows = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
        cells = slice(offsets[0], offsets[-1])
        yield cells, rows << GROUP_BITS | found.indices[cells] & (2**GROUP_BITS - 1)


def own_vectors(catalogue: Catalogue, widths: dict[str, int], codes: Array) -> Array:
    """[codes, Σ widths]: the vector columns side by side, each at unit length, or 0 if absent."""
    parts: list[Array] = [np.zeros((len(codes), 0), np.float32)]
    for name, width in widths.items():
        column, part = catalogue.column(name).take(codes), np.zeros((len(codes), width), np.float32)
        whole = pc.fill_null(pc.equal(pc.list_value_length(column), width), False)
        values = column.filter(whole).flatten().to_numpy(zero_copy_only=False)
        part[whole.to_numpy(zero_copy_only=False)] = np.nan_to_num(values).reshape(-1, width)
        parts.append(part / np.maximum(np.linalg.norm(part, axis=1, keepdims=True), 1e-12))
    return np.concatenate(parts, axis=1)


def vector_widths(catalogue: Catalogue) -> dict[str, int]:
    names = (n for n in learned_columns(catalogue) if catalogue.attributes[n].kind == "vector")
    widths = {n: pc.max(pc.list_value_length(catalogue.column(n))).as_py() for n in names}
    return {name: width for name, width in widths.items() if width}


def _grouped(values: pa.Array, kind: str, is_title: bool) -> Iterator[tuple[str, Array, Array]]:
    """A column's terms: their group, and the row and hash of each."""
    if kind == "text":
        rows, hashes = _words(values)
        paired = rows[1:] == rows[:-1]
        pairs = (hashes[:-1] * 1_000_003 + hashes[1:])[paired] % 4_294_967_291
        yield "title" if is_title else "text", rows, hashes
        yield "title_pairs" if is_title else "text", rows[1:][paired], pairs
    elif kind in _READERS:
        group, reader = _READERS[kind]
        yield group, *reader(values)


def _hashes(texts: pa.Array) -> Array:
    encoded = texts.dictionary_encode()
    distinct = encoded.dictionary.cast(pa.large_binary()).to_pylist()
    return np.fromiter(map(zlib.crc32, distinct), np.int64)[encoded.indices.to_numpy()]


def _folded(texts: pa.Array) -> pa.Array:
    return pc.utf8_lower(pc.utf8_normalize(texts, "NFKC"))


def _words(texts: pa.Array) -> tuple[Array, Array]:
    texts = _folded(pc.utf8_slice_codeunits(texts, 0, MOST_CHARACTERS))
    texts = pc.replace_substring_regex(texts, _UNSPACED, r" \1 ")
    texts = pc.replace_substring_regex(texts, r"[^\p{L}\p{N}\p{M} ]+", " ")
    words = pc.list_slice(pc.utf8_split_whitespace(pc.utf8_trim_whitespace(texts)), 0, MOST_WORDS)
    return _values(words)


def _values(lists: pa.Array) -> tuple[Array, Array]:
    names = lists.flatten()
    real = pc.fill_null(pc.not_equal(names, ""), False)
    return pc.list_parent_indices(lists).filter(real).to_numpy(), _hashes(names.filter(real))


def _categories(lists: pa.Array) -> tuple[Array, Array]:
    names = _folded(lists.flatten())
    return _values(pa.LargeListArray.from_arrays(lists.offsets, names))


def _category(values: pa.Array) -> tuple[Array, Array]:
    rows = np.flatnonzero(values.is_valid().to_numpy(zero_copy_only=False))
    return rows, _hashes(_folded(values.drop_null().cast(pa.large_string())))


def _bins(places: Array) -> tuple[Array, Array]:
    """Overlapping bins of four widths, so that nearer values share more of them."""
    rows = np.flatnonzero(np.isfinite(places))
    bins = [np.floor(places[rows] / 2**n + 0.3).astype(np.int64) * 4 + n for n in range(4)]
    return np.tile(rows, len(bins)), np.concatenate(bins) * 2_654_435_761 % 4_294_967_291


def _number(values: pa.Array) -> tuple[Array, Array]:
    """By ratio, as prices are compared; whole numbers that could be years, by difference."""
    numbers = values.to_numpy(zero_copy_only=False)
    yearly = (numbers >= 1800) & (numbers <= 2200) & (numbers == np.floor(numbers))
    return _bins(np.where(yearly, numbers / 2, 8 * np.arcsinh(numbers * 100)))


def _date(values: pa.Array) -> tuple[Array, Array]:
    return _bins(values.cast(pa.int64()).to_numpy(zero_copy_only=False) / (90 * 86_400))


_READERS = {
    "category": ("category", _category),
    "flag": ("category", _category),
    "categories": ("categories", _categories),
    "number": ("number", _number),
    "date": ("number", _date),
}
