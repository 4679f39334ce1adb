"""A fit that learns as the model will be used: the end of the log is replayed in time.

Each period's cases are described by the signals as they stood at its start, as after a nightly
update. Some are described again while its events are observed, as on a live server.
"""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from srplr.data.events import Array, Events
from srplr.data.log import Log
from srplr.data.splits import Cases, cases_in_time, replay_start, target_types
from srplr.errors import TrainingError
from srplr.pipeline.pipeline import Pipeline
from srplr.pipeline.ranker_training import RankingExamples, fit_ranker
from srplr.progress import SILENT
from srplr.recipes.baselines import counted, simple_signals
from srplr.recipes.checking import Check, checking_users, most_checked
from srplr.recipes.stages import fitted_signals
from srplr.recipes.state import State
from srplr.settings import Settings
from srplr.signals import Signal, Training

PERIOD_SHARES = (0.01, 0.02, 0.01, 0.03, 0.01, 0.02)  # of the log's events, in turn
SLICES, LIVE_SHARE = 10, 0.2  # of a period; of its cases
FEWEST_PERIODS = 6
STOPPING_PERIODS = 3  # whose cases tell the network when to stop
NEW_VISITORS = 1500  # cases
LARGEST_USER_SHARE = 0.02  # of the ranker's cases


@dataclass
class _CaseSet:
    """Cases, and the ranker's examples of those that the replay has reached."""

    cases: Cases
    examples: RankingExamples


class _Later:
    """The events from a time onwards."""

    def __init__(self, log: Log, start: int) -> None:
        self._log, self._places = log, np.flatnonzero(log.events.times >= start)
        self._times = log.events.times[self._places]

    def during(self, first: int, last: int) -> tuple[Events, Array]:
        """All processes' events of these times, as `observe` takes them."""
        places = self._places[(self._times >= first) & (self._times <= last)]
        return self._log.peers.joined(*self._log.events.around(places, until_newest=True))


