"""Which events a fit holds out, and the check of a model on them."""

from typing import Any

import numpy as np

from srplr.data.events import Array, Events
from srplr.data.splits import Cases, liked_steps, newest_steps
from srplr.models.popular import Popular
from srplr.nn.base import Model
from srplr.pipeline.confidence import LENGTHS, Calibration
from srplr.pipeline.metrics import judge, measure
from srplr.pipeline.statistics import estimate
from srplr.pipeline.top import top_lists
from srplr.settings import Settings
from srplr.training.presets import FUSED

FEWEST_CASES = 30  # with fewer held-out cases, validation would be noise, and none are held out
RANKER_CASES = 20_000  # a log with fewer users holds out several steps of each
LATEST_SHARE = 0.08


def hold_out(sequences: Events, settings: Settings, timed: bool) -> Array:
    """Mark the validation events: the newest steps of users who have enough."""
    steps = liked_steps(sequences)[1]
    most, fused = settings.validation_cases, settings.model in FUSED
    if fused:
        counts = np.clip(steps // 10, 1, max(RANKER_CASES // len(steps), 1)) * (steps >= 2)
        targets = int(np.maximum(steps - 1, 0).sum())
        most = min(most, targets // 3)  # short sessions must leave something to train on
    else:
        counts = (steps >= 3).astype(np.int64)
    order = np.random.default_rng(settings.seed).permutation(len(steps))
    counts[order[np.cumsum(counts[order]) > most]] = 0
    if counts.sum() < min(FEWEST_CASES, settings.validation_cases):
        counts[:] = 0
    held = newest_steps(sequences, counts)
    if fused and timed and 0 < counts.sum() < min(RANKER_CASES, most) / 2:
        # With few users, add the log's last events, which show how newcomers and trends behave.
        last = len(held) - min(int(LATEST_SHARE * len(held)), RANKER_CASES // 2) - 1
        held |= sequences.times > np.partition(sequences.times, last)[last]
    return held


def check_model(
    model: Model, past: Events, cases: Cases, mask_seen: bool
) -> tuple[Calibration, dict[str, Any] | None]:
    """Calibrate on cases that the model has not learned from, and compare it with popularity."""
    if not cases:
        return Calibration(), None
    lists = top_lists(model, cases.histories, max(LENGTHS), [mask_seen])[0]
    ours = judge(lists, cases, model.n_items).metric("ndcg@10")
    theirs = measure(Popular(past.popularity), cases, [mask_seen])[0].metric("ndcg@10")
    check = {
        "cases": len(cases),
        "ndcg@10": float(ours.mean()),
        "popular": float(theirs.mean()),
        "difference": list(estimate(ours - theirs, cases.histories.users)),
    }
    return Calibration.fit(lists.log_chances, cases.is_target(lists.items)), check
