"""What a model may learn from, and the cases that it is then scored on."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from srplr.data.events import Array
from srplr.data.log import Log
from srplr.data.moments import nanoseconds, to_text
from srplr.data.splits import Cases, cases_of, liked_steps, newest_steps, target_types
from srplr.errors import DataError, SettingsError
from srplr.evaluation.wording import listed
from srplr.ingest.merging import merge
from srplr.recipes import applicable
from srplr.settings import validated
from srplr.settings.parts import RankerSettings

DEFAULT_CUT = 0.9
Cut = float | str


@dataclass(frozen=True, eq=False)
class Protocol:
    visible: Log  # all that training sees
    cases: Cases
    people: Array  # each case's user, as a code into `names`; they may be unknown to `visible`
    names: Sequence[str]
    description: dict[str, Any]


def make_protocol(
    log: Log,
    split: str | None = None,
    cut: Cut | None = None,
    test: Log | None = None,
    target_events: Collection[str] = (),
) -> Protocol:
    """Split a log as it was read. A `cut` implies the time split; `test` is a split of its own."""
    if test is not None:
        if split or cut is not None:
            raise SettingsError("Test events are a split of their own: give no split or cut.")
        return _against_test(log.prepared(), test, target_events)
    if split == "time" or (split is None and cut is not None):
        return _by_time(log, DEFAULT_CUT if cut is None else cut, target_events)
    if split not in (None, "leave-one-out") or cut is not None:
        raise SettingsError("The split is 'leave-one-out' or 'time', and only 'time' takes a cut.")
    return _leave_one_out(log.prepared(), target_events)


def target_names(chosen: Mapping[str, Any]) -> tuple[str, ...]:
    given = {"target_events": chosen.get("target_events", ())}
    return validated(RankerSettings, given).target_events


def for_model(chosen: Mapping[str, Any]) -> dict[str, Any]:
    """A model that cannot learn to predict some event types can still be scored on them."""
    own = applicable(chosen)
    return {k: v for k, v in chosen.items() if k != "target_events" or k in own}


def is_target(log: Log, names: Collection[str]) -> Array:
    """Mark the liked events of these types, or of any."""
    for name in names:
        if not target_types(log, [name])[1:].any():
            known = ", ".join(log.type_names[1:]) or "none; name their column with --event-column"
            raise DataError(f"No event has the type '{name}'. The types are: {known}.")
    return target_types(log, names)[log.events.types] & log.events.liked


def _leave_one_out(log: Log, target_events: Collection[str]) -> Protocol:
    """Hide each user's last step with a target and all after it, where two steps remain."""
    events, wanted = log.events, is_target(log, target_events)
    last = np.full(events.n_users, -1)
    np.maximum.at(last, events.owners[wanted], events.steps[wanted])
    starts, totals = liked_steps(events)
    owners = events.owners[starts]
    hidden = np.bincount(owners[events.steps[starts] >= last[owners]], minlength=len(last))
    held = newest_steps(events, hidden * (totals - hidden >= 2))
    cases = cases_of(events, held & wanted)
    if not cases:
        raise DataError(
            "Leave-one-out needs users with three or more steps, and this log has none."
        )
    visible = replace(log, events=events.select(~held))
    own = {"split": "leave-one-out"}
    return _protocol(visible, cases, cases.histories.users, log, own, target_events)


def _by_time(log: Log, cut: Cut, target_events: Collection[str]) -> Protocol:
    """Train before the cut; score every later step from the history before it."""
    times, moment = log.events.times, cut_time(log, cut)
    earlier = times < moment
    if not earlier.any() or not is_target(log, target_events)[~earlier].any():
        span = f"{to_text(int(times.min()))} to {to_text(int(times.max()))}"
        raise DataError(f"The cut {cut} leaves nothing on one side. The log runs from {span}.")
    own = {"split": "time", "cut": to_text(moment)}
    return _scored_against(log.select(earlier).prepared(), log, ~earlier, own, target_events)


