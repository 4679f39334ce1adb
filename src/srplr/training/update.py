"""Changing a fitted model without starting again: new events in, a user's history out."""

import copy
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import nn

from srplr.data.events import Array, Events
from srplr.data.log import Log
from srplr.data.splits import cases_of
from srplr.encoders.layers import UserTable
from srplr.errors import TrainingError
from srplr.models.fusion import Fusion
from srplr.models.popular import Popular
from srplr.models.signals import item_signals
from srplr.nn import cluster
from srplr.nn.base import Model, Network
from srplr.nn.batches import Examples
from srplr.nn.loop import seeded, train
from srplr.nn.srplr import SRPLR
from srplr.progress import SILENT, Reporter
from srplr.training.held_out import FEWEST_CASES, check_model
from srplr.training.presets import build_network
from srplr.training.ranker import fit_ranker, lessons_from
from srplr.training.stages import assemble
from srplr.training.state import State

EPOCHS = 2
REPLAY = 1.0  # old events trained on again, for each new one
FRESH_CASES = 4000
RECALIBRATION_CASES = 2000


def update(
    state: State,
    log: Log,
    is_new: Array,
    checkpoints: Path | None = None,
    reporter: Reporter = SILENT,
) -> State:
    """Learn the new events of `log`, which continues the state's own. `state` is not changed."""
    settings, everything, past = state.settings, log.events, log.events.select(~is_new)
    network = _grown(_network_of(state.model), everything, state.updates)
    model = _with_room(state.model, network, past, log.timed)

    # The new events are a fair test of the model as it stands, and then a lesson for its ranker.
    newest = np.arange(len(is_new)) >= _ends_of_old_events(everything, is_new)[everything.owners]
    cases = cases_of(everything, newest)
    cases = cases[cases.histories.lengths > 0].sample(FRESH_CASES, settings.seed)
    calibration, check = state.calibration, None
    if len(cases) >= FEWEST_CASES:
        fresh_calibration, check = check_model(model, past, cases, state.mask_seen)
        if len(cases) >= RECALIBRATION_CASES:
            calibration = fresh_calibration
        if isinstance(model, Fusion):
            lessons = lessons_from(
                model, cases, state.mask_seen, torch.from_numpy(past.popularity > 0)
            )
            fit_ranker(model.ranker, lessons, settings.seed, afresh=False)

    if network:
        rng = np.random.default_rng([settings.seed, state.updates])
        replayed = rng.random(everything.n_users) * len(past.items) < REPLAY * is_new.sum()
        examples = Examples(everything, is_new | replayed[everything.owners])
        stage = 2 + state.updates
        if fault := train(
            network, examples, EPOCHS, stage=stage, checkpoints=checkpoints, reporter=reporter
        ).fault:
            raise TrainingError(fault)
    model = _recounted(state, model, network, log)
    return replace(
        state, model=model, log=log, calibration=calibration, check=check, updates=state.updates + 1
    )


def forget(state: State, users: Collection[int]) -> State:
    """Delete these users' events, ids and own vectors, and count the rules again without them."""
    log, sequences = state.log, state.log.events
    stays = ~np.isin(np.arange(sequences.n_users), list(users))
    log = log.forgetting(log.users.ids[user] for user in users)
    network = copy.deepcopy(_network_of(state.model))
    for module in network.modules() if network else ():
        if isinstance(module, UserTable):
            module.weight = nn.Parameter(module.weight.detach()[np.append(True, stays)])
    model = _recounted(state, state.model, network, log)
    return replace(state, model=model, log=log)


def _network_of(model: Model) -> Network | None:
    network = model.network if isinstance(model, Fusion) else model
    return network if isinstance(network, Network) else None


def _grown(network: Network | None, sequences: Events, updates: int) -> Network | None:
    """A copy with fresh rows for new items and users."""
    if network is None:
        return None
    settings = network.settings
    with seeded(settings.seed, updates):
        grown = build_network(settings, sequences.n_items, sequences.n_users)
    for name, tensor in grown.state_dict().items():
        old = network.state_dict()[name]
        tensor[tuple(map(slice, old.shape))] = old.cpu()
    device = cluster.pick_device(settings.device if torch.cuda.is_available() else "cpu")
    cluster.join(device)
    return grown.to(device).eval()


def _with_room(model: Model, network: Network | None, past: Events, timed: bool) -> Model:
    """The model as it stands, but over the larger catalogue."""
    if not isinstance(model, Fusion):
        return network or Popular(past.popularity)
    rules = model.rules.with_room(past.n_items) if model.rules else None
    assert network is None or isinstance(network, SRPLR)
    ranker = copy.deepcopy(model.ranker)
    return Fusion(network, rules, ranker, item_signals(past, timed), model.repeats)


def _recounted(state: State, model: Model, network: Network | None, log: Log) -> Model:
    fused = model if isinstance(model, Fusion) else None
    ranker, repeats = (fused.ranker, fused.repeats) if fused else (None, False)
    return assemble(state.settings, network, ranker, log.events, log.timed, repeats)


def _ends_of_old_events(sequences: Events, is_new: Array) -> Array:
    """For each user, the index just after the last step that the model already had a part of."""
    ends = sequences.offsets[:-1].copy()
    old = np.flatnonzero(~is_new)
    ends[sequences.owners[old]] = sequences.step_offsets[sequences.steps[old] + 1]
    return ends
