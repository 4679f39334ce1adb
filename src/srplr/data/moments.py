"""One time, however it is written, as exact nanoseconds since 1970 in UTC."""

import re
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal, InvalidOperation
from typing import Literal

from srplr.data.events import DAY, SECOND

DateOrder = Literal["day-first", "month-first"]
EARLIEST, LATEST = -(2**63) + 1, 2**63 - 1  # the years 1677 and 2262
FIRST_EPOCH = 10**8 * SECOND  # 1973. Smaller numbers count steps, not seconds since 1970.
UNIT_LIMITS = (9e9, 9e12, 9e15)  # of epochs in seconds, milliseconds and microseconds
UNITS = (SECOND, 10**6, 10**3, 1)

# Python and Arrow both use this pattern. It reads text in upper case.
MOMENT = (
    r"^(?:(?:MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*\.?,? +)?(?P<day>.*?)"
    r"(?:(?:^|T|[ ,:_]+(?:AT |- )?)(?P<clock>\d{1,2}:\d\d(?::\d\d)?)(?:[.,](?P<fraction>\d+))?"
    r"(?P<zone>[^\d:]*(?:[+-]\d{1,2}(?::?\d\d)?)?[^\d:]*?)(?P<year> \d{4})?)?$"
)
NUMERIC_DAY = re.compile(r"(\d{1,2})([-/. ]) ?(\d{1,2})[-/., ] ?(\d{4}|\d\d)\.?(?:[T ](\d\d?))?")
_YEAR_FIRST = re.compile(
    r"(\d{4})[-/.年 ] ?(\d\d?)[-/.月 ] ?(\d\d?)[.日]?"
    r"(?:[T _-](\d\d?)(?:[.H-](\d\d)(?:[.-](\d\d))?)?[HZ]?)?|(\d{4})-(0\d|1[0-2])"
    r"|(\d{4})(\d\d)(\d\d)(?:[T _-]?(\d\d)(?:(\d\d)(\d\d)?)?Z?)?"
)
_ZONE = re.compile(r"(?:([AP])\.?M\.?)? ?([A-Z]*) ?(?:([+-])(\d\d?):?(\d\d)?)?(?: ?[A-Z(\[].*)?")
# Hours from UTC. CST and IST each name several zones, so they are not here.
_ZONE_NAMES = {
    **dict.fromkeys(["", "Z", "UTC", "GMT", "WET"], 0),
    **{"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7},
    **{"BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "MSK": 3, "JST": 9, "KST": 9},
}
_MONTHS = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"]
_ADVICE = "Give epoch seconds, or ISO such as 2024-05-01T09:30Z"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def nanoseconds(value: object, order: DateOrder | None = None) -> int:
    """An epoch number, a date or time in text, or a datetime, as a log's reader takes it.

    A time without an offset is in UTC. Raises ValueError for anything else.
    """
    if type(value) is int and 10**8 <= value < UNIT_LIMITS[0]:
        return value * SECOND
    text = str(value).strip()
    try:
        number = Decimal(text)
        if not number.is_finite() or number.adjusted() > 20:
            raise ValueError(f"'{text[:40]}' is no time. {_ADVICE}")
        day = parse_day(text) if re.fullmatch(r"(19|20)\d{6}", text) else None
        result = int(number * epoch_unit(float(number))) if day is None else day
    except InvalidOperation:
        result = _parse_moment(text, order)
    if not EARLIEST < result < LATEST:
        raise ValueError(f"'{text[:40]}' is outside the years 1678 to 2261")
    return result


def to_text(time: int) -> str:
    return to_datetime(time).strftime("%Y-%m-%d %H:%M:%S")


def to_datetime(time: int) -> datetime:
    return _EPOCH + timedelta(microseconds=time // 1000)


def from_datetime(moment: datetime) -> int:
    aware = moment.replace(tzinfo=moment.tzinfo or UTC)
    return (aware - _EPOCH) // timedelta(microseconds=1) * 1000


def epoch_unit(number: float) -> int:
    """Nanoseconds in one unit of an epoch of this size."""
    return UNITS[sum(abs(number) >= limit for limit in UNIT_LIMITS)]


def parse_day(text: str, order: DateOrder | None = None) -> int | None:
    """A date in upper case, perhaps with an hour or a clock that has no colons."""
    if found := _YEAR_FIRST.fullmatch(text):
        parts = [int(part) for part in found.groups() if part]
        parts += [1] * (len(parts) == 2)  # a month
    elif found := NUMERIC_DAY.fullmatch(text):
        first, second = int(found[1]), int(found[3])
        if order is None and first != second and max(first, second) <= 12:
            return None
        swap = order == "month-first" if order else second > 12
        parts = [_year(found[4]), *((first, second) if swap else (second, first))]
        parts.append(int(found[5] or 0))
    else:
        words, numbers = re.findall(r"[A-Z]{3,}", text), re.findall(r"\d+", text)
        if len(words) != 1 or words[0][:3] not in _MONTHS or len(numbers) != 2:
            return None
        year, day = numbers if len(numbers[0]) == 4 else numbers[::-1]
        if len(year) not in (2, 4) or len(day) > 2:
            return None
        parts = [_year(year), _MONTHS.index(words[0][:3]) + 1, int(day)]
    try:
        days = (date(*parts[:3]) - _EPOCH.date()).days
    except ValueError:
        return None
    clock = parse_clock(":".join(map(str, parts[3:])))
    return None if clock is None else days * DAY + clock


def parse_clock(text: str, zone: str = "") -> int | None:
    """Nanoseconds from midnight in UTC. `zone` is what follows the clock, AM or PM included."""
    hours, minutes, seconds = [*(int(part or 0) for part in text.split(":")), 0, 0][:3]
    found = _ZONE.fullmatch(" ".join(zone.split()))
    if not found or hours > 24 or minutes > 59 or seconds > 60:
        return None
    half, name, sign, zone_hours, zone_minutes = found.groups()
    if name not in _ZONE_NAMES or (half and hours > 12):
        return None
    if half:
        hours = hours % 12 + 12 * (half == "P")
    ahead = 60 * _ZONE_NAMES[name]
    if sign:
        ahead = int(sign + "1") * (60 * int(zone_hours) + int(zone_minutes or 0))
    return ((hours * 60 + minutes - ahead) * 60 + seconds) * SECOND


def _year(text: str) -> int:
    return int(text) + (0 if len(text) == 4 else 2000 if int(text) < 69 else 1900)


def _parse_moment(text: str, order: DateOrder | None) -> int:
    if len(text) < 100 and (found := re.match(MOMENT, text.upper())):
        parts = found.groupdict("")
        day = parse_day(parts["day"] + parts["year"], order)
        clock = parse_clock(parts["clock"], parts["zone"])
        if day is not None and clock is not None:
            return day + clock + int(parts["fraction"][:9].ljust(9, "0"))
    raise ValueError(f"'{text[:40]}' is no time. {_ADVICE}")
