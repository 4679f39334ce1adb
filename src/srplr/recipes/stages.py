"""What the two ways to fit, and an update, have in common."""

from dataclasses import replace

import numpy as np

from srplr.data.events import Array, spans
from srplr.data.log import Log
from srplr.data.splits import Cases
from srplr.nn.loop import TrainingRecord
from srplr.pipeline.pipeline import Pipeline
from srplr.pipeline.ranker import Ranker
from srplr.recipes.book import recipe_named
from srplr.recipes.validation import mean_metric
from srplr.settings import Settings
from srplr.signals import Signal, Training

STOPPING_CASES = 10_000  # under a ranker, where the exact epoch matters little
VALIDATION_CELLS = 1_000_000_000  # cases × items
LEAST_CAP, CAP_RATIO = 500, 10  # of one user's events; to those of the 99th percentile


def fitted_signals(
    signals: list[Signal], past: Log, validation: Cases, mask_seen: bool, training: Training
) -> tuple[Pipeline, TrainingRecord]:
    """Fit each signal on `past`. One that trains in epochs stops by its accuracy alone."""
    settings: Settings = signals[0].settings
    ranked = recipe_named(settings.model).ranked
    validation = validation[validation.histories.lengths > 0]
    if ranked:
        most = min(STOPPING_CASES, VALIDATION_CELLS // past.events.n_items)
        validation = validation.sample(most, settings.seed)
    masked = mask_seen and (ranked or settings.seen == "mask")  # the paper keeps seen items

    def validate(signal: Signal) -> float:
        return mean_metric(signal, past, validation, masked, settings.select_on)

    training = replace(training, validate=validate if validation else None)
    records = [signal.fit(past, training) for signal in signals]
    record = next(filter(None, records), TrainingRecord())
    return Pipeline(signals, Ranker() if ranked else None, past), record


def within_cap(log: Log, ranked: bool) -> tuple[Log, Array]:
    """The log of the events that count, and which they are.

    Under a ranker, only the newest do of a user far busier than all others.
    """
    events, lengths = log.events, np.diff(log.events.offsets)
    usual = int(np.quantile(log.peers.total(lengths), 0.99, method="lower"))
    cap = max(LEAST_CAP, CAP_RATIO * usual)
    if not ranked or lengths.max() <= cap:
        return log, np.ones(len(events), bool)
    kept, busy = np.ones(len(events), bool), np.flatnonzero(lengths > cap)
    kept[spans(events.offsets[busy], events.offsets[busy + 1] - cap)[1]] = False
    return replace(log, events=events.select(kept)), kept
