"""The processes that hold a log between them. Each has the events of every n-th user."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, cast

import numpy as np

from srplr.data.events import COLUMNS, Array, Events, offsets_of
from srplr.errors import SrplrError

SAMPLED_TIMES = 100_000


class Peers:
    """A process that is alone. With `sent` and `total` between processes, the rest works for many.

    All of them must make the same calls in the same order. Their codes are those of the whole log.
    """

    rank, count = 0, 1

    def sent[T](self, value: T, source: int = 0) -> T:
        """The value that the process `source` gave."""
        return value

    def total(self, array: Array) -> Array:
        """The sum of all processes' arrays."""
        return array

    def by_first[T](self, work: Callable[[], T]) -> T:
        """Only the first process does it. The others get its result, or its error."""
        if self.rank:
            result, error = self.sent(cast(tuple[T, Exception | None], None))
            if error:
                raise error
            return result
        try:
            result = work()
        except Exception as error:
            portable = isinstance(error, SrplrError | OSError)
            self.sent((None, error if portable else RuntimeError(repr(error))))
            raise
        return self.sent((result, None))[0]

    def in_turn[T](self, value: T) -> Iterator[T]:
        return (self.sent(value, source) for source in range(self.count))

    def gather[T](self, value: T) -> list[T]:
        return list(self.in_turn(value))

    def sum(self, number: int) -> int:
        return sum(self.gather(number))

    def concatenated(self, array: Array) -> Array:
        return array if self.count == 1 else np.concatenate(self.gather(array))

    def owns(self, users: Array) -> Array:
        return users % self.count == self.rank

    def sampled_times(self, events: Events) -> Array:
        return self.concatenated(events.times[:: self.sum(len(events)) // SAMPLED_TIMES + 1])

    def newest_time(self, events: Events) -> int:
        return int(max(self.gather(events.times.max(initial=np.iinfo(np.int64).min))))

    def blocks(self, events: Events) -> Iterator[Events]:
        """Every process's events, a block at a time."""
        for source in range(self.count):
            yield from self._streamed((block for _, block in events.blocks()), source)

    def joined(self, events: Events, is_new: Array) -> tuple[Events, Array]:
        """What `Events.around` gave in each process, as one."""
        if self.count == 1:
            return events, is_new
        columns: Any = {name: self.concatenated(c) for name, c in events.columns.items()}
        offsets = offsets_of(self.concatenated(np.diff(events.offsets)))
        return replace(events, offsets=offsets, **columns), self.concatenated(is_new)

    def dealt(self, whole: Events | None) -> Events:
        """This process's share of the events that the first one has."""
        outline: Any = self.sent(whole.take(slice(0), whole.offsets) if whole else None)
        lengths = np.diff(outline.offsets) * self.owns(np.arange(outline.n_users))
        own, filled = _blank(outline, offsets_of(lengths)), 0
        for span, block in self._streamed(whole.blocks() if whole else ()):
            mine = self.owns(outline.users_at(np.arange(span.start, span.stop)))
            start, filled = filled, filled + int(mine.sum())
            for name, column in own.columns.items():
                column[start:filled] = block.columns[name][mine]
        return own

    def whole(self, own: Events, wanted: bool) -> Events:
        """The inverse of `dealt`. A process where it is not `wanted` is left with its own."""
        offsets = self.total(own.offsets)
        whole, shifts = _blank(own, offsets) if wanted else own, offsets - own.offsets

        def placed() -> Iterator[tuple[Array, dict[str, Array]]]:
            for span, block in own.blocks():
                places = np.arange(span.start, span.stop)
                yield places + shifts[own.users_at(places)], block.columns

        for source in range(self.count):
            for places, columns in self._streamed(placed(), source):
                for name, column in whole.columns.items() if wanted else ():
                    column[places] = columns[name]
        return whole

    def _streamed[T](self, values: Iterable[T], source: int = 0) -> Iterator[T]:
        own = iter(values if source == self.rank else ())
        while (value := self.sent(next(own, None), source)) is not None:
            yield value


ALONE = Peers()


def _blank(like: Events, offsets: Array) -> Events:
    columns: Any = {name: np.empty(offsets[-1], kind) for name, kind in COLUMNS.items()}
    return replace(like, offsets=offsets, **columns)
