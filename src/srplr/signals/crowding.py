"""How alike an item's nearest others are in content.

A likeness of 0.4 singles an item out where nothing else comes close, and says little among a
hundred variants of one product.
"""

import numpy as np
from scipy import sparse

from srplr.data.events import Array
from srplr.data.terms import GROUP_BITS
from srplr.jit import kernel
from srplr.signals.heap import top_places

RANKS = (5, 30)
MOST_POSTINGS, MOST_CELLS = 1500, 30_000_000  # of a term that is followed; those times the items


def crowding(
    table: sparse.csr_array, postings: sparse.csc_array, shares: Array, items: Array
) -> Array:
    """[items, RANKS]: the cosine over all terms to the other item at each of these ranks."""
    rows, columns = ((m.indptr, m.indices, m.data) for m in (table, postings))
    most = min(MOST_POSTINGS, MOST_CELLS // table.shape[0])
    return _nearest(*rows, *columns, shares, items.astype(np.int64), most)


@kernel
def _nearest(
    offsets: Array,
    own_terms: Array,
    weights: Array,
    posting_offsets: Array,
    postings: Array,
    posting_weights: Array,
    shares: Array,
    items: Array,
    most_postings: int,
) -> Array:
    out = np.zeros((len(items), len(RANKS)), np.float32)
    slots, touched = np.zeros(len(shares), np.int32), np.empty(len(shares), np.int32)
    cosines = np.empty(len(shares), np.float32)
    for row, item in enumerate(items):
        count = 0
        for cell in range(offsets[item], offsets[item + 1]):
            term, group = own_terms[cell], own_terms[cell] % 2**GROUP_BITS
            start, end = posting_offsets[term], posting_offsets[term + 1]
            weight = weights[cell] * shares[item, group]
            for posting in range(start, end if end - start <= most_postings else start):
                other = postings[posting]
                if slots[other] == 0:  # 1 + its place in `touched`
                    touched[count], cosines[count], count = other, 0, count + 1
                    slots[other] = count
                if other != item:
                    product = weight * posting_weights[posting] * shares[other, group]
                    cosines[slots[other] - 1] += product
        nearest = top_places(cosines[:count], RANKS[-1], True)
        for place, rank in enumerate(RANKS):
            out[row, place] = min(cosines[nearest[rank - 1]], 1) if rank <= len(nearest) else 0
        for other in touched[:count]:
            slots[other] = 0
    return out
