"""Users' events as flat arrays of item codes, and views of them."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
ANONYMOUS = -1
SECOND = 10**9
NOT_LAUNCHED = np.iinfo(np.int64).max
CONTEXT_EVENTS = 2000  # of a user's, before a new one, that counting looks back on
DAY = 86_400 * SECOND
BLOCK = 1_000_000  # events worked on at once, which bounds the temporary arrays of a large log
# What every event has. Code that copies, joins or stores events goes through this table.
COLUMNS: dict[str, type] = {
    "items": np.int32,  # codes of the catalogue
    "times": np.int64,  # nanoseconds, or row numbers for a log without times
    "liked": np.bool_,
    "types": np.uint8,  # codes of `Log.type_names`; 0 is no type
    "pending": np.bool_,  # counted, but not yet trained on
}
TYPE_CODES = 256  # that the column `types` holds
MOST_TYPES = TYPE_CODES - 1  # with a name


def offsets_of(lengths: Array) -> Array:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def spans(starts: Array, ends: Array) -> tuple[Array, Array]:
    """For every index in the ranges [start, end): the number of its range, and the index."""
    lengths = ends - starts
    which = np.repeat(np.arange(len(starts)), lengths)
    return which, np.arange(len(which)) + (ends - np.cumsum(lengths))[which]


def tally(codes: Array, size: int, where: Array | None = None) -> Array:
    """How often each code occurs. `np.bincount` alone would copy all codes at twice their size."""
    counts, step = np.zeros(size, np.int64), max(BLOCK, 4 * size)
    for start in range(0, len(codes), step):
        part = codes[start : start + step]
        counts += np.bincount(part if where is None else part[where[start:][:step]], None, size)
    return counts


def run_starts(*keys: Array) -> Array:
    """True where any key differs from its value one place earlier."""
    first = np.ones(len(keys[0]), bool)
    np.not_equal(keys[0][1:], keys[0][:-1], out=first[1:])
    for key in keys[1:]:
        first[1:] |= key[1:] != key[:-1]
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
            return self.step_offsets[:-1]
        return np.cumsum(run_starts(self.owners, self.times), dtype=np.int32) - np.int32(1)

    @cached_property
    def step_offsets(self) -> Array:
        """Step s owns the events step_offsets[s]:step_offsets[s + 1]."""
        if not self.baskets:
            return np.arange(len(self) + 1, dtype=np.int32)
        return np.append(np.flatnonzero(run_starts(self.steps)), len(self)).astype(np.int32)

    @cached_property
    def popularity(self) -> Array:
        return tally(self.items, self.n_items, self.liked)

    @cached_property
    def launches(self) -> Array:
        """[items]: the time of each one's first event, or NOT_LAUNCHED."""
        launches = np.full(self.n_items, NOT_LAUNCHED)
        for _, block in self.blocks():
            np.minimum.at(launches, block.items, block.times)
        return launches

    @cached_property
    def newest(self) -> np.int64:
        return self.times.max(initial=0)

    @cached_property
    def by_item(self) -> tuple[Array, Array]:
        """Offsets [items + 1] into the liked events' indices, grouped by item."""
        offsets = offsets_of(self.popularity)
        if len(self) <= BLOCK:
            return offsets, self.grouped_by_item()
        grouped, filled = np.empty(offsets[-1], np.int32), offsets[:-1].copy()
        for span, block in self.blocks():
            events, counts = block.grouped_by_item(), block.popularity
            grouped[spans(filled, filled + counts)[1]] = events + span.start
            filled += counts
        return offsets, grouped

    @cached_property
    def repeated(self) -> Array:
        """True for a liked event whose user liked its item before, in an earlier step."""
        repeated = np.zeros(len(self), bool)
        for span, block in self.blocks():
            events = block.grouped_by_item()
            again = ~run_starts(block.items[events], block.owners[events])
            repeated[span][events] = again & run_starts(block.steps[events])
        return repeated

    @cached_property
    def occurrences(self) -> Array:
        """For each liked event, how many times its user had liked its item before, up to 255."""
        counts = np.zeros(len(self), np.uint8)
        for span, block in self.blocks():
            events = block.grouped_by_item()
            first = run_starts(block.items[events], block.owners[events])
            places = np.arange(len(events))
            counts[span][events] = np.minimum(places - np.maximum.accumulate(places * first), 255)
        return counts

    def grouped_by_item(self) -> Array:
        """The indices of the liked events."""
        keys = self.items.astype(np.int64)
        keys <<= 32
        keys |= np.arange(len(self), dtype=np.int32)
        keys = keys if self.liked.all() else keys[self.liked]
        keys.sort()
        return keys.astype(np.int32)  # the lower halves

    def blocks(self) -> Iterator[tuple[slice, Self]]:
        """Runs of whole users with about BLOCK events: where each lies, and a view of it."""
        if len(self) <= BLOCK:
            yield slice(0, len(self)), self
            return
        firsts = np.unique(self.offsets.searchsorted(np.arange(0, len(self), BLOCK)))
        for first, end in pairwise([*firsts[firsts < self.n_users], self.n_users]):
            span = slice(int(self.offsets[first]), int(self.offsets[end]))
            yield span, self.take(span, self.offsets[first : end + 1] - span.start)

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256(f"{self.n_items} {self.baskets}".encode())
        for array in (self.items, self.offsets, self.times, self.liked):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()[:16]

    def select(self, keep: Array) -> Self:
        """The events where `keep` is true. Users and items keep their codes."""
        if keep.all():
            return self
        return self.take(keep, offsets_of(self.per_user(keep)))

    def of_users(self, chosen: Array) -> tuple[Self, Array]:
        """The events of the users where `chosen` is true, and their indices. Codes are kept."""
        index = spans(self.offsets[:-1][chosen], self.offsets[1:][chosen])[1]
        return self.take(index, offsets_of(np.diff(self.offsets) * chosen)), index

    def sample(self, most: int) -> Self:
        """The events of every n-th user, so that about `most` are left. Codes are kept."""
        if len(self) <= most:
            return self
        chosen = np.arange(self.n_users) % -(-len(self) // most) == 0
        return self.select(np.repeat(chosen, np.diff(self.offsets)))

    def per_user(self, marked: Array) -> Array:
        """[users]: how many of each one's events are marked."""
        counts = [offsets_of(marked[span])[block.offsets] for span, block in self.blocks()]
        return np.concatenate([np.diff(own) for own in counts])

    def users_at(self, events: Array) -> Array:
        """`owners[events]`, without a pass over all events."""
        return self.offsets.searchsorted(events, side="right") - 1

    def take(self, index: Array | slice, offsets: Array) -> Self:
        """The events at `index`, divided among users by `offsets`."""
        taken: dict[str, Any] = {name: column[index] for name, column in self.columns.items()}
        return replace(self, offsets=offsets, **taken)

    def joined(self, later: Events) -> tuple[Self, Array]:
        """With the events of `later` in each user's order of time, and which those are."""
        owners = np.concatenate([self.owners, later.owners])
        both: dict[str, Any] = {
            name: np.concatenate([column, later.columns[name]])
            for name, column in self.columns.items()
        }
        order = np.lexsort((both["times"], owners))
        offsets = offsets_of(np.bincount(owners, minlength=max(self.n_users, later.n_users)))
        n_items = max(self.n_items, later.n_items)
        return replace(self, n_items=n_items, **both).take(order, offsets), order >= len(self)

    def around(
        self, new: Array, *, until_newest: bool = False, context: int = CONTEXT_EVENTS
    ) -> tuple[Self, Array]:
        """The histories that hold the sorted events `new`, and where those lie in them.

        With `until_newest`, each ends with its last new event.
        """
        users = self.users_at(new)
        firsts = np.flatnonzero(run_starts(users))
        starts = np.maximum(self.offsets[users[firsts]], new[firsts] - context)
        ends = self.offsets[users[firsts] + 1]
        if until_newest:
            ends = new[np.append(firsts[1:], len(new))[: len(firsts)] - 1] + 1
        index = spans(starts, ends)[1]
        is_new = np.zeros(len(index), bool)
        is_new[np.searchsorted(index, new)] = True
        return self.take(index, offsets_of(ends - starts)), is_new

    def histories(self, users: Array | None = None) -> Histories:
        """Users' whole histories, as of the newest event among them."""
        users = np.arange(self.n_users) if users is None else users
        starts, ends = self.offsets[users], self.offsets[users + 1]
        newest = self.times[ends[ends > starts] - 1].max(initial=0)
        return Histories(self, starts, ends, users, np.full(len(users), newest))

    def before(self, events: Array) -> Histories:
        """For each event, its user's history up to the start of its step."""
        users = self.owners[events].astype(np.int64)
        ends = self.step_offsets[self.steps[events]].astype(np.int64)
        return Histories(self, self.offsets[users], ends, users, self.times[events])


@dataclass(frozen=True, eq=False)
class Histories:
    """Ranges [start, end) of `source`. They may overlap, so prefixes cost no copies.

    A request may name items that the catalogue lacks. They have the last codes of `source`.
    """

    source: Events
    starts: Array
    ends: Array
    users: Array  # codes, or ANONYMOUS
    at: Array  # the moment for which each is to be continued
    unknown_ids: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: slice | Array) -> Histories:
        starts, ends, users, at = (
            self.starts[rows],
            self.ends[rows],
            self.users[rows],
            self.at[rows],
        )
        return Histories(self.source, starts, ends, users, at, self.unknown_ids)

    @property
    def lengths(self) -> Array:
        return self.ends - self.starts

    def newest(self, count: int | Array) -> Histories:
        return replace(self, starts=np.maximum(self.starts, self.ends - count))

    def events(self) -> tuple[Array, Array]:
        """For each event of each history: its row, and its index in `source`."""
        return spans(self.starts, self.ends)

    def of(self, source: Events) -> Histories:
        """The same requests, with each one's history replaced by that of a user of `source`."""
        return replace(self, source=source, starts=source.offsets[:-1], ends=source.offsets[1:])

    def widened(self, n_items: int) -> Histories:
        """In a source with codes for at least this many items."""
        if self.source.n_items >= n_items:
            return self
        own = self.copied()
        return replace(own, source=replace(own.source, n_items=n_items))

    def copied(self) -> Histories:
        """The same histories in a source of their own, one user each."""
        own = self.source.take(self.events()[1], offsets_of(self.lengths))
        return self.of(own)

    def detached(self) -> Histories:
        """The same histories of known users, in a source that has only their users' events."""
        own = self.source.of_users(np.bincount(self.users, minlength=self.source.n_users) > 0)[0]
        shifts = (self.source.offsets - own.offsets)[self.users]
        return replace(self, source=own, starts=self.starts - shifts, ends=self.ends - shifts)

    def select(self, keep: Array) -> Histories:
        """Without the source's events where `keep` is false."""
        moved = offsets_of(keep)
        source = self.source.select(keep)
        return replace(self, source=source, starts=moved[self.starts], ends=moved[self.ends])

    def followed_by(self, items: Sequence[Sequence[int]], liked: bool = True) -> Histories:
        """A copy in which each history goes on with its list of items, a step each."""
        own = self.copied().source
        added = Events.from_lists(items, own.n_items)
        # A nanosecond apart, just before the request or just after the history's own events.
        last = np.where(self.lengths > 0, np.append(own.times, 0)[own.offsets[1:] - 1], self.at - 1)
        first = np.maximum(last + 1, self.at - np.diff(added.offsets))
        times = (first - added.offsets[:-1])[added.owners] + np.arange(len(added))
        return self.of(own.joined(replace(added, times=times, liked=added.liked & liked))[0])

    def by_age(self, count: int) -> tuple[Array, Array]:
        """Event indices [rows, count], newest first, and where they are real."""
        events = self.ends[:, None] - 1 - np.arange(count)
        real = events >= self.starts[:, None]
        return np.where(real, events, 0), real

    def liked_by_age(self, count: int, n_items: int) -> tuple[Array, Array]:
        """The items [rows, count] of `by_age`, and where they are liked and among `n_items`."""
        events, real = self.by_age(count)
        items = self.column_at("items", events)
        return items, real & self.column_at("liked", events) & (items < n_items)

    def column_at(self, name: str, events: Array) -> Array:
        """A column's values at the indices of `by_age`, which are 0 even in an empty source."""
        column = getattr(self.source, name)
        return column[events] if len(column) else np.zeros(events.shape, column.dtype)