class Replay:
    """The periods and the cases are chosen on the whole log. `fit` needs only a share of it."""

    def __init__(
        self, log: Log, settings: Settings, signals: list[Signal], mask_seen: bool
    ) -> None:
        self.settings, self.signals, self.mask_seen = settings, signals, mask_seen
        self.rivals = simple_signals(log, settings.target_events)
        events, self.rng = log.events, np.random.default_rng(settings.seed)
        self.start = max(replay_start(events), int(events.times.min()) + 1)
        replayed = events.times >= self.start
        times = np.sort(events.times[replayed])
        count = max(round(len(times) / len(events) / float(np.mean(PERIOD_SHARES))), FEWEST_PERIODS)
        periods = _divided(times, np.resize(PERIOD_SHARES, count))
        self.sizes = [len(period) for period in periods]
        self.periods = [  # [slices, 2]: the first and the last time of each
            np.array([part[[0, -1]] for part in _divided(period, np.ones(SLICES))])
            for period in periods
        ]

        is_target = target_types(log, settings.target_events)[events.types]
        every = cases_in_time(events, replayed)
        wanted = cases_in_time(events, replayed & is_target) if settings.target_events else every
        self.checks = checking_users(events.n_users, settings.seed)
        checked = wanted[self.checks[wanted.histories.users]]
        newest = np.sort(np.argsort(checked.histories.at)[-most_checked(events) :])
        self.checked = checked[newest].detached()
        self.general, self.targets = (
            _training_cases(cases, settings, self.rng).detached()
            for cases in (every, wanted if settings.target_events else wanted[:0])
        )

    def fit(self, log: Log, training: Training) -> State:
        settings, events, signals = self.settings, log.events, self.signals
        general, targets = (
            _CaseSet(cases, RankingExamples(peers=log.peers))
            for cases in (self.general, self.targets)
        )
        stopping = _during(general.cases, self.start, self.periods[:STOPPING_PERIODS][-1][-1, 1])
        stopping = stopping[~self.checks[stopping.histories.users]]
        past = replace(log, events=events.select(events.times < self.start))
        pipeline, record = fitted_signals(signals, past, stopping, self.mask_seen, training)
        counts: Pipeline | None = None  # the simple rivals, from the first case that is checked
        check, quiet = Check(self.mask_seen), replace(training, reporter=SILENT, checkpoints=None)
        later, total = _Later(log, self.start), sum(self.sizes)
        training.reporter.say(f"Replaying the last {total:,} events in {len(self.sizes)} periods.")
        with training.reporter.bar("Replay", total) as advance:
            for number, (slices, size) in enumerate(zip(self.periods, self.sizes, strict=True), 1):
                first, last = slices[0, 0], slices[-1, 1]
                if (due := _during(self.checked, first, last)) or counts:
                    counts = counts or counted(self.rivals, past)
                    check.add(pipeline, due, counts)
                    counts.observe(*later.during(first, last))
                self._play(pipeline, later, slices, (general, targets))
                del past  # before its successor takes as much memory
                past = replace(log, events=events.select(events.times <= last))
                try:
                    for signal in signals if not record.fault else ():
                        signal.learn(past, past.events.times >= first, replace(quiet, stage=number))
                except TrainingError as error:
                    record.fault = str(error)
                advance(size)

        training.reporter.say(f"Fitting the ranker on {len(general.cases):,} replayed cases.")
        given = pipeline.column_names, general.examples, targets.examples, settings.seed
        pipeline.ranker = fit_ranker(*given, users=~self.checks)
        calibration, verdict = check.result(pipeline)
        pipeline.ranker = fit_ranker(*given)
        return State(pipeline, log, settings, self.mask_seen, calibration, record, verdict)

    def _play(
        self, pipeline: Pipeline, later: _Later, slices: Array, sets: tuple[_CaseSet, ...]
    ) -> None:
        """Describe a period's cases, and observe its events slice by slice."""
        live = []
        for own in sets:
            cases = _during(own.cases, slices[0, 0], slices[-1, 1])
            own.examples.add(pipeline, cases, self.mask_seen)
            live.append(_CaseSet(cases[self.rng.random(len(cases)) < LIVE_SHARE], own.examples))
        for number, (first, last) in enumerate(slices):
            for own in live if number else ():
                own.examples.add(pipeline, _during(own.cases, first, last), self.mask_seen)
            pipeline.observe(*later.during(first, last))


def _divided(times: Array, shares: Array) -> list[Array]:
    """Sorted times, cut in about these shares, and never within one time."""
    marks = ((np.cumsum(shares) - shares) / shares.sum() * len(times)).astype(int)
    bounds = [*np.unique(np.searchsorted(times, times[marks])).tolist(), len(times)]
    return [times[first:end] for first, end in pairwise(bounds)]


def _during(cases: Cases, first: int, last: int) -> Cases:
    return cases[(cases.histories.at >= first) & (cases.histories.at <= last)]


def _training_cases(cases: Cases, settings: Settings, rng: np.random.Generator) -> Cases:
    """A sample that no one user decides. Where few visitors are new, some are made so."""
    counts = np.bincount(cases.histories.users)
    most = len(cases) * max(LARGEST_USER_SHARE, 3 / max(int((counts > 0).sum()), 1))
    cases = cases[rng.random(len(cases)) * counts[cases.histories.users] < most]
    cases = cases.sample(settings.validation_cases, settings.seed)
    lacking = min(NEW_VISITORS, len(cases) // 8) - np.count_nonzero(cases.histories.lengths == 0)
    copies = np.flatnonzero(rng.random(len(cases)) * len(cases) < lacking)
    lengths = np.append(cases.histories.lengths, np.zeros(len(copies), int))
    cases = cases[np.append(np.arange(len(cases)), copies)]
    return replace(cases, histories=cases.histories.newest(lengths))
