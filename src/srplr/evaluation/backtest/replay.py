"""The end of a log as periods and cases, in the order in which they happened."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from srplr.data.events import Array, offsets_of
from srplr.data.log import Log
from srplr.data.moments import to_text
from srplr.data.splits import Cases, cases_in_time
from srplr.errors import DataError
from srplr.evaluation.protocol import Cut, cut_time, is_target

LIVE_SLICES = 20  # how often in a period a live model takes events in


@dataclass(frozen=True, eq=False)
class Slice:
    """A stretch of time in which no recommender learns anything."""

    start: int
    end: int
    rows: slice  # its cases
    period_start: int
    ends_period: bool


@dataclass(frozen=True, eq=False)
class Replay:
    """A case is all that one user did at one time, whether or not the log has baskets."""

    log: Log
    periods: Array  # ns [periods + 1]; each holds the times from its bound to before the next
    refreshes: Array  # the same, with the moments within a period at which events are observed
    cases: Cases  # oldest first, in the log's codes
    steps: int  # the cases that these were sampled from

    @classmethod
    def of(
        cls,
        log: Log,
        cut: Cut,
        until: Cut | None,
        periods: int,
        live: bool,
        target_events: Collection[str],
        most_cases: int,
    ) -> Self:
        """Periods have equal numbers of events, as far as equal times allow."""
        events, start = log.events, cut_time(log, cut)
        end = int(events.times.max()) + 1 if until is None else cut_time(log, until)
        inside = (events.times >= start) & (events.times < end)
        cases = cases_in_time(events, inside & is_target(log, target_events))
        if not cases or start <= events.times.min():
            span = " to ".join(to_text(int(t)) for t in (events.times.min(), events.times.max()))
            raise DataError(
                f"The cut {cut} leaves nothing to {'learn from' if cases else 'score'}. "
                f"The log runs from {span}."
            )
        times, slices = np.sort(events.times[inside]), LIVE_SLICES if live else 1
        count = min(periods, len(times)) * slices
        marks = np.append(times[np.arange(count) * len(times) // count], times[-1] + 1)
        sample = cases.sample(most_cases, seed=0)
        sample = sample[np.argsort(events.times[sample.histories.ends], kind="stable")]
        return cls(log, np.unique(marks[::slices]), np.unique(marks), sample, len(cases))

    @cached_property
    def times(self) -> Array:
        return self.log.events.times[self.cases.histories.ends]

    @cached_property
    def n_items(self) -> int:
        """The items that are known by the end."""
        events = self.log.events
        counts = np.bincount(
            events.items[events.times < self.periods[-1]], minlength=events.n_items
        )
        return int(np.count_nonzero(counts + self.log.catalogue.is_listed()))

    def slices(self) -> Iterator[Slice]:
        for start, end in pairwise(self.refreshes.tolist()):
            rows = slice(*np.searchsorted(self.times, [start, end]).tolist())
            period = np.searchsorted(self.periods, start, "right") - 1
            yield Slice(start, end, rows, self.periods[period], end == self.periods[period + 1])

    def past(self) -> Log:
        """What is known at the start: the earlier events, and the whole items table."""
        return self.log.select(self.log.events.times < self.periods[0])

    def between(self, start: int, end: int) -> Log:
        """The events of a stretch of the replay, as an export of their own."""
        return _during(self._replayed, start, end)

    @cached_property
    def _replayed(self) -> Log:
        return _during(self.log, self.periods[0], self.periods[-1])

    def had(self, rows: Array | int, items: Array) -> Array:
        """Whether the user of each case had an earlier event with each item."""
        pairs, first = self._first_events
        histories = self.cases.histories
        keys = histories.users[rows] * len(self.log.items) + items
        places = np.searchsorted(pairs, keys).clip(max=len(pairs) - 1)
        return (items >= 0) & (pairs[places] == keys) & (first[places] < histories.ends[rows])

    @cached_property
    def _first_events(self) -> tuple[Array, Array]:
        events = self.log.events
        keys = events.owners.astype(np.int64) * events.n_items + events.items
        return np.unique(keys, return_index=True)

    @cached_property
    def groups(self) -> dict[str, tuple[Array, Cases]]:
        """By kind of target: the rows of the cases that have any, with those targets alone."""
        cases, events = self.cases, self.log.events
        rows = np.repeat(np.arange(len(cases)), cases.sizes)
        returning = (cases.histories.lengths > 0)[rows]
        old = np.bincount(events.items[events.times < self.periods[0]], minlength=events.n_items)
        kinds = {
            "all": np.ones(len(rows), bool),
            "new_to_user": ~self.had(rows, cases.targets),
            "returning_visitors": returning,
            "new_visitors": ~returning,
            "new_items": old[cases.targets] == 0,
        }
        groups = {}
        for name, keep in kinds.items():
            narrowed = Cases(cases.histories, cases.targets[keep], offsets_of(keep)[cases.offsets])
            if len(having := np.flatnonzero(narrowed.sizes)):
                groups[name] = having, narrowed[having]
        return groups


def _during(log: Log, start: int, end: int) -> Log:
    times = log.events.times
    return log.select((times >= start) & (times < end), np.zeros(len(log.items), bool))
