"""Which columns hold the time, judged by their names and their values."""

import re

import numpy as np
import pyarrow as pa

from srplr.data.events import DAY, Array
from srplr.errors import DataError
from srplr.ingest import cells
from srplr.ingest.names import USUAL, find, find_all, is_date, is_epoch, mostly, words
from srplr.ingest.tables import InputTable
from srplr.ingest.time_columns import parse_times

CALENDAR_PARTS = ("year", "month", "day", "hour", "minute", "second")
_CLOCK = re.compile(r"((1899-12-3\d|19[07]0-01-0[01])[ T]|0 days )?\d{1,2}:\d\d.*")
_MIDNIGHT = re.compile(r"[^:]*([ T]00:00(:00(\.0*)?)?[^:]*(:\d\d)?)?")
_TIME_NAME = re.compile(r"time|date|epoch|(^| )(at|ts|dt|when)$")
_NOT_THE_EVENT = re.compile(
    r"birth|dob|sign ?up|regist|join|release|publish|launch|expir|ship|deliver|zone|offset|spent"
    r"|duration|(play|watch|dwell|run|read|life) ?time|candidate|validate"
)
_SPAN = re.compile(r"zone|offset|spent|duration|(play|watch|dwell|run|life) ?time|idate|updates")


def find_time(table: InputTable, names: list[str]) -> tuple[dict[str, str], list[str]]:
    """The roles of the time's columns among `names`, or else the columns that might hold it."""
    usual = find_all(names, USUAL["time"])
    hinted = [name for name in names if _TIME_NAME.search(words(name))]
    clocks = [name for name in names if mostly(_CLOCK, table.values(name))]
    dates = [name for name in names if name not in clocks and mostly(is_date, table.values(name))]
    numbers = [
        name
        for name in names
        if name not in dates + clocks
        and (name in usual + hinted or mostly(is_epoch, table.values(name)))
        and _on_calendar(table, name)
    ]
    sure = [name for name in usual if name in dates + numbers]
    parts = {role: name for role in CALENDAR_PARTS if (name := _calendar_part(names, role))}
    if not sure:
        likely = [name for name in dates + numbers if name in dates + hinted]
        likely = [name for name in likely if not _NOT_THE_EVENT.search(words(name))]
        likely = _fullest(table, likely)
        if len(likely) == 1 or all(_same_days(table, likely[0], name) for name in likely[1:]):
            sure = likely
        if not sure and {"year", "month", "day"} <= parts.keys():
            return parts, []
        if not sure and likely:
            return {}, likely
    if sure:
        time = _fullest(table, sure)[0]
        return _refined(table, time, dates + numbers, clocks, names), []

    # A number that counts steps or days will do, but a day of the month or a clock alone will not.
    for name in usual:
        values = set(table.values(name))
        cyclic = "month" in parts or (find(names, ["week", "year"]) and len(values) <= 31)
        in_month = name == parts.get("day") and cyclic
        weekday = mostly(re.compile(r"(?i)(mon|tue|wed|thu|fri|sat|sun)[a-z]*"), [*values])
        if not (in_month or weekday or name in clocks):
            return {"time": name}, []
    doubtful = dates + numbers + [name for name in usual + hinted if not _SPAN.search(words(name))]
    return {}, list(dict.fromkeys(doubtful))


def _calendar_part(names: list[str], part: str) -> str | None:
    return find(names, [part, *(word + part for word in ("date", "event", "order", "time"))])


def has_only_days(table: InputTable, name: str) -> bool:
    values = table.values(name)
    if any(":" in value for value in values):
        return all(map(_MIDNIGHT.fullmatch, values))
    times = _times(table, name)
    return bool(times.any() and not (times % DAY).any())


def _refined(
    table: InputTable, time: str, calendars: list[str], clocks: list[str], names: list[str]
) -> dict[str, str]:
    """Where `time` is only a date, a full time beside it is better, and a clock completes it."""
    if not has_only_days(table, time):
        return {"time": time}
    for name in calendars:
        if not has_only_days(table, name) and _same_days(table, time, name):
            return {"time": name}
    others = [name for name in names if name not in calendars]
    offset = find(clocks, USUAL["offset"]) or (clocks[0] if len(clocks) == 1 else None)
    offset = offset or find(others, USUAL["offset"])
    if offset and (offset in clocks or mostly(re.compile(r"[\d.]+"), table.values(offset))):
        return {"time": time, "offset": offset}
    return {"time": time}


def _fullest(table: InputTable, names: list[str]) -> list[str]:
    """Without the columns that are blank far more often than another."""
    most = max((len(table.values(name)) for name in names), default=0)
    return [name for name in names if len(table.values(name)) > 0.6 * most]


def _times(table: InputTable, name: str) -> Array:
    """The sample's times on the calendar, and 0 elsewhere."""
    column, best = pa.array(table.sample(name), cells.TEXT), np.zeros(len(table.sample(name)), int)
    for order in ("day-first", "month-first"):
        try:
            parsed = parse_times(column, name, order=order)
        except DataError:
            break
        times = np.where(parsed.known & (parsed.form != "number"), parsed.times, 0)
        best = max(best, times, key=np.count_nonzero)
        if parsed.known.all():
            break
    return best


def _on_calendar(table: InputTable, name: str) -> bool:
    return int(np.count_nonzero(_times(table, name))) > len(table.values(name)) / 2


def _same_days(table: InputTable, first: str, second: str) -> bool:
    ours, theirs = _times(table, first), _times(table, second)
    if len(ours) != len(theirs):
        return False
    return bool(np.mean(np.abs(ours - theirs) < DAY) > 0.6)
