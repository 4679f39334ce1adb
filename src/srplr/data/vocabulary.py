"""The caller's own ids."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from srplr.data.events import Array
from srplr.data.stored_ids import StoredIds

Id = str | int
MANY_IDS = 100_000
_FLOAT_ID = re.compile(r"(-?\d+)\.0")


def id_text(name: object) -> str:
    """An id from Python as text. The number 17850.0 is the id 17850."""
    whole = isinstance(name, float | np.floating) and float(name).is_integer()
    return str(int(name) if whole else name).strip()  # type: ignore[call-overload]


def without_decimals(text: str) -> str:
    """17850 for 17850.0, which is how a column of floats writes it. Other text is unchanged."""
    return found[1] if (found := _FLOAT_ID.fullmatch(text)) else text


def type_name(name: object) -> str:
    """An event type as it is stored: in lower case, however it was typed."""
    return without_decimals(unicodedata.normalize("NFKC", id_text(name))).lower().rstrip(".")


def hash_order(ids: Sequence[str]) -> Array:
    """An order of ids that says nothing about their values, their rows or their events."""
    digests = b"".join(hashlib.md5(name.encode(), usedforsecurity=False).digest() for name in ids)
    return np.lexsort(np.frombuffer(digests, "<u8").reshape(-1, 2).T)


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """Ids as opaque text. An id's code is its place in `ids`."""

    ids: list[str] | StoredIds
    from_floats: bool = False  # the log wrote every id like 17850.0, which is kept as 17850

    @classmethod
    def stored(cls, column: pa.ChunkedArray, from_floats: bool) -> Self:
        many = len(column) > MANY_IDS
        return cls(StoredIds(column.combine_chunks()) if many else column.to_pylist(), from_floats)

    def __len__(self) -> int:
        return len(self.ids)

    def as_array(self) -> pa.Array:
        ids = self.ids
        return ids.as_array() if isinstance(ids, StoredIds) else pa.array(ids, pa.large_string())

    @cached_property
    def _codes(self) -> dict[str, int]:
        """Of all ids but those that can be found by their order."""
        first = self.ids.n_sorted if isinstance(self.ids, StoredIds) else 0
        names = self.ids.after(first) if isinstance(self.ids, StoredIds) else self.ids
        return dict(zip(names, range(first, len(self)), strict=True))

    def code(self, name: Id | float) -> int | None:
        text = name.strip() if isinstance(name, str) else id_text(name)
        code = self._find(text)
        if code is None and self.from_floats:
            return self._find(without_decimals(text))
        return code

    def _find(self, text: str) -> int | None:
        code = self._codes.get(text)
        if code is None and type(self.ids) is StoredIds:
            return self.ids.find_sorted(text)
        return code

    def codes(self, names: Iterable[Id]) -> Array:
        """The code of each name, or -1."""
        names = list(names)
        if isinstance(self.ids, StoredIds) and len(names) > len(self) / 10:
            return replace(self, ids=list(self.ids)).codes(names)
        return np.array([-1 if (c := self.code(name)) is None else c for name in names], np.int64)

    def select(self, keep: Array) -> Self:
        return self.take(np.flatnonzero(keep))

    def take(self, codes: Array) -> Self:
        if isinstance(self.ids, StoredIds):
            return replace(self, ids=self.ids.take(codes))
        return replace(self, ids=[self.ids[code] for code in codes.tolist()])

    def extended(self, names: Iterable[str]) -> Self:
        """With unknown names added at the end, so that known ones keep their codes."""
        return self.joined(list(names))[0]

    def joined(self, names: Sequence[str]) -> tuple[Self, Array]:
        """`extended` by distinct names, and their codes."""
        codes = self.codes(names)
        unknown = np.flatnonzero(codes < 0)
        codes[unknown] = len(self) + np.arange(len(unknown))
        joint = replace(self, ids=self.ids.copy())
        for place in unknown.tolist():
            joint.ids.append(names[place])
        if len(unknown) < len(self) and "_codes" in vars(self):  # quicker than hashing all again
            added = {names[place]: int(codes[place]) for place in unknown.tolist()}
            vars(joint)["_codes"] = self._codes | added
        return joint, codes

    def hide(self, code: int) -> None:
        """Give the code a name that no caller can give, in place. Its old name becomes unknown."""
        self._codes.pop(self.ids[code], None)
        self.ids[code] = f" {code}"  # names are stripped before they are looked up
        self.hidden.add(code)

    @cached_property
    def hidden(self) -> set[int]:
        return set()

    def add(self, name: str) -> int:
        """The name's code. An unknown name is added in place, which costs no copy."""
        if (code := self.code(name)) is None:
            code = self._codes[name] = len(self.ids)
            self.ids.append(name)
        return code
