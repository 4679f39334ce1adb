"""How alike an item's nearest others are in content.

A likeness of 0.4 singles an item out where nothing else comes close, and says little among a
hundred variants of one product.
"""

import numpy as np
from scipy import sparse

from srplr.data.events import Array, offsets_of
from srplr.data.terms import GROUP_BITS
from srplr.jit import kernel
from srplr.signals.heap import top_places

RANKS = (5, 30)
MOST_POSTINGS, MOST_CELLS = 1500, 30_000_000  # of a term that is followed; those times the items


def crowding(table: sparse.csr_array, counts: Array, shares: Array, items: Array) -> Array:
    """[items, RANKS]: the cosine over all terms to the other item at each of these ranks.

    `counts` [terms] is how many items have each.
    """
    most = min(MOST_POSTINGS, MOST_CELLS // table.shape[0])
    starts = offsets_of(counts * ((counts > 1) & (counts <= most)))
    rows = table.indptr, table.indices, table.data
    postings = _postings(*rows, starts, shares)
    return _nearest(*rows, starts, *postings, shares, items.astype(np.int64))


@kernel
def _postings(
    offsets: Array, own_terms: Array, weights: Array, starts: Array, shares: Array
) -> tuple[Array, Array]:
    """The items and weights of only the terms that `starts` has room for."""
    items, values = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32)
    filled = starts[:-1].copy()
    for item in range(len(shares)):
        for cell in range(offsets[item], offsets[item + 1]):
            term = own_terms[cell]
            if filled[term] < starts[term + 1]:
                items[filled[term]] = item
                values[filled[term]] = weights[cell] * shares[item, term % 2**GROUP_BITS]
                filled[term] += 1
    return items, values


@kernel
def _nearest(
    offsets: Array,
    own_terms: Array,
    weights: Array,
    starts: Array,
    postings: Array,
    posting_weights: Array,
    shares: Array,
    items: Array,
) -> Array:
    out = np.zeros((len(items), len(RANKS)), np.float32)
    slots, touched = np.zeros(len(shares), np.int32), np.empty(len(shares), np.int32)
    cosines = np.empty(len(shares), np.float32)
    for row, item in enumerate(items):
        count = 0
        for cell in range(offsets[item], offsets[item + 1]):
            term, group = own_terms[cell], own_terms[cell] % 2**GROUP_BITS
            weight = weights[cell] * shares[item, group]
            for posting in range(starts[term], starts[term + 1]):
                other = postings[posting]
                if slots[other] == 0:  # 1 + its place in `touched`
                    touched[count], cosines[count], count = other, 0, count + 1
                    slots[other] = count
                if other != item:
                    cosines[slots[other] - 1] += weight * posting_weights[posting]
        nearest = top_places(cosines[:count], RANKS[-1], True)
        for place, rank in enumerate(RANKS):
            out[row, place] = min(cosines[nearest[rank - 1]], 1) if rank <= len(nearest) else 0
        for other in touched[:count]:
            slots[other] = 0
    return out
