"""A log: sequences together with their ids and an account of how they were read."""

import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from srplr.data.catalogue import Catalogue
from srplr.data.deletions import Deletions
from srplr.data.events import DAY, SECOND, Array, Events, offsets_of, run_starts, spans
from srplr.data.moments import FIRST_EPOCH, LATEST
from srplr.data.peers import ALONE, Peers
from srplr.data.schema import Schema
from srplr.data.vocabulary import Id, Vocabulary, hash_order, id_text, without_decimals
from srplr.errors import DataError
from srplr.settings import Reading

REPEAT_SHARE = 0.005  # below this, repeats are taken for noise
FEWEST_TO_COMPARE, BUSY_RATIO = 10, 20  # users; times the events of the 90th percentile
FURTHEST_ZONE = 14 * 3600 * SECOND  # ahead of UTC


@dataclass(frozen=True)
class Summary:
    """What the reader understood."""

    rows: int = 0
    left_out: dict[str, int] = field(default_factory=dict)  # by reason
    notes: list[str] = field(default_factory=list)

    def leaving_out(self, reason: str, count: int) -> Self:
        return replace(self, left_out=dict(Counter(self.left_out) + Counter({reason: int(count)})))


@dataclass(frozen=True, eq=False)
class Log:
    events: Events
    users: Vocabulary
    catalogue: Catalogue
    timed: bool = True
    type_names: tuple[str, ...] = ("",)  # in lower case, by the codes of `Events.types`
    reading: Reading = field(default_factory=Reading)
    summary: Summary = field(default_factory=Summary)
    deletions: Deletions = field(default_factory=Deletions)
    schema: Schema = field(default_factory=Schema)
    peers: Peers = ALONE  # in a fit by several processes, `events` are only this one's share

    @property
    def items(self) -> Vocabulary:
        return self.catalogue.items

    @cached_property
    def dated(self) -> bool:
        """The times are on the calendar, and are not numbers of rows, steps or orders."""
        if self.timed and self.schema.time_form is None and len(self.events):
            return bool(np.median(self.events.times) >= FIRST_EPOCH)
        return self.timed and self.schema.dated

    def with_catalogue(self, catalogue: Catalogue) -> Self:
        """With a catalogue in which the log's items have kept their codes."""
        events = self.events
        if len(catalogue) != events.n_items:
            events = replace(events, n_items=len(catalogue))
        return replace(self, catalogue=catalogue, events=events)

    def in_hash_order(self) -> Self:
        """With item codes that do not tell which items have events."""
        order = hash_order(self.items.ids)
        events = replace(self.events, items=np.argsort(order).astype(np.int32)[self.events.items])
        return replace(self, events=events, catalogue=self.catalogue.take(order))

    def select(self, keep: Array, items: Array | None = None, users: Array | None = None) -> Self:
        """The events where `keep` is true, their users, and their items.

        The items marked by `items` stay too: by default, those listed in an items table. So do
        the users marked by `users`.
        """
        kept = self.events.select(keep)
        users = (np.diff(kept.offsets) > 0) | (False if users is None else users)
        items = self.catalogue.is_listed() if items is None else items
        items = items | (np.bincount(kept.items, minlength=len(items)) > 0)
        events = replace(
            kept,
            items=(np.cumsum(items, dtype=np.int32) - 1)[kept.items],
            offsets=offsets_of(np.diff(kept.offsets)[users]),
            n_items=int(items.sum()),
        )
        users_left, catalogue = self.users.select(users), self.catalogue.select(items)
        return replace(self, events=events, users=users_left, catalogue=catalogue)

    def without(self, events: Array, reason: str) -> Self:
        """Without the marked events, which the summary counts."""
        if not events.any():
            return self
        return replace(self.select(~events), summary=self.summary.leaving_out(reason, events.sum()))

    def deleted(self, deletions: Deletions) -> Array:
        """Mark the events that a deletion covers. Without dates, it covers all of a user's."""
        if not deletions:
            return np.zeros(len(self.events), bool)
        until = deletions.until(self.users.ids)[self.events.owners]
        return (self.events.times if self.dated else 0) <= until

    def forgetting(self, users: Iterable[Id], at: int | None = None) -> Self:
        """Without these users, whose events up to `at` (now) stay out, also those not yet read.

        Items keep their codes, and the other users their order.
        """
        names = {id_text(user) for user in users}
        names |= {
            without_decimals(name)
            for name in names
            if self.users.code(name) is None or self.users.from_floats
        }
        codes = self.users.codes(names)
        stays = ~np.isin(np.arange(len(self.users)), codes)
        if not stays.any():
            raise DataError("That would delete every user. Delete the model folder instead.")
        log = self.select(stays[self.events.owners], np.ones(len(self.items), bool), stays)
        return replace(log, deletions=self.deletions.adding(names, self.deletion_end(codes, at)))

    def deletion_end(self, codes: Array, at: int | None = None) -> int:
        """The last time that is covered if the users with these codes are deleted `at` (now)."""
        if not self.dated:  # no event can be shown to be later
            return LATEST
        events, stored = self.events, codes[(codes >= 0) & (codes < self.events.n_users)]
        theirs = events.times[spans(events.offsets[stored], events.offsets[stored + 1])[1]]
        now = (time.time_ns() if at is None else at) + FURTHEST_ZONE * self.schema.local_times
        return int(theirs.max(initial=now))

    def prepared(self) -> Self:
        """Apply the k-core filter, and settle whether tied times are baskets."""
        log, k = self, self.reading.k_core
        if k > 1:
            keep = _k_core(self.events, k)
            if not keep.any():
                raise DataError(f"No events are left in the {k}-core. Lower --k-core.")
            account = self.summary.leaving_out(f"outside the {k}-core", (~keep).sum())
            unused = np.bincount(self.events.items, minlength=len(self.items)) == 0
            log = replace(self.select(keep, unused & self.catalogue.is_listed()), summary=account)
        baskets = log._has_baskets() if log.reading.baskets is None else log.reading.baskets
        return replace(log, events=replace(log.events, baskets=baskets))

    def _has_baskets(self) -> bool:
        """Ties are the norm, and are not just the result of writing dates without a clock."""
        events, columns = _of_ordinary_users(self.events), self.schema.columns
        named = "basket" in columns and columns["basket"] != columns.get("user")
        ordered_by_baskets = named and "time" not in columns and "year" not in columns
        if tied_share(events) <= (0 if ordered_by_baskets else 0.5):
            return False
        if run_starts(events.owners, events.times).sum() < 1.1 * np.count_nonzero(
            np.diff(events.offsets)
        ):
            return False  # hardly anyone has a second time, so the file's order is all there is
        clock = events.times[:: max(len(events) // 100_000, 1)] % DAY
        daily = len(np.unique(clock)) <= 2  # local midnights
        return not daily or named


def ordinary_users(lengths: Array) -> Array:
    """Mark the users who are not so busy that they may be bots. Only they decide about a log."""
    if len(lengths) < FEWEST_TO_COMPARE:
        return np.ones(len(lengths), bool)
    return lengths <= BUSY_RATIO * max(np.quantile(lengths, 0.9, method="lower"), 5)


def tied_share(events: Events) -> float:
    """The share of events at the same time as the one before, among those that have one."""
    ties = (~run_starts(events.owners, events.times)).sum()
    return float(ties / max((~run_starts(events.owners)).sum(), 1))


def repeat_share(events: Events) -> float:
    return float(events.repeated.sum() / max(events.liked.sum(), 1))


def has_repeats(events: Events) -> bool:
    """Whether people take items again. No one user decides that."""
    ordinary = ordinary_users(np.diff(events.offsets))
    repeats, liked = (
        events.per_user(marked)[ordinary] for marked in (events.repeated, events.liked)
    )
    most = repeats.max() if events.n_users >= FEWEST_TO_COMPARE else 0
    return bool(repeats.sum() - most >= REPEAT_SHARE * max(liked.sum() - most, 1))


def _of_ordinary_users(events: Events) -> Events:
    ordinary = ordinary_users(np.diff(events.offsets))
    return events if ordinary.all() else events.select(ordinary[events.owners])


def _k_core(sequences: Events, k: int) -> Array:
    keep = np.ones(len(sequences.items), bool)
    while True:
        users = np.bincount(sequences.owners[keep], minlength=sequences.n_users) >= k
        items = np.bincount(sequences.items[keep], minlength=sequences.n_items) >= k
        remaining = keep & users[sequences.owners] & items[sequences.items]
        if remaining.sum() == keep.sum():
            return keep
        keep = remaining
