"""The caller's own ids."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from srplr.data.events import Array

Id = str | int


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """Ids as opaque text. An id's code is its place in `ids`."""

    ids: list[str]
    from_floats: bool = False  # the log wrote every id like 17850.0, which is kept as 17850

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {name: code for code, name in enumerate(self.ids)}

    def code(self, name: Id | float) -> int | None:
        text = str(int(name) if isinstance(name, float) and name.is_integer() else name).strip()
        code = self._codes.get(text)
        if code is None and self.from_floats:
            return self._codes.get(text.removesuffix(".0"))
        return code

    def codes(self, names: Iterable[Id]) -> Array:
        """The code of each name, or -1."""
        return np.array([-1 if (c := self.code(name)) is None else c for name in names], np.int64)

    def select(self, keep: Array) -> Self:
        return replace(self, ids=[self.ids[code] for code in np.flatnonzero(keep)])

    def extended(self, names: Iterable[str]) -> Self:
        """With unknown names added at the end, so that known ones keep their codes."""
        return replace(self, ids=self.ids + [name for name in names if self.code(name) is None])

    def add(self, name: str) -> int:
        """The name's code. An unknown name is added in place, which costs no copy."""
        if (code := self.code(name)) is None:
            code = self._codes[name] = len(self.ids)
            self.ids.append(name)
        return code
