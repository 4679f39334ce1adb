"""A whole fit."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from srplr.data.live import Pace
from srplr.data.log import Log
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
from srplr.signals import Training


def fit(
    log: Log, settings: Settings, checkpoints: Path | None = None, reporter: Reporter = SILENT
) -> State:
    return read_and_fit(lambda: (log, settings), settings.device, checkpoints, reporter)


def read_and_fit(
    read: Callable[[], tuple[Log, Settings]],
    device: str,
    checkpoints: Path | None,
    reporter: Reporter,
) -> State:
    """Of several processes, only the first reads. It keeps no more of the log than the others."""
    peers = cluster.join(cluster.pick_device(device))
    log, (plan, pace) = dealt(peers, lambda: _planned(*read(), reporter))
    counted, _ = within_cap(log, recipe_named(plan.settings.model).ranked)
    state = plan.fit(counted, Training(0, device, checkpoints, reporter))
    log = reunited(log)
    state.pipeline.open_items(log)
    return replace(state, log=log, pace=pace, fitted_events=len(log.events))


def _planned(
    log: Log, settings: Settings, reporter: Reporter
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
    if cluster.world() > 1 and (lone := [s.name for s in signals if not s.counts_shares]):
        raise SettingsError(f"The signal '{lone[0]}' needs the whole log. Fit in one process.")
    way = Replay if settings.get("replay") else HeldOut
    plan = way(counted, settings, signals, masks_seen(settings.seen, counted)), Pace.of(log)
    return replace(log, events=replace(log.events, pending=np.zeros(len(log.events), bool))), plan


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
