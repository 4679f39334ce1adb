"""A log: sequences together with their ids and an account of how they were read."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from srplr.data.catalogue import Catalogue
from srplr.data.events import DAY, Array, Events, offsets_of, run_starts
from srplr.data.vocabulary import Vocabulary
from srplr.errors import DataError
from srplr.settings import Reading

REPEAT_SHARE = 0.005  # below this, repeats are taken for noise


@dataclass(frozen=True)
class Summary:
    """What the reader understood."""

    columns: dict[str, str] = field(default_factory=dict)  # by role
    rows: int = 0
    left_out: dict[str, int] = field(default_factory=dict)  # by reason
    notes: list[str] = field(default_factory=list)
    placeholders: dict[str, list[str]] = field(default_factory=dict)  # by role
    digests: list[str] = field(default_factory=list)  # of each file, in a log without times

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
    deletions: dict[str, int] = field(default_factory=dict)  # see `merging.merge`

    @property
    def items(self) -> Vocabulary:
        return self.catalogue.items

    def described(self, table: Catalogue) -> Self:
        """With the items and attributes of a table."""
        catalogue = self.catalogue.updated(table)
        return replace(
            self, catalogue=catalogue, events=replace(self.events, n_items=len(catalogue))
        )

    def select(self, keep: Array) -> Self:
        """The events where `keep` is true, and only the users and items that they name."""
        kept = self.events.select(keep)
        users = np.diff(kept.offsets) > 0
        items = np.bincount(kept.items, minlength=kept.n_items) > 0
        sequences = replace(
            kept,
            items=(np.cumsum(items, dtype=np.int32) - 1)[kept.items],
            offsets=offsets_of(np.diff(kept.offsets)[users]),
            n_items=int(items.sum()),
        )
        return replace(
            self,
            events=sequences,
            users=self.users.select(users),
            catalogue=self.catalogue.select(items),
        )

    def prepared(self) -> Self:
        """Apply the k-core filter, and settle whether tied times are baskets."""
        log, k = self, self.reading.k_core
        if k > 1:
            keep = _k_core(self.events, k)
            if not keep.any():
                raise DataError(f"No events are left in the {k}-core. Lower --k-core.")
            account = self.summary.leaving_out(f"outside the {k}-core", (~keep).sum())
            log = replace(self.select(keep), summary=account)
        baskets = log._has_baskets() if log.reading.baskets is None else log.reading.baskets
        return replace(log, events=replace(log.events, baskets=baskets))

    def _has_baskets(self) -> bool:
        """Ties are the norm, and are not just the result of writing dates without a clock."""
        sequences = self.events
        if tied_share(sequences) <= 0.5:
            return False
        if run_starts(sequences.owners, sequences.times).sum() < 1.1 * sequences.n_users:
            return False  # hardly anyone has a second time, so the file's order is all there is
        clock = sequences.times % DAY
        daily = len(np.unique(clock[:: max(len(clock) // 100_000, 1)])) <= 2  # local midnights
        return not daily or "basket" in self.summary.columns


def tied_share(sequences: Events) -> float:
    """The share of events at the same time as the one before, among those that have one."""
    ties = (~run_starts(sequences.owners, sequences.times)).sum()
    return float(ties / max((~run_starts(sequences.owners)).sum(), 1))


def repeat_share(sequences: Events) -> float:
    return float(sequences.repeated.sum() / max(sequences.liked.sum(), 1))


def has_repeats(sequences: Events) -> bool:
    return repeat_share(sequences) >= REPEAT_SHARE


def repeats_earlier_file(users: Array, items: Array, times: Array, files: Array) -> Array:
    """Mark events that an earlier file also has. Duplicates within one file are real."""
    order = np.lexsort((files, items, times, users))
    same_event = run_starts(users[order], times[order], items[order])
    same_file = same_event | run_starts(files[order])
    places = np.arange(len(order))
    copy = places - np.maximum.accumulate(np.where(same_file, places, 0))
    # The n-th copy in a file is new unless an earlier file had n copies too.
    event_start = np.maximum.accumulate(np.where(same_event, places, 0))
    repeated = np.ones(len(order), bool)
    repeated[order[np.unique(event_start + copy, return_index=True)[1]]] = False
    return repeated


def _k_core(sequences: Events, k: int) -> Array:
    keep = np.ones(len(sequences.items), bool)
    while True:
        users = np.bincount(sequences.owners[keep], minlength=sequences.n_users) >= k
        items = np.bincount(sequences.items[keep], minlength=sequences.n_items) >= k
        remaining = keep & users[sequences.owners] & items[sequences.items]
        if remaining.sum() == keep.sum():
            return keep
        keep = remaining
