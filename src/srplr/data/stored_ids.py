"""Millions of ids, left in the Arrow array that they were saved in.

As Python's strings in a dict, they would take ten times the memory, and seconds to load.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from srplr.data.events import Array

BLOCK = 65_536
FENCE = 32  # every such id is kept as a string, to start a search from


class StoredIds(Sequence[str]):
    """Like a list, in which ids may be added and replaced."""

    def __init__(self, stored: pa.LargeStringArray) -> None:
        self._stored, self._added, self._replaced = stored, list[str](), dict[int, str]()
        _, offsets, text = stored.buffers()
        self._offsets, self._text = memoryview(offsets).cast("q")[stored.offset :], memoryview(text)

    def __len__(self) -> int:
        return len(self._stored) + len(self._added)

    def __getitem__(self, index: Any) -> Any:
        code = range(len(self))[index]
        if isinstance(code, range):
            return self.take(np.arange(code.start, code.stop, code.step))
        if code >= len(self._stored):
            return self._added[code - len(self._stored)]
        return self._replaced.get(code) or self._as_stored(code)

    def __setitem__(self, code: int, name: str) -> None:
        if code >= len(self._stored):
            self._added[code - len(self._stored)] = name
        else:
            self._replaced[code] = name

    def __iter__(self) -> Iterator[str]:
        return self.after(0)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __reduce__(self) -> tuple[type, tuple[pa.Array]]:
        return StoredIds, (self.as_array(),)

    def take(self, codes: Array) -> list[str]:
        if len(codes) < FENCE:
            return [self[code] for code in codes.tolist()]
        names = self._stored.take(np.minimum(codes, len(self._stored) - 1)).to_pylist()
        changed = (codes >= len(self._stored)) | np.isin(codes, [*self._replaced])
        for place in np.flatnonzero(changed).tolist():
            names[place] = self[codes[place]]
        return names

    def append(self, name: str) -> None:
        self._added.append(name)

    def copy(self) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self), _added=self._added.copy(), _replaced=self._replaced.copy())
        return other

    def after(self, first: int) -> Iterator[str]:
        """The ids from this stored one on."""
        blocks = map(self._block, range(first, len(self._stored), BLOCK))
        return chain(chain.from_iterable(blocks), self._added)

    def as_array(self) -> pa.Array:
        if self._replaced:
            return pa.array(self, pa.large_string())
        if not self._added:
            return self._stored
        return pa.concat_arrays([self._stored, pa.array(self._added, pa.large_string())])

    @cached_property
    def n_sorted(self) -> int:
        """How many ids, from the first, are in order. A fit leaves all users so."""
        descent = pc.indices_nonzero(pc.greater(self._stored[:-1], self._stored[1:]))[:1]
        return descent[0].as_py() + 1 if len(descent) else len(self._stored)

    def find_sorted(self, name: str) -> int | None:
        """The name's code, if it is among the first `n_sorted`."""
        low = max(bisect_right(self._fences, name) - 1, 0) * FENCE
        high = min(low + FENCE, self.n_sorted)
        code = bisect_left(range(high), name, low, key=self._as_stored)
        found = code < high and self._as_stored(code) == name and code not in self._replaced
        return code if found else None

    @cached_property
    def _fences(self) -> list[str]:
        return list(map(self._as_stored, range(0, self.n_sorted, FENCE)))

    def _as_stored(self, code: int) -> str:
        return str(self._text[self._offsets[code] : self._offsets[code + 1]], "utf-8")

    def _block(self, first: int) -> list[str]:
        names = self._stored[first : first + BLOCK].to_pylist()
        for code, name in self._replaced.items():
            if first <= code < first + len(names):
                names[code - first] = name
        return names
