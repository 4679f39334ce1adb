"""A whole fit."""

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
from srplr.recipes.book import recipe_named
from srplr.recipes.held_out import fit_on_held_out
from srplr.recipes.replay import fit_on_replay
from srplr.recipes.stages import within_cap
from srplr.recipes.state import State
from srplr.recipes.text_model import with_text_vectors
from srplr.settings import Settings
from srplr.signals import Training


def fit(
    log: Log, settings: Settings, checkpoints: Path | None = None, reporter: Reporter = SILENT
) -> State:
    recipe = recipe_named(settings.model)
    _require_usable(log, settings, needs_order=len(recipe.signals) > 1)
    cluster.join(cluster.pick_device(settings.device))
    if name := settings.get("text_model"):
        log = log.with_catalogue(with_text_vectors(log.catalogue, name, reporter=reporter))
    log = replace(log, events=replace(log.events, pending=np.zeros(len(log.events), bool)))
    counted, kept = within_cap(log, recipe.ranked)
    if not kept.all():
        reporter.say(f"Not learning from {(~kept).sum():,} older events of the very busiest users.")
    training = Training(0, settings.device, checkpoints, reporter)
    stages = fit_on_replay if settings.get("replay") else fit_on_held_out
    state = stages(counted, settings, training)
    state.pipeline.open_items(log)
    return replace(state, log=log, pace=Pace.of(log), fitted_events=len(log.events))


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
