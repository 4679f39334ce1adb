"""A whole fit: train without the held-out events, learn and check on them, then take them in."""

import copy
import math
from pathlib import Path
from typing import Any

import numpy as np
import torch

from srplr.data.events import Array, Events
from srplr.data.log import Log, has_repeats
from srplr.data.splits import cases_of
from srplr.errors import DataError
from srplr.models.fusion import Fusion, Ranker
from srplr.models.popular import Popular
from srplr.models.rules import Rules
from srplr.models.signals import item_signals
from srplr.nn import cluster
from srplr.nn.base import Model, Network
from srplr.nn.batches import Examples
from srplr.nn.loop import Course, seeded, train
from srplr.nn.srplr import SRPLR
from srplr.pipeline.top import top_lists
from srplr.progress import SILENT, Reporter
from srplr.settings import Settings
from srplr.training.held_out import check_model, hold_out
from srplr.training.presets import FUSED, build_network, masks_seen
from srplr.training.ranker import fit_ranker, lessons_from
from srplr.training.state import State

CHECK_SHARE = 5  # one held-out user in this many is kept from the ranker
PROBED_USERS = 2000  # whose lists carry the calibration over to the final model
REFIT_EVENTS = 3_000_000  # a larger log trains on with its held-out users and a sample of the rest
STOPPING_CASES = 10_000  # for the network inside `auto`, where the exact epoch matters little
VALIDATION_CELLS = 1_000_000_000  # cases × items


def fit(
    log: Log, settings: Settings, checkpoints: Path | None = None, reporter: Reporter = SILENT
) -> State:
    everything = log.events
    if settings.model != "popular" and not len(Examples(everything)):
        raise DataError(
            "No user has a liked event after an earlier one, so there is no order to learn. "
            "Check the user and time columns with `srplr inspect`, or use --model popular."
        )
    held = hold_out(everything, settings, log.timed)
    past, cases = everything.select(~held), cases_of(everything, held)
    cases = cases[cases.histories.lengths > 0]
    repeats = has_repeats(everything)
    mask_seen = masks_seen(settings.seen, everything)
    fused = settings.model in FUSED

    checked, rng = cases, np.random.default_rng(settings.seed)
    if fused:
        chosen = (rng.integers(CHECK_SHARE, size=past.n_users) == 0)[cases.histories.users]
        cases, checked = cases[~chosen], cases[chosen]

    network, course = None, Course()
    options: dict[str, Any] = {"checkpoints": checkpoints, "reporter": reporter}
    if settings.model not in ("rules", "popular"):
        network = _new_network(settings, everything)
        most = min(STOPPING_CASES, VALIDATION_CELLS // past.n_items) if fused else len(cases)
        stopping = cases.sample(most, settings.seed)
        masked = mask_seen and (fused or settings.seen == "mask")  # the paper keeps seen items
        course = train(
            network, Examples(past), settings.epochs, stopping, mask_seen=masked, **options
        )

    with seeded(settings.seed):
        ranker = Ranker()
    model = assemble(settings, network, ranker, past, log.timed, repeats)
    untrained, lessons = copy.deepcopy(ranker.state_dict()), None
    known = torch.from_numpy(past.popularity > 0)
    if isinstance(model, Fusion) and cases:
        reporter.say(f"Fitting the ranker on {len(cases):,} held-out cases.")
        lessons = lessons_from(model, cases, mask_seen, known)
        fit_ranker(ranker, lessons, settings.seed)
    calibration, check = check_model(model, past, checked, mask_seen)
    if not (settings.refit and held.any()):
        return State(model, log, settings, mask_seen, calibration, course, check)

    probed = rng.permutation(np.flatnonzero(np.diff(past.offsets)))[:PROBED_USERS]
    before = _sampled_chances(model, past, probed, mask_seen)
    if isinstance(model, Fusion) and lessons:
        lessons += lessons_from(model, checked, mask_seen, known)
        ranker.load_state_dict(untrained)
        fit_ranker(ranker, lessons, settings.seed)
    del model, past, lessons
    if network and not course.fault:
        epochs = math.ceil(course.best_epoch / 2)
        reporter.say(f"Learning from the held-out events too, up to epoch {epochs}.")
        examples = _refit_examples(everything, held, rng)
        course.fault = train(network, examples, epochs, stage=1, **options).fault
    model = assemble(settings, network, ranker, everything, log.timed, repeats)
    after = _sampled_chances(model, everything, probed, mask_seen)
    calibration = calibration.carried_over(before, after) if check else calibration
    return State(model, log, settings, mask_seen, calibration, course, check)


def _refit_examples(everything: Events, held: Array, rng: np.random.Generator) -> Examples:
    users = rng.random(everything.n_users) * len(held) < REFIT_EVENTS
    users[everything.owners[held]] = True
    return Examples(everything, users[everything.owners])


def _sampled_chances(model: Model, sequences: Events, users: Array, mask_seen: bool) -> Array:
    return top_lists(model, sequences.histories(users), 10, [mask_seen])[0].log_chances


def _new_network(settings: Settings, sequences: Events) -> Network:
    device = cluster.pick_device(settings.device)
    cluster.join(device)
    with seeded(settings.seed):
        return build_network(settings, sequences.n_items, sequences.n_users).to(device)


def assemble(
    settings: Settings,
    network: Network | None,
    ranker: Ranker | None,
    sequences: Events,
    timed: bool,
    repeats: bool,
) -> Model:
    """The model that serves: the learned parts, with counts taken from `sequences`."""
    if settings.model not in FUSED:
        return network or Popular(sequences.popularity)
    assert ranker
    assert network is None or isinstance(network, SRPLR)
    rules = Rules.count(sequences) if settings.rules or not network else None
    return Fusion(network, rules, ranker, item_signals(sequences, timed), repeats)
