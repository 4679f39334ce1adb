"""A last line without its line end: is it whole, or was its file cut off?"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from srplr.data.log import Log
from srplr.ingest import cells
from srplr.ingest.merging import merge
from srplr.ingest.overlaps import STORED
from srplr.ingest.tables import InputTable

CUT_OFF = "cut off at the end of its file"
COMPARED_ROWS = 1000


def judge_last_row(
    table: InputTable, roles: dict[str, str], ids: Mapping[str, Sequence], line_ends: bool
) -> tuple[bool, str | None]:
    """Whether the last row is cut off, and the role of its last cell.

    `ids` has lists of known ids by role. A short id or row is evidence only if earlier files
    ended their last lines.
    """
    recent = slice(max(len(table) - COMPARED_ROWS, 0), None)
    tails = {name: cells.as_text(c[recent]).to_pylist() for name, c in table.columns.items()}
    name = next(name for name in reversed(tails) if tails[name][-1])
    role = next((role for role, own in roles.items() if own == name), None)
    value, others = tails[name][-1], {text for text in tails[name][:-1] if text}
    if line_ends and any(len(t) > 2 and all(t[:-1]) and not t[-1] for t in tails.values()):
        return True, role
    if role and role in ids:
        shortest = bool(others) and len(value) < min(map(len, others))
        return line_ends and (shortest or any(_begins(value, known) for known in ids[role])), role
    if role in ("time", "offset"):
        form, *forms = (re.sub(r"\d", "0", text) for text in (value, *others))
        longer = (len(other) > max(len(form), 6) and other.startswith(form) for other in forms)
        return bool(forms) and all(longer), role
    return bool(role) and value not in others and _begins(value, list(others)), role


def without_cut_rows(log: Log, new: Log) -> Log:
    """Without events from cut-off lines that did not show it, if `new` has the whole lines.

    It must repeat some other event too. In a file that only follows, a longer id is another event.
    """
    events, false = log.events, np.zeros(len(log.events), bool)
    for role, time, item in log.schema.doubtful_rows:
        whole = {_ids(new, event) for event in np.flatnonzero(new.events.times == time)}
        suspects = (events.times == time) & (events.items == log.items.code(item)) if whole else []
        for event in np.flatnonzero(suspects):
            ours, cut = _ids(log, event), int(role == "item")
            false[event] = ours not in whole and any(
                ids[1 - cut] == ours[1 - cut] and ids[cut].startswith(ours[cut]) for ids in whole
            )
    if false.any() and STORED in merge(log, new)[2].left_out:
        return replace(log, events=events.select(~false))
    return log


def _begins(value: str, texts: Sequence[str] | pa.Array) -> bool:
    """Whether the value is the beginning of a longer text."""
    texts = pa.array(texts, cells.TEXT)
    return bool(pc.any(pc.and_(pc.starts_with(texts, value), pc.not_equal(texts, value))).as_py())


def _ids(log: Log, event: np.integer) -> tuple[str, str]:
    return log.users.ids[log.events.owners[event]], log.items.ids[log.events.items[event]]
