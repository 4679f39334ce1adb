"""A whole fit."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from srplr.data.live import Pace
from srplr.data.log import Log
from srplr.data.peers import ALONE, Peers
from srplr.data.vocabulary import type_name
from srplr.errors import DataError, SettingsError
from srplr.nn import cluster
from srplr.nn.batches import targets_of
from srplr.progress import SILENT, Reporter
from srplr.recipes.book import masks_seen, recipe_named
from srplr.recipes.held_out import HeldOut
from srplr.recipes.replay import Replay
from srplr.recipes.sharing import dealt, reunited
from srplr.recipes.stages import within_cap
from srplr.recipes.state import State
from srplr.recipes.text_model import with_text_vectors
from srplr.settings import Settings
from srplr.signals import Signal, Training


def fit(
    log: Log, settings: Settings, checkpoints: Path | None = None, reporter: Reporter = SILENT
) -> State:
    training = Training(0, settings.device, checkpoints, reporter)
    return read_and_fit(lambda: (log, settings), training, ALONE)


def read_and_fit(
    read: Callable[[], tuple[Log, Settings]],
    training: Training,
    peers: Peers,
    everywhere: bool = True,
) -> State:
    """Only the first of the `peers` reads, and it then keeps no more of the log than the others.

    They end with the whole log too if it is wanted `everywhere`.
    """
    cluster.pick_device(training.device)  # fails before the reading does its work
    log, (plan, pace) = dealt(peers, lambda: _planned(*read(), peers, training.reporter))
    state = plan.fit(within_cap(log, recipe_named(plan.settings.model).ranked)[0], training)
    log = reunited(log, everywhere)
    if log.peers.count == 1:
        state.pipeline.open_items(log)
    return replace(state, log=log, pace=pace, fitted_events=len(log.events))


def _planned(
    log: Log, settings: Settings, peers: Peers, reporter: Reporter
) -> tuple[Log, tuple[Replay | HeldOut, Pace]]:
    """All that is decided on the whole log."""
    recipe = recipe_named(settings.model)
    _require_usable(log, settings, needs_order=len(recipe.signals) > 1)
    if name := settings.get("text_model"):
        log = log.with_catalogue(with_text_vectors(log.catalogue, name, reporter=reporter))
    counted, kept = within_cap(log, recipe.ranked)
    if not kept.all():
        reporter.say(f"Not learning from {(~kept).sum():,} older events of the very busiest users.")
    signals = recipe.build(settings, counted)
    if peers.count > 1 and (lone := [s.name for s in signals if not _counts_shares(s)]):
        raise SettingsError(f"The signal '{lone[0]}' needs the whole log. Fit in one process.")
    way = Replay if settings.get("replay") else HeldOut
    plan = way(counted, settings, signals, masks_seen(settings.seen, counted)), Pace.of(log)
    return replace(log, events=replace(log.events, pending=np.zeros(len(log.events), bool))), plan


def _counts_shares(signal: Signal) -> bool:
    """A subclass must say so itself, since it may count in its own way."""
    return vars(type(signal)).get("counts_shares", False)


def _require_usable(log: Log, settings: Settings, needs_order: bool) -> None:
    if needs_order and not targets_of(log.events).any():
        raise DataError(
            "No user has a liked event after an earlier one, so there is no order to learn. "
            "Check the user and time columns with `srplr inspect`, or use --model popular."
        )
    if settings.get("replay") and not (log.dated and np.ptp(log.events.times)):
        raise SettingsError("A replay needs a log with real times.")
    for name in settings.get("target_events", ()):
        if type_name(name) in map(type_name, log.reading.dislike_events):
            raise SettingsError(f"'{name}' cannot be both a target and a dislike.")
        if type_name(name) not in log.type_names[1:]:
            known = ", ".join(log.type_names[1:]) or "none; name their column with --event-column"
            raise DataError(f"No event has the type '{name}'. The types are: {known}.")
