"""Selection within compiled loops. Numba takes seconds to compile each of NumPy's sorts."""

from typing import Any

import numpy as np

from srplr.data.events import Array
from srplr.jit import kernel


@kernel
def top_places(values: Array, count: int, ordered: bool) -> Array:
    """The places of the `count` greatest float32 values. Among equals, earlier places win.

    They come best first if `ordered`, and otherwise the worst of them comes first.
    """
    count = min(count, len(values))
    heap, bits = np.empty(count, np.int64), values.view(np.int32)
    for place in range(count):
        heap[place] = _key(bits[place], place)
    for root in range(count // 2 - 1, -1, -1):
        _sink(heap, root, count, heap[root])
    for place in range(count, len(values) if count else 0):
        if _key(bits[place], place) > heap[0]:
            _sink(heap, np.int64(0), count, _key(bits[place], place))
    for end in range(count - 1 if ordered else 0, 0, -1):
        last, heap[end] = heap[end], heap[0]
        _sink(heap, np.int64(0), end, last)
    for slot in range(count):
        heap[slot] = ~heap[slot] & 0xFFFFFFFF
    return heap


@kernel
def _key(bits: int, place: int) -> np.int64:
    """An integer that orders as the float does, and then by the reverse of its place."""
    rank = np.int64(bits) if bits >= 0 else -(np.int64(bits) & 0x7FFFFFFF)
    return rank << 32 | ~np.int64(place) & 0xFFFFFFFF


@kernel
def _sink(heap: Array, root: Any, size: int, key: Any) -> None:
    while 2 * root + 1 < size:
        child = 2 * root + 1
        child += heap[min(child + 1, size - 1)] < heap[child]
        if heap[child] >= key:
            break
        heap[root], root = heap[child], child
    heap[root] = key
