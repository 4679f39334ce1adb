"""Events for `observe`: a few dicts, read without Arrow, or anything that a fit can read."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from srplr.data.events import DAY
from srplr.data.live import LiveLog, NewEvent
from srplr.data.log import Log
from srplr.data.moments import FIRST_EPOCH, nanoseconds
from srplr.data.vocabulary import Vocabulary, id_text, type_name, without_decimals
from srplr.errors import DataError

KEYS = frozenset({"user", "item", "time", "type"})


def observed_events(source: Any, live: LiveLog) -> tuple[list[NewEvent], dict[str, int]]:
    """The events to take in, and how many were left out for each reason. Nothing is changed."""
    log = live.log
    source = [source] if isinstance(source, Mapping) and "user" in source else source
    if isinstance(source, list | tuple):
        events, left_out = _from_dicts(source, log)
    else:
        events, left_out = _from_table(source, log if log.timed else live.merged())
    if log.deletions:
        kept = [e for e in events if not log.deletions.covers(e.user, (log.dated and e.time) or 0)]
        events, left_out = kept, left_out | {"user was deleted": len(events) - len(kept)}
    return events, {reason: count for reason, count in left_out.items() if count}


def _from_dicts(rows: Sequence[Any], log: Log) -> tuple[list[NewEvent], dict[str, int]]:
    reading, now = log.reading, time.time_ns()
    disliked = set(map(type_name, reading.dislike_events))
    wanted = set(map(type_name, reading.event_types))
    placeholders = log.schema.placeholders
    events, left_out = [], {"other event type": 0, "placeholder": 0}
    for number, row in enumerate(rows, 1):
        try:
            if not isinstance(row, Mapping) or not {"user", "item"} <= row.keys() <= KEYS:
                raise ValueError('it needs "user" and "item", and may have "time" and "type"')
            user, item = _id(row["user"], log.users), _id(row["item"], log.items)
            moment = now if log.dated else None
            if row.get("time") is not None:
                moment = nanoseconds(row["time"])
                if log.dated and not 6 * FIRST_EPOCH < moment < now + DAY and _is_wild(moment, log):
                    where = "the future" if moment > now else "the distant past"
                    raise ValueError(f"its time, {row['time']}, lies in {where}")
        except ValueError as error:
            raise DataError(f"Event {number}: {error}.") from None
        kind = "" if row.get("type") is None else type_name(row["type"])
        if wanted and kind and kind not in wanted | disliked:
            left_out["other event type"] += 1
        elif user in placeholders.get("user", ()) or item in placeholders.get("item", ()):
            left_out["placeholder"] += 1
        else:
            events.append(NewEvent(user, item, moment, kind not in disliked, kind))
    return events, left_out


def _id(name: Any, known: Vocabulary) -> str:
    if name is None or name != name or isinstance(name, bool | list | dict) or not id_text(name):
        raise ValueError("a user or an item is named by text or a number, and is not blank")
    return without_decimals(id_text(name)) if known.from_floats else id_text(name)


def _is_wild(moment: int, log: Log) -> bool:
    from srplr.ingest.screening import wild_times

    return bool(wild_times(np.array([moment]), np.ones(1, bool), log.events.times)[0])


def _from_table(source: Any, log: Log) -> tuple[list[NewEvent], dict[str, int]]:
    from srplr.ingest.reader import read_log

    new = read_log(source, earlier=log)
    events, users, items, types = new.events, new.users.ids, new.items.ids, new.type_names
    columns = events.owners, events.items, events.times, events.liked, events.types
    found = [
        NewEvent(users[user], items[item], moment if log.timed else None, liked, types[kind])
        for user, item, moment, liked, kind in zip(*(c.tolist() for c in columns), strict=True)
    ]
    return found, new.summary.left_out
