"""One time, as a caller gives it, in nanoseconds since 1970."""

import re
from datetime import UTC, date, datetime, timedelta
from numbers import Integral, Real
from typing import Any

import numpy as np

from srplr.data.events import SECOND

MOST_SECONDS = 9 * 10**9  # the year 2255, near the end of int64 nanoseconds
_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
_NUMBER = re.compile(r"-?\d{1,20}(\.\d+)?")


def nanoseconds(time: Any) -> int:
    """From epoch seconds, ISO 8601 text or a datetime. A time without a zone is in UTC."""
    if type(time) is int and abs(time) < MOST_SECONDS:
        return time * SECOND
    value = time
    try:
        if isinstance(value, str):
            text = value.strip()
            value = float(text) if _NUMBER.fullmatch(text) else datetime.fromisoformat(text)
        elif isinstance(value, np.datetime64):
            value = value.astype("datetime64[us]").item()
        elif type(value) is date:
            value = datetime(value.year, value.month, value.day)
        if isinstance(value, datetime):
            zoned = value if value.tzinfo else value.replace(tzinfo=UTC)
            microseconds = int((zoned - _EPOCH) // _MICROSECOND)
        elif isinstance(value, Real) and not isinstance(value, bool):
            microseconds = round((int(value) if isinstance(value, Integral) else value) * 10**6)
        else:
            raise TypeError
    except (TypeError, ValueError, OverflowError):
        raise ValueError(
            f"{str(time)[:40]!r} is no time. Give epoch seconds, or ISO such as 2024-05-01T09:30Z"
        ) from None
    if abs(microseconds) >= MOST_SECONDS * 10**6:
        raise ValueError(f"{str(time)[:40]} is out of range. A number is read as epoch seconds")
    return microseconds * 1000
