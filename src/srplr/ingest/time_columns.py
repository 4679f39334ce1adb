"""A column of times, however it is written, as exact nanoseconds since 1970 in UTC."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from srplr.data import moments
from srplr.data.events import DAY, SECOND, Array
from srplr.data.moments import EARLIEST, LATEST, DateOrder
from srplr.data.schema import TimeForm
from srplr.errors import AmbiguousData, DataError
from srplr.ingest import cells

SERIAL_1970, SERIAL_1990, SERIAL_2100 = 25_569, 32_874, 73_051  # a spreadsheet counts days
_PLAIN = pa.int64(), pa.timestamp("ns"), pa.timestamp("ns", "UTC")


@dataclass(frozen=True, eq=False)
class ParsedTimes:
    times: Array  # a time that int64 cannot hold is EARLIEST or LATEST
    known: Array  # false where the cell is blank or no time
    form: TimeForm
    unit: int | None = None
    order: DateOrder | None = None
    local: bool = False  # no zone was named


def parse_times(
    column: pa.Array | pa.ChunkedArray,
    name: str,
    *,
    form: TimeForm | None = None,
    unit: int | None = None,
    order: DateOrder | None = None,
    time_format: str | None = None,
) -> ParsedTimes:
    """`form` and `unit` are those of earlier files. They settle what small numbers mean."""
    kind = column.type
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        stamps = column if pa.types.is_timestamp(kind) else column.cast(pa.timestamp("s"))
        factor = moments.UNITS[("s", "ms", "us", "ns").index(stamps.type.unit)]
        times = _scaled(np.array(stamps.cast(pa.int64()).fill_null(0)), factor)
        return ParsedTimes(times, cells.mask(column.is_valid()), "date", local=not stamps.type.tz)
    if time_format:
        return _by_format(cells.as_text(column), time_format)
    if pa.types.is_integer(kind):
        return _from_numbers(cells.whole(column), name, form, unit)
    for plain in _PLAIN if kind in (pa.string(), cells.TEXT) else ():
        with suppress(pa.ArrowInvalid):  # the quick way, where every value has one strict form
            column[:100].cast(plain)
            return parse_times(column.cast(plain), name, form=form, unit=unit)
    text = cells.as_text(column)
    if text.null_count > column.null_count:  # blanks may be all that kept it from the quick way
        return parse_times(text, name, form=form, unit=unit, order=order)
    sample = cells.without_missing(text.drop_null()[:: max(len(text) // 200, 1)]).drop_null()
    if cells.numerals(sample).null_count < len(sample) / 2:
        return _from_numbers(text, name, form, unit)
    return _from_dates(cells.without_missing(text), order)


def parse_offsets(column: pa.Array | pa.ChunkedArray, name: str) -> ParsedTimes:
    """A clock time, an hour, or a number that only orders the events of one day."""
    text = cells.as_text(column)
    if not pc.any(pc.match_substring(text, ":")).as_py():
        numbers = cells.as_numbers(text)
        values = np.array(numbers.fill_null(0))
        unit = 3600 * SECOND if "hour" in name.casefold() else 1000
        if values.max(initial=0) < 1:  # a spreadsheet's share of a day
            values, unit = np.round(values * 86_400_000), 10**6
        return ParsedTimes(_scaled(values, unit), cells.mask(numbers.is_valid()), "number")
    parts = pc.extract_regex(pc.ascii_upper(text), moments.MOMENT)  # a workbook puts a date first
    times, known = _clocks(parts)
    return ParsedTimes(times, known & cells.mask(pc.match_substring(text, ":")), "date")


def _from_numbers(
    column: pa.Array, name: str, form: TimeForm | None, unit: int | None
) -> ParsedTimes:
    if not pa.types.is_integer(column.type):
        try:
            column = column.cast(pa.int64())
        except pa.ArrowInvalid:
            column = cells.numerals(column)
    known = cells.mask(column.is_valid())
    sizes = np.clip(column.cast(pa.float64(), safe=False).fill_null(0), -1e30, 1e30)
    sample = sizes[known][:: max(len(sizes) // 1000, 1)]
    if not len(sample):
        return ParsedTimes(np.zeros(len(sizes), np.int64), known, form or "number", unit)
    middle = float(np.quantile(sample, 0.5, method="higher"))
    if form != "number":
        days = [f"{size:.0f}" for size in sample.tolist()]
        compact = re.fullmatch(r"(19|20)\d\d[01]\d[0-3]\d(\d\d){0,3}", f"{middle:.0f}")
        if compact and np.mean([moments.parse_day(day) is not None for day in days]) > 0.9:
            return _from_dates(
                pc.replace_substring_regex(cells.as_text(column), r"\.0*$", ""), None
            )
        like_days = (sample % 1).any() or "date" in name.casefold() or form not in (None, "number")
        if like_days and np.mean((sample >= SERIAL_1990) & (sample <= SERIAL_2100)) > 0.9:
            times = _scaled(np.round((sizes - SERIAL_1970) * 86_400_000), 10**6)
            return ParsedTimes(times, known, "spreadsheet", local=True)
    if form == "number" or middle * SECOND < moments.FIRST_EPOCH:
        unit = unit if form == "number" and unit else moments.epoch_unit(np.abs(sizes).max())
        return ParsedTimes(_exactly(column, sizes, unit), known, "number", unit)
    # Each epoch shows its own unit, so that one wild value cannot change the others.
    usual = moments.epoch_unit(middle)
    times = _exactly(column, sizes, usual)
    ends = np.searchsorted(moments.UNIT_LIMITS, [sizes.min(), np.abs(sizes).max()], "right")
    if ends[0] != ends[1]:
        places = np.searchsorted(moments.UNIT_LIMITS, np.abs(sizes), "right")
        for place in np.unique(places[places != moments.UNITS.index(usual)]):
            rows = np.flatnonzero(places == place)
            times[rows] = _exactly(column.take(rows), sizes[rows], moments.UNITS[place])
    return ParsedTimes(times, known, "epoch", usual)


def _exactly(column: pa.Array, sizes: Array, unit: int) -> Array:
    """Integers or numerals times the unit, without the rounding of floats."""
    fits = np.abs(sizes) * unit < 9.2e18
    column = column if fits.all() else pc.if_else(pa.array(fits), column, None)
    if pa.types.is_integer(column.type):
        times = np.array(column.cast(pa.int64()).fill_null(0)) * unit
    else:
        decimals = column.fill_null("0").cast(pa.decimal128(38, len(str(unit)) - 1), safe=False)
        times = np.frombuffer(decimals.buffers()[1], np.int64)[: 2 * len(column) : 2].copy()
    times[~fits] = np.where(sizes[~fits] > 0, LATEST, EARLIEST)
    return times


def _scaled(values: Array, unit: int) -> Array:
    limit = LATEST // unit - 1
    times = np.clip(values, -limit, limit).astype(np.int64) * unit
    return np.where(np.abs(values) < limit, times, np.where(values > 0, LATEST, EARLIEST))


def _from_dates(text: pa.Array, order: DateOrder | None) -> ParsedTimes:
    coded = text.dictionary_encode()
    upper = pc.ascii_upper(pc.replace_substring_regex(coded.dictionary, r"\pZ", " "))
    parts = pc.extract_regex(upper, moments.MOMENT)
    days = _joined(parts.field("day"), parts.field("year"), "")
    order = _date_order(days.unique().to_pylist(), order)
    times, known = _each(days, lambda day: moments.parse_day(day, order))
    clocks, timed = _clocks(parts)
    times = np.where(np.abs(times) < LATEST - 2 * DAY, times + clocks, times)
    zones = parts.field("zone").unique()
    local = not pc.any(pc.match_substring_regex(zones, r"[-+Z]|[A-Z]{3}")).as_py()
    rows = np.array(coded.indices.fill_null(-1))
    known = np.append(known & timed, False)
    return ParsedTimes(np.append(times, 0)[rows], known[rows], "date", order=order, local=local)


def _clocks(parts: pa.StructArray) -> tuple[Array, Array]:
    clocks = _joined(parts.field("clock"), parts.field("zone"), "|")
    times, known = _each(clocks, lambda clock: moments.parse_clock(*clock.split("|", 1)))
    digits = pc.utf8_rpad(pc.utf8_slice_codeunits(parts.field("fraction"), 0, 9), 9, "0")
    fractions = np.array(digits.cast(pa.int64()).fill_null(0))
    return times + fractions, known & cells.mask(parts.is_valid())


def _joined(first: pa.Array, second: pa.Array, separator: str) -> pa.Array:
    return pc.binary_join_element_wise(first, second, pa.scalar(separator, first.type))


def _each(text: pa.Array, parse: Callable[[str], int | None]) -> tuple[Array, Array]:
    def bounded(value: str) -> int | None:
        return None if (time := parse(value)) is None else min(max(time, EARLIEST), LATEST)

    times = cells.mapped(text, bounded, pa.int64())
    return np.array(times.fill_null(0)), cells.mask(times.is_valid())


def _by_format(text: pa.Array, time_format: str) -> ParsedTimes:
    def parse(value: str) -> int | None:
        with suppress(ValueError, re.error):
            return moments.from_datetime(datetime.strptime(value, time_format))
        return None

    return ParsedTimes(*_each(text, parse), "date", local="%z" not in time_format)


def _date_order(days: list[str | None], known: DateOrder | None) -> DateOrder | None:
    found = [match for day in days if (match := moments.NUMERIC_DAY.fullmatch(day or ""))]
    day_first = next((m[0] for m in found if 31 >= int(m[1]) > 12 >= int(m[3])), None)
    month_first = next((m[0] for m in found if 31 >= int(m[3]) > 12 >= int(m[1])), None)
    doubtful = next((m[0] for m in found if int(m[1]) != int(m[3])), None)
    if day_first and month_first:
        raise DataError(
            f"The dates mix day-first ('{day_first}') and month-first ('{month_first}')."
        )
    if known or not doubtful:
        return known
    if month_first:
        return "month-first"
    if day_first or all(match[2] == "." for match in found):
        return "day-first"
    raise AmbiguousData(
        f"The date '{doubtful}' could be day-first or month-first, and no other row settles it.",
        ["--date-order", "day-first"],
    )
