"""Changing a fitted model without starting again: new events or items in, a user's history out."""

import copy
from dataclasses import replace

import numpy as np

from srplr.data.catalogue import Catalogue
from srplr.data.events import Array, Events, offsets_of
from srplr.data.log import Log
from srplr.data.splits import cases_in_time, cases_of, target_types
from srplr.data.terms import learned_columns
from srplr.pipeline.pipeline import Pipeline
from srplr.recipes.baselines import counting_pipeline
from srplr.recipes.book import settings_for
from srplr.recipes.checking import FEWEST_CASES, Check, most_checked
from srplr.recipes.fitting import fit
from srplr.recipes.stages import within_cap
from srplr.recipes.state import State
from srplr.signals import Training
from srplr.signals.content import Content

FIRST_STAGE = 100  # after those of a fit
RECALIBRATION_CASES = 2000
LEAST_CHECKED_SHARE = 0.0002  # of the log: a check counts all of it again for the simple rivals
OUTGROWN = 2  # times the events of its fit, after which a ranker and its settings are out of date


def update(state: State, log: Log, is_new: Array, training: Training) -> State:
    """Learn the new and the pending events of `log`, which continues the state's own.

    `state` is not changed.
    """
    settings, events = state.settings, log.events
    check = Check(state.mask_seen)
    if np.count_nonzero(is_new) > LEAST_CHECKED_SHARE * len(events):  # the model as it stands
        held = _after_old_events(events, is_new)
        held &= target_types(log, settings.get("target_events", ()))[events.types]
        cases = (cases_in_time if settings.get("replay") else cases_of)(events, held)
        cases = cases if settings.get("replay") else cases[cases.histories.lengths > 0]
        if len(cases) >= FEWEST_CASES:
            counts = counting_pipeline(state.log, settings.get("target_events", ()))
            check.add(state.pipeline, cases.sample(most_checked(events), settings.seed), counts)
    calibration, verdict = check.result(state.pipeline)
    changes = {"check": verdict, "updates": state.updates + 1, "defaults": state.defaults}
    if state.pipeline.ranker and len(events) > OUTGROWN * state.fitted_events:
        training.reporter.say("The log has doubled since the last fit, so this is a new fit.")
        settings = settings_for(settings.chosen | {"device": training.device}, log)
        fresh = fit(log, settings, training.checkpoints, training.reporter)
        return replace(fresh, **changes)  # type: ignore[arg-type]

    pipeline = copy.deepcopy(state.pipeline)
    read_items(pipeline, log.catalogue, state.log.catalogue)
    counted, kept = within_cap(log, pipeline.ranker is not None)
    if settings.refit or settings.get("replay") or state.updates:
        pipeline.observe(*counted.events.around(np.flatnonzero(is_new[kept])))
    else:  # the fit left its validation events uncounted
        for signal in pipeline.signals.values():
            signal.count(counted)
    pipeline.open_items(log)
    training = replace(training, stage=FIRST_STAGE + state.updates)
    for signal in pipeline.signals.values():
        signal.learn(counted, (is_new | events.pending)[kept], training)
    return replace(
        state,
        pipeline=pipeline,
        log=replace(log, events=replace(events, pending=np.zeros(len(events), bool))),
        calibration=calibration if len(check) >= RECALIBRATION_CASES else state.calibration,
        **changes,  # type: ignore[arg-type]
    )


def read_items(pipeline: Pipeline, catalogue: Catalogue, before: Catalogue) -> None:
    """Let the signals know, in place, how the catalogue has changed."""
    if catalogue is not before:
        pipeline.read_items(catalogue, np.concatenate(catalogue.changes_since(before)))


def item_notes(state: State, before: Log) -> list[str]:
    """What the caller should know of the items that an update has listed."""
    catalogue, notes = state.log.catalogue, []
    listed = catalogue.is_listed() & ~state.pipeline.available(len(catalogue))
    if waiting := np.count_nonzero(listed[len(before.catalogue) :]):
        notes.append(
            f"New items without events: {waiting:,}. This model does not read content, so it "
            "will not recommend them yet. A fit of auto or rules with --items would."
        )
    if isinstance(content := state.pipeline.signals.get(Content.name), Content):
        met = {*content.sources, *before.catalogue.attributes}
        if unread := [name for name in learned_columns(catalogue) if name not in met]:
            notes.append(
                f"New columns: {', '.join(unread)}. Filters can use them now, and the next fit "
                "will learn from them."
            )
    return notes


def forget(state: State, log: Log) -> State:
    """`log` is the state's own without some users. Count again, and drop their own vectors."""
    if len(log.users) == len(state.log.users) and len(log.events) == len(state.log.events):
        return replace(state, log=log)
    pipeline, kept_users = copy.deepcopy(state.pipeline), log.users.codes(state.log.users.ids) >= 0
    counted, _ = within_cap(log, pipeline.ranker is not None)
    for signal in pipeline.signals.values():
        signal.forget(counted, kept_users)
    pipeline.open_items(log)
    return replace(state, pipeline=pipeline, log=log)


def _after_old_events(events: Events, is_new: Array) -> Array:
    """Mark the events that follow every step of their user that the model had a part of."""
    old_before = offsets_of(~is_new)
    return (
        old_before[events.step_offsets[events.steps]]
        == old_before[events.offsets[1:]][events.owners]
    )
