"""A fit that learns as the model will be used: the end of the log is replayed in time.

Each period's cases are described by the signals as they stood at its start, as after a nightly
update. Some are described again while its events are observed, as on a live server.
"""

from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from srplr.data.events import Array, Events
from srplr.data.log import Log
from srplr.data.splits import Cases, cases_in_time, replay_start, target_types
from srplr.errors import TrainingError
from srplr.pipeline.pipeline import Pipeline
from srplr.pipeline.ranker_training import RankingExamples, fit_ranker
from srplr.progress import SILENT
from srplr.recipes.baselines import counting_pipeline
from srplr.recipes.book import masks_seen, recipe_named
from srplr.recipes.checking import Check, checking_users, most_checked
from srplr.recipes.stages import fitted_signals
from srplr.recipes.state import State
from srplr.settings import Settings
from srplr.signals import Training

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
    examples: RankingExamples = field(default_factory=RankingExamples)


def fit_on_replay(log: Log, settings: Settings, training: Training) -> State:
    events, rng = log.events, np.random.default_rng(settings.seed)
    signals = recipe_named(settings.model).build(settings, log)
    mask_seen = masks_seen(settings.seen, log)
    replayed = events.times >= max(replay_start(events), int(events.times.min()) + 1)
    later = np.flatnonzero(replayed)
    later = later[np.argsort(events.times[later], kind="stable")]
    count = max(round(len(later) / len(events) / float(np.mean(PERIOD_SHARES))), FEWEST_PERIODS)
    periods = _divided(later, events, np.resize(PERIOD_SHARES, count))

    is_target = target_types(log, settings.target_events)[events.types]
    every = cases_in_time(events, replayed)
    wanted = cases_in_time(events, replayed & is_target) if settings.target_events else every
    checks = checking_users(events.n_users, settings.seed)
    checked = wanted[checks[wanted.histories.users]]
    checked = checked[np.sort(np.argsort(checked.histories.at)[-most_checked(events) :])]
    general = _CaseSet(_training_cases(every, settings, rng))
    targets = _CaseSet(
        _training_cases(wanted if settings.target_events else wanted[:0], settings, rng)
    )

    stopping = _during(general.cases, events, np.concatenate(periods[:STOPPING_PERIODS]))
    past = replace(log, events=events.select(~replayed))
    stopping = stopping[~checks[stopping.histories.users]]
    pipeline, record = fitted_signals(signals, past, stopping, mask_seen, training)
    counts: Pipeline | None = None  # the simple rivals, from the first case that is checked
    check, quiet = Check(mask_seen), replace(training, reporter=SILENT, checkpoints=None)
    training.reporter.say(f"Replaying the last {len(later):,} events in {len(periods)} periods.")
    with training.reporter.bar("Replay", len(later)) as advance:
        for number, period in enumerate(periods, 1):
            if (due := _during(checked, events, period)) or counts:
                counts = counts or counting_pipeline(past, settings.target_events)
                check.add(pipeline, due, counts)
                counts.observe(*events.around(np.sort(period), until_newest=True))
            _play(pipeline, events, period, (general, targets), mask_seen, rng)
            first, last = events.times[period[[0, -1]]]
            del past  # before its successor takes as much memory
            past = replace(log, events=events.select(events.times <= last))
            try:
                for signal in signals if not record.fault else ():
                    signal.learn(past, past.events.times >= first, replace(quiet, stage=number))
            except TrainingError as error:
                record.fault = str(error)
            advance(len(period))

    training.reporter.say(f"Fitting the ranker on {len(general.cases):,} replayed cases.")
    given = pipeline.column_names, general.examples, targets.examples, settings.seed
    pipeline.ranker = fit_ranker(*given, users=~checks)
    calibration, verdict = check.result(pipeline)
    pipeline.ranker = fit_ranker(*given)
    return State(pipeline, log, settings, mask_seen, calibration, record, verdict)


def _play(
    pipeline: Pipeline,
    events: Events,
    period: Array,
    sets: tuple[_CaseSet, ...],
    mask_seen: bool,
    rng: np.random.Generator,
) -> None:
    """Describe the period's cases, and observe its events slice by slice."""
    live = []
    for own in sets:
        cases = _during(own.cases, events, period)
        own.examples.add(pipeline, cases, mask_seen)
        live.append(_CaseSet(cases[rng.random(len(cases)) < LIVE_SHARE], own.examples))
    for number, part in enumerate(_divided(period, events, np.ones(SLICES))):
        for own in live if number else ():
            own.examples.add(pipeline, _during(own.cases, events, part), mask_seen)
        pipeline.observe(*events.around(np.sort(part), until_newest=True))


def _divided(ordered: Array, events: Events, shares: Array) -> list[Array]:
    """Events in order of time, cut in about these shares, and never within one time."""
    times = events.times[ordered]
    marks = ((np.cumsum(shares) - shares) / shares.sum() * len(times)).astype(int)
    bounds = [*np.unique(np.searchsorted(times, times[marks])).tolist(), len(times)]
    return [ordered[first:end] for first, end in pairwise(bounds)]


def _during(cases: Cases, events: Events, ordered: Array) -> Cases:
    first, last = events.times[ordered[[0, -1]]]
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
