"""A fit without real times: hold out users' newest steps, learn and check on them, take them in."""

from dataclasses import replace

import numpy as np

from srplr.data.events import Array, Events, spans
from srplr.data.log import Log
from srplr.data.splits import Cases, cases_of, liked_steps, newest_steps, target_types
from srplr.errors import TrainingError
from srplr.pipeline.pipeline import Pipeline
from srplr.pipeline.ranker_training import RankingExamples, fit_ranker
from srplr.pipeline.top import top_lists
from srplr.recipes.baselines import counted, simple_signals
from srplr.recipes.book import recipe_named
from srplr.recipes.checking import FEWEST_CASES, Check, checking_users, most_checked
from srplr.recipes.stages import fitted_signals
from srplr.recipes.state import State
from srplr.settings import Settings
from srplr.signals import Signal, Training
from srplr.signals.telling_columns import tells_nothing

RANKER_CASES = 20_000  # a log with fewer users holds out several steps of each
LATEST_SHARE = 0.08
SHORTENED = 8  # one case in this many keeps only its newest 0 to 3 events, as a new visitor has
HIDDEN_ITEMS, LARGEST_HIDDEN = 0.025, 0.01  # shares: of items; of all events, that one of them has
PROBED_USERS = 2000  # whose lists carry the calibration over to the final model


class HeldOut:
    """The cases are chosen on the whole log. `fit` needs only a share of it."""

    def __init__(
        self, log: Log, settings: Settings, signals: list[Signal], mask_seen: bool
    ) -> None:
        self.settings, self.signals, self.mask_seen = settings, signals, mask_seen
        self.rivals = simple_signals(log, settings.get("target_events", ()))
        events, held = log.events, hold_out(log.events, settings, log.timed)
        self.held = events.per_user(held)  # so many of each user's newest events
        self.hidden = np.zeros(events.n_items, bool)
        if settings.refit and held.any() and any(signal.knows_new_items for signal in signals):
            self.hidden = _hidden_items(log, settings.seed) & (not tells_nothing(log))
        targeted = held & target_types(log, settings.get("target_events", ()))[events.types]
        self.cases, self.wanted = (
            _with_history(cases_of(events, marked)).detached() for marked in (held, targeted)
        )

    def fit(self, log: Log, training: Training) -> State:
        settings, signals, mask_seen = self.settings, self.signals, self.mask_seen
        events, cases, wanted, hidden = log.events, self.cases, self.wanted, self.hidden
        ranked, ends = recipe_named(settings.model).ranked, events.offsets[1:]
        unknown = hidden[events.items]
        unknown[spans(np.maximum(ends - self.held, events.offsets[:-1]), ends)[1]] = True
        past = replace(log, events=events.select(~unknown))
        checks = checking_users(events.n_users, settings.seed)
        stopping = cases[~checks[cases.histories.users]] if ranked else cases
        pipeline, record = fitted_signals(signals, past, stopping, mask_seen, training)

        examples, targets = RankingExamples(peers=log.peers), RankingExamples(peers=log.peers)
        check, given = Check(mask_seen), (pipeline.column_names, examples, targets, settings.seed)
        if ranked and cases:
            training.reporter.say(f"Fitting the ranker on {len(stopping):,} held-out cases.")
            examples.add(pipeline, _shortened(cases), mask_seen)
            if hidden.any():  # ordinary lists seldom show how new items rank among themselves
                launched = hidden[cases.targets[cases.offsets[:-1]]]
                examples.add(pipeline, cases[launched], mask_seen, among=hidden)
            targets.add(pipeline, wanted if settings.target_events else wanted[:0], mask_seen)
            pipeline.ranker = fit_ranker(*given, users=~checks)
            wanted = wanted[checks[wanted.histories.users]]
        if len(wanted) >= FEWEST_CASES:
            counts = counted(self.rivals, past)
            check.add(pipeline, wanted.sample(most_checked(events), 0), counts)
        calibration, verdict = check.result(pipeline)
        if settings.refit and self.held.any() and not record.fault:
            probed = np.random.default_rng(settings.seed).permutation(events.n_users)[:PROBED_USERS]
            before = _chances(pipeline, past, probed, mask_seen)
            if ranked:
                pipeline.ranker = fit_ranker(*given)
            try:
                for signal in signals:
                    signal.refit(log, unknown, replace(training, stage=1))
            except TrainingError as error:
                record.fault = str(error)
            pipeline.open_items(log)
            if verdict:
                after = _chances(pipeline, log, probed, mask_seen)
                calibration = calibration.carried_over(before, after)
        return State(pipeline, log, settings, mask_seen, calibration, record, verdict)


def hold_out(events: Events, settings: Settings, timed: bool) -> Array:
    """Mark the validation events: the newest steps of users who have enough."""
    steps = liked_steps(events)[1]
    most, ranked = settings.validation_cases, recipe_named(settings.model).ranked
    if ranked:
        counts = np.clip(steps // 10, 1, max(RANKER_CASES // len(steps), 1)) * (steps >= 2)
        targets = int(np.maximum(steps - 1, 0).sum())
        most = min(most, targets // 3)  # short sessions must leave something to train on
    else:
        counts = (steps >= 3).astype(np.int64)
    order = np.random.default_rng(settings.seed).permutation(len(steps))
    counts[order[np.cumsum(counts[order]) > most]] = 0
    if counts.sum() < min(FEWEST_CASES, settings.validation_cases):
        counts[:] = 0
    held = newest_steps(events, counts)
    if ranked and timed and 0 < counts.sum() < min(RANKER_CASES, most) / 2:
        # With few users, add the log's last events, which show how newcomers and trends behave.
        last = len(held) - min(int(LATEST_SHARE * len(held)), RANKER_CASES // 2) - 1
        held |= events.times > np.partition(events.times, last)[last]
    return held


def _hidden_items(log: Log, seed: int) -> Array:
    """Mark listed items to treat as new, so that the ranker learns how such items fare."""
    drawn = np.random.default_rng([seed, 1]).random(len(log.catalogue)) < HIDDEN_ITEMS
    small = log.events.popularity <= LARGEST_HIDDEN * len(log.events)
    return drawn & small & log.catalogue.is_listed()


def _with_history(cases: Cases) -> Cases:
    return cases[cases.histories.lengths > 0]


def _shortened(cases: Cases) -> Cases:
    turn, place = np.divmod(np.arange(len(cases)), SHORTENED)
    lengths = np.where(place == 1, turn % 4, cases.histories.lengths)
    return replace(cases, histories=cases.histories.newest(lengths))


def _chances(pipeline: Pipeline, log: Log, users: Array, mask_seen: bool) -> Array:
    histories = log.events.histories(users[log.peers.owns(users)])
    return log.peers.concatenated(top_lists(pipeline, histories, 10, [mask_seen])[0].log_chances)
