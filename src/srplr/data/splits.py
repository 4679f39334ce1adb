"""Held-out events, and the cases that score a model on them."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from srplr.data.events import TYPE_CODES, Array, Events, Histories, offsets_of, run_starts, spans
from srplr.data.log import Log
from srplr.data.vocabulary import type_name

REPLAYED_SHARES, REPLAYED_CASES = (0.3, 0.6), 40_000  # of the events, at least and most; wanted
MOST_REPLAYED = 1_000_000  # events; of a large log, more would give the ranker no more cases
FEWEST_RETURNS, FEWEST_MOMENTS = 500, 5  # times that a user came back; distinct times


@dataclass(frozen=True, eq=False)
class Cases:
    """Histories, each with the distinct liked items of the step that followed it."""

    histories: Histories
    targets: Array  # flat item codes
    offsets: Array  # case c owns targets[offsets[c]:offsets[c + 1]]

    def __len__(self) -> int:
        return len(self.histories)

    def __getitem__(self, rows: Array | slice) -> Cases:
        starts, ends = self.offsets[:-1][rows], self.offsets[1:][rows]
        targets = self.targets[spans(starts, ends)[1]]
        return Cases(self.histories[rows], targets, offsets_of(ends - starts))

    @property
    def sizes(self) -> Array:
        return np.diff(self.offsets)

    def sample(self, most: int, seed: int) -> Cases:
        if len(self) <= most:
            return self
        return self[np.sort(np.random.default_rng(seed).choice(len(self), most, replace=False))]

    def detached(self) -> Cases:
        """Without a hold on the log that they come from."""
        return replace(self, histories=self.histories.detached())

    def is_target(self, items: Array) -> Array:
        """Whether each of the items [cases, k] is a target of its case."""
        rows = np.arange(len(self), dtype=np.int64) << 32
        wanted = np.sort(np.repeat(rows, self.sizes) + self.targets)
        keys = rows[:, None] + items
        return (wanted[np.searchsorted(wanted, keys).clip(max=len(wanted) - 1)] == keys) & (
            items >= 0
        )


def cases_of(sequences: Events, held: Array) -> Cases:
    """One case for each step with a liked event among the `held` ones."""
    events = np.flatnonzero(held & sequences.liked)
    keys = sequences.steps[events].astype(np.int64) * sequences.n_items + sequences.items[events]
    events = events[np.unique(keys, return_index=True)[1]]
    first = np.flatnonzero(run_starts(sequences.steps[events]))
    histories = sequences.before(events[first])
    return Cases(histories, sequences.items[events], np.append(first, len(events)))


def cases_in_time(events: Events, held: Array) -> Cases:
    """One case for all that a user did at one time, so that none sees an event of its own time."""
    cases = cases_of(replace(events, baskets=True), held)
    return replace(cases, histories=replace(cases.histories, source=events))


def target_types(log: Log, names: Collection[str]) -> Array:
    """Whether each code of `Events.types` is to be predicted. Without names, all are."""
    wanted, marks = {type_name(name) for name in names}, np.full(TYPE_CODES, not names)
    marks[[code for code, name in enumerate(log.type_names) if name in wanted]] = True
    return marks


def liked_steps(sequences: Events) -> tuple[Array, Array]:
    """The first event of each step that has a liked event, and each user's number of them."""
    steps = sequences.steps[sequences.liked]
    starts = sequences.step_offsets[steps[run_starts(steps)]]
    return starts, np.bincount(sequences.owners[starts], minlength=sequences.n_users)


def newest_steps(sequences: Events, counts: Array) -> Array:
    """Mark the events from each user's counts[u] newest liked steps onwards."""
    starts, totals = liked_steps(sequences)
    cuts = sequences.offsets[1:].copy()
    cuts[counts > 0] = starts[(np.cumsum(totals) - counts)[counts > 0]]
    return np.arange(len(sequences.items)) >= cuts[sequences.owners]


def leave_one_out(sequences: Events) -> Array:
    """Mark each user's last step, where two steps remain to train on."""
    return newest_steps(sequences, (liked_steps(sequences)[1] >= 3).astype(np.int64))


def replay_start(events: Events) -> int:
    """The time from which a fit replays the log."""
    cases = np.count_nonzero(run_starts(events.owners, events.times))
    place = int(len(events) * (1 - np.clip(REPLAYED_CASES / cases, *REPLAYED_SHARES)))
    later = max(place, len(events) - MOST_REPLAYED)
    usual, capped = np.partition(events.times, [place, later])[[place, later]]
    moments = np.unique(events.times[:: len(events) // 100_000 + 1])  # few, if they are dates
    return int(max(usual, min(capped, moments[-2 * FEWEST_MOMENTS :][0])))


def suits_replay(log: Log) -> bool:
    """Whether the log has real times, and enough before and after the start of a replay."""
    if not log.dated:
        return False
    events, start = log.events, replay_start(log.events)
    returns = run_starts(events.owners, events.times) & ~run_starts(events.owners)
    later = events.times >= start
    moments = np.unique(events.times[later][:: len(events) // 100_000 + 1])
    return bool(
        min((returns & later).sum(), (returns & ~later).sum()) >= FEWEST_RETURNS
        and returns.sum() >= events.n_users / 10  # else the file's order is nearly all there is
        and len(moments) >= FEWEST_MOMENTS
    )