def _against_test(visible: Log, test: Log, target_events: Collection[str]) -> Protocol:
    """Score every test step from its user's earlier events, of training and of the test."""
    if visible.timed and not test.timed:  # they follow all of training, in the file's order
        times = test.events.times + visible.events.times.max() + 1
        test = replace(test, events=replace(test.events, times=times))
    joint, held, _ = merge(visible, replace(test, timed=visible.timed))
    if not (held & is_target(joint, target_events)).any():
        raise DataError("No test event is left to score: none is a target that training lacks.")
    if not (visible.items.codes(test.items.ids) >= 0).any():
        raise DataError(
            f"No item of the test events, such as '{test.items.ids[0]}', is in the log."
        )
    times, owners = joint.events.times, joint.events.owners
    newest = np.full(len(joint.users), times.min())
    np.maximum.at(newest, owners[~held], times[~held])
    own = {
        "split": "test",
        "also_in_training": len(test.events) - int(held.sum()),
        "before_own_training": int((held & (times < newest[owners])).sum()),
        "before_end_of_training": int((held & (times < times[~held].max())).sum()),
    }
    return _scored_against(visible, joint, held, own, target_events)


def _scored_against(
    visible: Log, log: Log, held: Array, own: dict[str, Any], target_events: Collection[str]
) -> Protocol:
    """The `held` steps of `log` in the codes of `visible`, with the items that it lacks after."""
    items, item_codes = visible.items.joined(log.items.ids)
    codes = item_codes.astype(np.int32)[log.events.items]
    events = replace(log.events, items=codes, n_items=len(items), baskets=visible.events.baskets)
    cases = cases_of(events, held & is_target(log, target_events))
    people = cases.histories.users
    histories = replace(cases.histories, users=visible.users.codes(log.users.ids)[people])
    own = own | {
        "unseen_targets": int((cases.targets >= len(visible.items)).sum()),
        "empty_histories": int((histories.lengths == 0).sum()),
    }
    return _protocol(visible, replace(cases, histories=histories), people, log, own, target_events)


def cut_time(log: Log, cut: Cut) -> int:
    """A date, or the time before which this fraction of the events lie."""
    if not log.timed:
        raise DataError("A time split needs a log with times.")
    try:
        if isinstance(cut, str) and not cut.startswith(("0.", ".")):
            return nanoseconds(cut)
        if 0 < float(cut) < 1:
            return int(np.sort(log.events.times)[int(float(cut) * len(log.events.times))])
    except ValueError:
        pass
    raise SettingsError(f"The cut '{cut}' is neither a fraction such as 0.9 nor an ISO date.")


def _protocol(
    visible: Log,
    cases: Cases,
    people: Array,
    log: Log,
    own: dict[str, Any],
    target_events: Collection[str],
) -> Protocol:
    description = own | {
        "target": "the whole next basket" if visible.events.baskets else "the next item",
        **({"target_events": list(target_events)} if target_events else {}),
        "ranking": "all items",
        "ties": "count against the target",
        "cases": len(cases),
        "users": len(np.unique(people)),
        "items": len(visible.items),
        "data": log.events.digest,
    }
    return Protocol(visible, cases, people, log.users.ids, description)


def in_words(description: dict[str, Any]) -> str:
    split = f"Time split at {description['cut']}" if "cut" in description else "Leave-one-out"
    split = "Your test events" if description["split"] == "test" else split
    text = (
        f"{split}: {description['cases']:,} cases of {description['users']:,} users. The target is "
        f"{description['target']}, ranked among all {description['items']:,} items; "
        "ties count against it."
    )
    if names := description.get("target_events"):
        text += f" Only {listed(names)} events are targets."
    notes = {
        "unseen_targets": "Targets that training never met, which can be hit only as repeats",
        "also_in_training": "Test events left out because training has them too",
        "before_own_training": "Test events older than one that their user has in training, which "
        "flatters every model",
    }
    text += "".join(
        f" {note}: {n:,}." for key, note in notes.items() if (n := description.get(key))
    )
    learned = "included" if description["trained_on_validation_events"] else "did not include"
    return f"{text} Training {learned} the validation events."
