"""A fit that learns as the model will be used: the end of the log is replayed in time.

Each period's cases are described by the signals as they stood at its start, as after a nightly
update. Some are described again while its events are observed, as on a live server.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from srplr.data.events import Array
from srplr.data.log import Log
from srplr.data.splits import Cases, cases_in_time, replay_start, target_types
from srplr.errors import TrainingError
from srplr.pipeline.ranker_training import RankingExamples, fit_ranker
from srplr.progress import SILENT
from srplr.recipes.book import masks_seen, recipe_named
from srplr.recipes.checking import MOST_CHECKED, Check, checking_users
from srplr.recipes.stages import fitted_signals
from srplr.recipes.state import State
from srplr.settings import Settings
from srplr.signals import Training

PERIODS = (1, 2, 1, 3, 1, 2) * 3  # relative numbers of events
SLICES, LIVE_SHARE = 12, 0.25  # of a period; of its cases
STOPPING_PERIODS = 3
NEW_VISITORS = 1500  # cases
LARGEST_USER_SHARE = 0.02  # of the ranker's cases


def fit_on_replay(log: Log, settings: Settings, training: Training) -> State:
    events, rng = log.events, np.random.default_rng(settings.seed)
    signals = recipe_named(settings.model).build(settings, log)
    mask_seen, start = masks_seen(settings.seen, log), replay_start(events)
    start = max(start, int(events.times.min()) + 1)
    later = np.flatnonzero(events.times >= start)
    later = later[np.argsort(events.times[later], kind="stable")]
    times = events.times[later]
    bounds = _cuts(times, 0, len(times), PERIODS)

    replayed = events.times >= start
    every = cases_in_time(events, replayed)
    is_target = target_types(log, settings.target_events)[events.types]
    wanted = cases_in_time(events, replayed & is_target) if settings.target_events else every
    checks = checking_users(events.n_users, settings.seed)
    checked = wanted[checks[wanted.histories.users]].sample(MOST_CHECKED, settings.seed)
    datasets = [(RankingExamples(), _fair_sample(every, ~checks, settings))]
    targets = _fair_sample(wanted, ~checks, settings) if settings.target_events else every[:0]
    datasets.append((RankingExamples(), targets))
    datasets += [(examples, _as_new_visitors(cases, rng)) for examples, cases in datasets]

    def between(cases: Cases, first: int, end: int) -> Cases:
        return cases[(cases.histories.at >= times[first]) & (cases.histories.at <= times[end - 1])]

    stopping = between(datasets[0][1], 0, bounds[: STOPPING_PERIODS + 1][-1])
    past = replace(log, events=events.select(~replayed))
    pipeline, record = fitted_signals(signals, past, stopping, mask_seen, training)
    check, quiet = Check(mask_seen), replace(training, reporter=SILENT, checkpoints=None)
    training.reporter.say(f"Replaying the last {len(later):,} events in {len(bounds) - 1} periods.")
    with training.reporter.bar("Replay", len(later)) as advance:
        for number, (first, end) in enumerate(pairwise(bounds), 1):
            check.add(pipeline, between(checked, first, end))
            due = [(examples, between(cases, first, end)) for examples, cases in datasets]
            for examples, cases in due:
                examples.add(pipeline, cases, mask_seen)
            due = [
                (examples, cases[rng.random(len(cases)) < LIVE_SHARE]) for examples, cases in due
            ]
            for low, high in pairwise(_cuts(times, first, end, (1,) * SLICES)):
                for examples, cases in due if low > first else ():
                    examples.add(pipeline, between(cases, low, high), mask_seen)
                pipeline.observe(*events.around(np.sort(later[low:high]), until_newest=True))
            known = events.times <= times[end - 1]
            past = replace(log, events=events.select(known))
            try:
                for signal in signals if not record.fault else ():
                    signal.learn(
                        past, past.events.times >= times[first], replace(quiet, stage=number)
                    )
            except TrainingError as error:
                record.fault = str(error)
            advance(end - first)

    training.reporter.say(f"Fitting the ranker on {len(datasets[0][1]):,} replayed cases.")
    pipeline.ranker = fit_ranker(
        pipeline.column_names, datasets[0][0], datasets[1][0], settings.seed
    )
    calibration, verdict = check.result(pipeline)
    return State(pipeline, log, settings, mask_seen, calibration, record, verdict)


def _cuts(times: Array, first: int, end: int, shares: tuple[int, ...]) -> list[int]:
    """Places that divide times[first:end] in about these shares, and never within one time."""
    marks = first + np.cumsum((0, *shares))[:-1] * (end - first) // sum(shares)
    return [*np.unique(np.searchsorted(times, times[marks])).tolist(), end]


def _as_new_visitors(cases: Cases, rng: np.random.Generator) -> Cases:
    """Some cases without their histories, where too few real visitors are new."""
    lacking = min(NEW_VISITORS, len(cases) // 8) - np.count_nonzero(cases.histories.lengths == 0)
    chosen = cases[rng.random(len(cases)) * len(cases) < lacking]
    return replace(chosen, histories=chosen.histories.newest(0))


def _fair_sample(cases: Cases, users: Array, settings: Settings) -> Cases:
    """Of these users' cases, a sample that no one user decides."""
    cases, rng = cases[users[cases.histories.users]], np.random.default_rng(settings.seed)
    counts = np.bincount(cases.histories.users)
    most = len(cases) * max(LARGEST_USER_SHARE, 3 / max(int((counts > 0).sum()), 1))
    cases = cases[rng.random(len(cases)) * counts[cases.histories.users] < most]
    return cases.sample(settings.validation_cases, settings.seed)
