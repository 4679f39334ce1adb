"""A log with the events observed since it was stored, and the histories that requests name."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from srplr.data.catalogue import Catalogue
from srplr.data.duplicates import repeated_events
from srplr.data.events import (
    ANONYMOUS,
    BLOCK,
    COLUMNS,
    MOST_TYPES,
    SECOND,
    TYPE_CODES,
    Array,
    Events,
    Histories,
    offsets_of,
)
from srplr.data.log import Log
from srplr.data.vocabulary import Vocabulary, type_name
from srplr.errors import DataError

LEAD_SHARE = 0.005  # of the log's span: the usual age of a model's newest event when it is asked
_RECORD = np.dtype(list(COLUMNS.items()))
GivenEvent = tuple[int, int | None, str | None]  # an item's code, nanoseconds, the type


class NewEvent(NamedTuple):
    user: str
    item: str
    time: int | None  # nanoseconds; None: after all others
    liked: bool = True
    type: str = ""


@dataclass(frozen=True)
class Pace:
    """What stands in for the times that a request leaves out, in nanoseconds."""

    gap: int = 1  # the usual time between a user's steps
    lead: int = 1  # the most that a request without `at` lies after the newest event

    @classmethod
    def of(cls, log: Log) -> Self:
        events = log.events
        step = len(events) // BLOCK + 1  # a sample of a large log
        gaps = events.times[1::step] - events.times[:-1:step]
        gaps = gaps[events.owners[1::step] == events.owners[:-1:step]]
        if not (log.dated and gaps.any()):
            return cls()
        low, high = np.quantile(events.times[:: len(events) // 100_000 + 1], [0.5, 1])
        gap = int(np.median(gaps[gaps > 0]))
        return cls(gap, max(int(2 * (high - low) * LEAD_SHARE), int(gaps[gaps > 0].min())))


class LiveLog:
    """`log` has the stored events. Its users and catalogue grow in place as events are added."""

    def __init__(self, log: Log, pace: Pace) -> None:
        users, items = (replace(names, ids=names.ids.copy()) for names in (log.users, log.items))
        self.log = replace(log, users=users, catalogue=replace(log.catalogue, items=items))
        self.pace, self.added = pace, 0
        self._tails: dict[int, bytearray] = {}  # each user's added events, as `_RECORD`s

    @property
    def users(self) -> Vocabulary:
        return self.log.users

    @property
    def catalogue(self) -> Catalogue:
        return self.log.catalogue

    @cached_property
    def clock(self) -> int:
        """The time of the newest event."""
        return int(self.log.events.newest)

    def add(self, new: Sequence[NewEvent]) -> tuple[Events, Array]:
        """Keep the events that are new. Returns their users' histories, and which they are."""
        log = self.log
        type_names = tuple(dict.fromkeys([*log.type_names, *(event.type for event in new)]))
        if len(type_names) > TYPE_CODES:
            raise DataError(f"That would make over {MOST_TYPES} event types.")
        if type_names != log.type_names:
            self.log = replace(log, type_names=type_names)
        rows = []
        for event in new:
            moment = event.time if log.timed else None
            if moment is None:
                moment = self.clock = self.clock + (SECOND if log.timed else 1)
            user, item = self.users.add(event.user), self.catalogue.items.add(event.item)
            rows.append((user, item, moment, event.liked, type_names.index(event.type)))
        rows.sort(key=lambda row: (row[0], row[2]))
        users = np.unique(np.array([row[0] for row in rows], np.int64))
        records = np.array([(*row[1:], True) for row in rows], _RECORD)
        places = np.searchsorted(users, [row[0] for row in rows])
        added = self._as_events(records, np.bincount(places, None, len(users)))
        joint, is_new = self._events_of(users).joined(added)
        if (known := repeated_events(joint.owners, joint.columns, is_new)).any():
            records, places = records[~known[is_new]], places[~known[is_new]]
            joint, is_new = joint.select(~known), is_new[~known]
        for user, record in zip(users[places].tolist(), records, strict=True):
            self._tails.setdefault(user, bytearray()).extend(record.tobytes())
        self.added += len(records)
        self.clock = int(records["times"].max(initial=self.clock))
        return joint.around(np.flatnonzero(is_new))

    def histories(
        self,
        users: Array,
        given: Sequence[Sequence[GivenEvent]] | None = None,
        at: Sequence[int | None] | int | None = None,
        unknown_ids: Sequence[str] = (),
    ) -> Histories:
        """Each user's stored and observed events, with a request's own, as of `at`.

        ANONYMOUS has none. The n-th of `unknown_ids` has the code len(catalogue) + n in `given`.
        """
        stored = self.log.events
        asked = list(at) if isinstance(at, Sequence) else [at] * len(users)
        default = self._default_moment(self.clock, self.pace.lead)
        moments = [default if t is None or not self.log.dated else t for t in asked]
        has_given = given is not None and any(given)
        if not (has_given or self._tails or stored.n_items < len(self.catalogue)):
            return _as_of(Histories(stored, *self._ranges(users), users, np.array(moments)))
        events = self._events_of(users)
        if given is not None and has_given:
            lasts = np.append(events.times, 0)[events.offsets[1:] - 1].tolist()
            kinds = {kind for own in given for _, _, kind in own}
            meanings, rows = {kind: self._meaning(kind) for kind in kinds}, []
            for row, own in enumerate(given):
                last = lasts[row] if events.offsets[row] < events.offsets[row + 1] else None
                times, moments[row] = self._timed(own, last, asked[row], moments[row])
                rows += [
                    (item, moment, *meanings[kind], False)
                    for (item, _, kind), moment in zip(own, times, strict=True)
                ]
            records = np.array(rows, _RECORD)
            events = events.joined(self._as_events(records, np.array(list(map(len, given)))))[0]
            events = replace(events, n_items=len(self.catalogue) + len(unknown_ids))
        starts, ends = events.offsets[:-1], events.offsets[1:]
        return _as_of(Histories(events, starts, ends, users, np.array(moments), (*unknown_ids,)))

    def merged(self) -> Log:
        """The log with the added events in it, marked as pending."""
        return replace(self.log, events=self._events_of(np.arange(len(self.users))))

    def observed(self) -> Events:
        """The added events alone, for every user."""
        users, sizes = sorted(self._tails), np.zeros(len(self.users), np.int64)
        sizes[users] = [len(self._tails[user]) // _RECORD.itemsize for user in users]
        records = np.frombuffer(b"".join(self._tails[user] for user in users), _RECORD)
        return self._as_events(records, sizes)

    def _meaning(self, kind: str | None) -> tuple[bool, int]:
        """Whether an event of this type is liked, and the type's code."""
        name, known = type_name(kind or ""), self.log.type_names
        liked = name not in map(type_name, self.log.reading.dislike_events)
        return liked, known.index(name) if name in known else 0

    def _default_moment(self, newest: int, lead: int) -> int:
        """Now, unless that is long after the newest event, as with an old export."""
        return min(max(time.time_ns(), newest), newest + lead)

    def _timed(
        self, given: Sequence[GivenEvent], last: int | None, asked: int | None, at: int
    ) -> tuple[list[int], int]:
        """The times of a request's own events, and its moment.

        An event without a time comes at the usual pace before the next, and after the stored ones.
        """
        stated = [moment for _, moment, _ in given if moment is not None]
        if stated and not self.log.dated:  # only their order can be used
            places = {moment: place for place, moment in enumerate(sorted(set(stated)))}
            given = [
                (i, None if t is None else at + len(given) * (1 + places[t]), k)
                for i, t, k in given
            ]
            at += len(given) * (len(places) + 1)
        elif stated and asked is None and max(stated) > self.clock:
            at = self._default_moment(max(stated), self.pace.gap)
        times, following = [], at
        for place in reversed(range(len(given))):
            moment = given[place][1]
            if moment is None:
                before = given[place - 1][1] if place else None
                moment = following - self.pace.gap
                moment = moment if last is None else max(moment, last + 1 + place)
                moment = moment if before is None else max(moment, min(before + 1, following - 1))
            times.append(following := moment)
        return times[::-1], at

    def _ranges(self, users: Array) -> tuple[Array, Array]:
        offsets = self.log.events.offsets
        stored = (users != ANONYMOUS) & (users < len(offsets) - 1)
        return offsets[users * stored] * stored, offsets[(users + 1) * stored]

    def _events_of(self, users: Array) -> Events:
        """A copy of these users' stored and added events, one user of the copy for each."""
        events = Histories(self.log.events, *self._ranges(users), users, users).copied().source
        tails = [self._tails.get(user, b"") for user in users.tolist()] if self._tails else []
        if not any(tails):
            return replace(events, n_items=len(self.catalogue))
        sizes = np.array(list(map(len, tails))) // _RECORD.itemsize
        return events.joined(self._as_events(np.frombuffer(b"".join(tails), _RECORD), sizes))[0]

    def _as_events(self, records: Array, sizes: Array) -> Events:
        columns = {name: records[name] for name in COLUMNS}
        return Events.of(offsets_of(sizes), len(self.catalogue), self.log.events.baskets, **columns)


def _as_of(histories: Histories) -> Histories:
    """A request is for no earlier than its own last event."""
    newest, real = histories.by_age(1)
    lasts, at = histories.column_at("times", newest[:, 0]), histories.at.astype(np.int64)
    return replace(histories, at=np.where(real[:, 0], np.maximum(at, lasts), at))
