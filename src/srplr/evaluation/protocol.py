"""What a model may learn from, and the cases that it is then scored on."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from srplr.data.events import Array
from srplr.data.log import Log
from srplr.data.moments import nanoseconds, to_text
from srplr.data.splits import Cases, cases_of, leave_one_out
from srplr.errors import DataError, SettingsError

DEFAULT_CUT = 0.9
Cut = float | str


@dataclass(frozen=True, eq=False)
class Protocol:
    visible: Log  # all that training sees
    cases: Cases
    people: Array  # each case's user, as a code into `names`; they may be unknown to `visible`
    names: list[str]
    description: dict[str, Any]


def make_protocol(log: Log, split: str | None = None, cut: Cut | None = None) -> Protocol:
    """Split a log as it was read. A `cut` implies the time split."""
    if split == "time" or (split is None and cut is not None):
        return split_by_time(log, DEFAULT_CUT if cut is None else cut)
    if split not in (None, "leave-one-out") or cut is not None:
        raise SettingsError("The split is 'leave-one-out' or 'time', and only 'time' takes a cut.")
    log = log.prepared()
    held = leave_one_out(log.events)
    cases = cases_of(log.events, held)
    if not cases:
        raise DataError(
            "Leave-one-out needs users with three or more steps, and this log has none."
        )
    visible = replace(log, events=log.events.select(~held))
    return _protocol(visible, cases, cases.histories.users, log, {"split": "leave-one-out"})


def split_by_time(log: Log, cut: Cut, until: Cut | None = None) -> Protocol:
    """Train before the cut; score every later step (before `until`) from the history before it."""
    earlier, times = log.events.times < cut_time(log, cut), log.events.times
    if not earlier.any() or not log.events.liked[~earlier].any():
        span = f"{to_text(int(times.min()))} to {to_text(int(times.max()))}"
        raise DataError(f"The cut {cut} leaves nothing on one side. The log runs from {span}.")
    return scored_against(log.select(earlier).prepared(), log, cut, until)


def scored_against(visible: Log, log: Log, cut: Cut, until: Cut | None = None) -> Protocol:
    """The steps of `log` from the cut on, as cases in the codes of `visible`."""
    moment, times = cut_time(log, cut), log.events.times
    held = (times >= moment) & (True if until is None else times < cut_time(log, until))
    whole = replace(log.events, baskets=visible.events.baskets)
    cases = cases_of(whole, held)
    item_codes = visible.items.codes(log.items.ids).astype(np.int32)
    source = replace(whole, items=item_codes[whole.items], n_items=len(visible.items))
    before, user_codes = cases.histories, visible.users.codes(log.users.ids)
    histories = replace(before, source=source, users=user_codes[before.users]).select(
        source.items >= 0
    )
    cases = Cases(histories, item_codes[cases.targets], cases.offsets)
    description = {
        "split": "time",
        "cut": to_text(moment),
        "unseen_targets": int((cases.targets < 0).sum()),
        "empty_histories": int((histories.lengths == 0).sum()),
    }
    return _protocol(visible, cases, before.users, log, description)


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


def _protocol(visible: Log, cases: Cases, people: Array, log: Log, own: dict[str, Any]) -> Protocol:
    description = own | {
        "target": "the whole next basket" if visible.events.baskets else "the next item",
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
    text = (
        f"{split}: {description['cases']:,} cases of {description['users']:,} users. The target is "
        f"{description['target']}, ranked among all {description['items']:,} items; "
        "ties count against it."
    )
    if description.get("unseen_targets"):
        text += f" {description['unseen_targets']:,} targets are new items, so misses."
    learned = "included" if description["trained_on_validation_events"] else "did not include"
    return f"{text} Training {learned} the validation events."
