"""Users' events as flat arrays of item codes, and views of them."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
ANONYMOUS = -1
SECOND = 10**9
DAY = 86_400 * SECOND
# What every event has. Code that copies, joins or stores events goes through this table.
COLUMNS: dict[str, type] = {
    "items": np.int32,  # codes of the catalogue
    "times": np.int64,  # nanoseconds, or row numbers for a log without times
    "liked": np.bool_,
    "types": np.uint8,  # codes of `Log.type_names`; 0 is no type
    "pending": np.bool_,  # counted, but not yet trained on
}


def offsets_of(lengths: Array) -> Array:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def spans(starts: Array, ends: Array) -> tuple[Array, Array]:
    """For every index in the ranges [start, end): the number of its range, and the index."""
    lengths = ends - starts
    which = np.repeat(np.arange(len(starts)), lengths)
    return which, np.arange(len(which)) + (ends - np.cumsum(lengths))[which]


def run_starts(*keys: Array) -> Array:
    """True where any key differs from its value one place earlier."""
    first = np.ones(len(keys[0]), bool)
    first[1:] = np.logical_or.reduce([key[1:] != key[:-1] for key in keys])
    return first


@dataclass(frozen=True, eq=False)
class Events:
    """All events, by user and then oldest first. User u owns offsets[u]:offsets[u + 1].

    A *step* is what a user does at once: one event or, with `baskets`, all events at one time.
    """

    items: Array
    times: Array
    liked: Array
    types: Array
    pending: Array
    offsets: Array  # int64 [users + 1]
    n_items: int
    baskets: bool = False

    @classmethod
    def of(cls, offsets: Array, n_items: int, baskets: bool = False, **columns: Any) -> Self:
        """From some of `COLUMNS`. By default events are in order, liked and without a type."""
        count = int(offsets[-1])
        if "times" not in columns:
            columns["times"] = np.arange(count)
        columns.setdefault("liked", np.ones(count, bool))
        whole: dict[str, Any] = {
            name: np.asarray(columns[name], kind) if name in columns else np.zeros(count, kind)
            for name, kind in COLUMNS.items()
        }
        return cls(**whole, offsets=offsets, n_items=n_items, baskets=baskets)

    @classmethod
    def from_lists(cls, lists: Sequence[Sequence[int]], n_items: int) -> Self:
        items = np.array([item for row in lists for item in row], np.int32)
        offsets = offsets_of(np.array([len(row) for row in lists], np.int64))
        return cls.of(offsets, n_items, items=items)

    def __len__(self) -> int:
        return len(self.items)

    @property
    def columns(self) -> dict[str, Array]:
        return {name: getattr(self, name) for name in COLUMNS}

    @property
    def n_users(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def owners(self) -> Array:
        """The user of each event."""
        return np.repeat(np.arange(self.n_users, dtype=np.int32), np.diff(self.offsets))

    @cached_property
    def steps(self) -> Array:
        """The step of each event, numbered through the whole log."""
        if not self.baskets:
            return np.arange(len(self.items), dtype=np.int32)
        return np.cumsum(run_starts(self.owners, self.times), dtype=np.int32) - np.int32(1)

    @cached_property
    def step_offsets(self) -> Array:
        """Step s owns the events step_offsets[s]:step_offsets[s + 1]."""
        return np.append(np.flatnonzero(run_starts(self.steps)), len(self.items))

    @cached_property
    def popularity(self) -> Array:
        return np.bincount(self.items[self.liked], minlength=self.n_items)

    @cached_property
    def by_item(self) -> tuple[Array, Array]:
        """Offsets [items + 1] into the liked events' indices, grouped by item."""
        events = np.flatnonzero(self.liked)
        keys = np.sort(self.items[events].astype(np.int64) << 32 | events)
        return offsets_of(self.popularity), (keys & 0xFFFFFFFF).astype(np.int32)

    @cached_property
    def repeated(self) -> Array:
        """True for a liked event whose user liked its item before, in an earlier step."""
        events = self.by_item[1]
        before, after = events[:-1], events[1:]
        repeated = np.zeros(len(self.items), bool)
        repeated[after] = (
            (self.items[before] == self.items[after])
            & (self.owners[before] == self.owners[after])
            & (self.steps[before] != self.steps[after])
        )
        return repeated

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256(f"{self.n_items} {self.baskets}".encode())
        for array in (self.items, self.offsets, self.times, self.liked):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()[:16]

    def select(self, keep: Array) -> Self:
        """The events where `keep` is true. Users and items keep their codes."""
        return self.take(keep, offsets_of(keep)[self.offsets])

    def take(self, index: Array, offsets: Array) -> Self:
        """The events at `index`, divided among users by `offsets`."""
        taken: dict[str, Any] = {name: column[index] for name, column in self.columns.items()}
        return replace(self, offsets=offsets, **taken)

    def histories(self, users: Array | None = None) -> "Histories":
        users = np.arange(self.n_users) if users is None else users
        return Histories(self, self.offsets[users], self.offsets[users + 1], users)

    def before(self, events: Array) -> "Histories":
        """For each event, its user's history up to the start of its step."""
        users = self.owners[events].astype(np.int64)
        return Histories(self, self.offsets[users], self.step_offsets[self.steps[events]], users)


@dataclass(frozen=True, eq=False)
class Histories:
    """Ranges [start, end) of `source`. They may overlap, so prefixes cost no copies."""

    source: Events
    starts: Array
    ends: Array
    users: Array  # codes, or ANONYMOUS

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: slice | Array) -> "Histories":
        return Histories(self.source, self.starts[rows], self.ends[rows], self.users[rows])

    @property
    def lengths(self) -> Array:
        return self.ends - self.starts

    def newest(self, count: int | Array) -> "Histories":
        return replace(self, starts=np.maximum(self.starts, self.ends - count))

    def events(self) -> tuple[Array, Array]:
        """For each event of each history: its row, and its index in `source`."""
        return spans(self.starts, self.ends)

    def copied(self) -> "Histories":
        """The same histories in a source of their own, one user each."""
        own = self.source.take(self.events()[1], offsets_of(self.lengths))
        return Histories(own, own.offsets[:-1], own.offsets[1:], self.users)

    def select(self, keep: Array) -> "Histories":
        """Without the source's events where `keep` is false."""
        moved = offsets_of(keep)
        return Histories(self.source.select(keep), moved[self.starts], moved[self.ends], self.users)

    def followed_by(self, items: Sequence[Sequence[int]], liked: bool = True) -> "Histories":
        """A copy in which each history goes on with its list of items, a step each."""
        own = self.copied().source
        added = Events.from_lists(items, own.n_items)
        places = own.offsets[1:][added.owners]
        longer = replace(
            own,
            items=np.insert(own.items, places, added.items),
            offsets=own.offsets + added.offsets,
            times=np.insert(own.times, places, own.times.max(initial=0) + 1 + added.times),
            liked=np.insert(own.liked, places, liked),
            types=np.insert(own.types, places, 0),
            pending=np.insert(own.pending, places, False),
        )
        return Histories(longer, longer.offsets[:-1], longer.offsets[1:], self.users)

    def by_age(self, count: int) -> tuple[Array, Array]:
        """Event indices [rows, count], newest first, and where they are real."""
        events = self.ends[:, None] - 1 - np.arange(count)
        real = events >= self.starts[:, None]
        return np.where(real, events, 0), real
