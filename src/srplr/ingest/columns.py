"""Which column plays which role."""

import re
from collections.abc import Iterable, Sequence

from srplr.errors import DataError
from srplr.settings import Reading


def _with_ids(words: str) -> list[str]:
    return [word + suffix for word in words.split() for suffix in ("id", "")]


# In order of preference, in lower case and without punctuation.
USUAL = {
    "user": [
        *_with_ids("user customer visitor client member account reviewer buyer shopper person"),
        *["uid", "custid", "customerno", "userpseudoid", "distinctid", "username", "profileid"],
    ],
    "session": _with_ids("session visit usersession"),
    "basket": ["invoiceno", "ordernumber", "orderno", *_with_ids("invoice basket cart"), "orderid"],
    "item": [
        *_with_ids("item product movie"),
        *["stockcode", "sku", "asin", "parentasin", "isbn", "iid", "productcode", "itemcode"],
        *_with_ids("article track song book video film game business content artist anime post"),
    ],
    "time": [
        *["timestamp", "datetime", "eventtimestamp", "eventtime", "unixreviewtime", "ts"],
        *["invoicedate", "eventdate", "orderdate", "date", "time", "createdat", "tdat", "day"],
    ],
    "offset": ["timeframe", "time"],
    "event": ["eventtype", "event", "eventname", "action", "behavior", "behaviortype", "type"],
    "rating": ["rating", "stars", "overall", "score"],
    "quantity": ["quantity", "qty", "units"],
    "title": ["title", "movietitle", "itemname", "productname", "itemtitle", "description"],
    "category": ["categories", "category", "genres", "genre", "categoryname", "class"],
}
_DATE = re.compile(
    r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}([T ,].*)?|(?i:.*\b[a-z]{3,9}\b.*\b\d{4},? \d+:.*)"
)
_EPOCH = re.compile(r"[1-9]\d{8,18}([.,]\d+)?")
_CLOCK = re.compile(r"\d{1,2}:\d\d.*")
_TIME_NAME = re.compile(r"(?i:time|date|epoch|_(at|ts)$)|[a-z]At$")

Sample = dict[str, list[str]]  # each column's first values that are not blank


def plain(name: str) -> str:
    """A name without case, punctuation or RecBole's type suffix."""
    bare = re.sub(r":(token|float)(_seq)?$", "", name.strip().casefold())
    return re.sub(r"[\W_]", "", bare) or bare


def find(names: Iterable[str], wanted: Iterable[str]) -> str | None:
    by_plain = {plain(name): name for name in reversed(list(names))}
    return next((by_plain[word] for word in map(plain, wanted) if word in by_plain), None)


def looks_like_times(values: Sequence[str]) -> bool:
    return _all_match(_DATE, values) or _all_match(_EPOCH, values)


def choose_columns(sample: Sample, named: bool, reading: Reading, source: str) -> dict[str, str]:
    """Map roles to columns. Without a header, columns are called 1, 2, 3 and so on."""
    roles: dict[str, str | None] = {}

    def choose(role: str, given: str | None, needed: bool = False, place: str = "") -> None:
        wanted = [given] if given else USUAL[role] if named else [place]
        roles[role] = given if given in sample else find(sample, wanted)
        if roles[role] is None and (given or needed):
            problem = f"has no column '{given}'" if given else f"has no usual name for the {role}"
            listed = ", ".join(list(sample)[:30])
            raise DataError(
                f"{source} {problem}. Its columns are: {listed}. Name one with --{role}-column"
                + (", or pass --layout headerless if those are values." if named else ".")
            )

    choose("item", reading.item_column, needed=True, place="2")
    choose("basket", None)
    if not reading.user_column:
        choose("session", None)
    stand_in = roles.get("session") or roles["basket"]
    choose("user", reading.user_column, needed=not stand_in, place="1")
    roles["user"] = roles["user"] or roles.pop("session", None) or stand_in
    if roles["user"] == roles["item"]:
        raise DataError(f"The column '{roles['item']}' cannot be both the user and the item.")

    choose("event", reading.event_column, bool(reading.event_types or reading.dislike_events))
    if reading.dislike_rating is not None:
        choose("rating", reading.rating_column, needed=True, place="3")
    choose("quantity", reading.quantity_column, needed=reading.dislike_returns)
    choose("title", None)
    choose("category", None)

    given = reading.time_column
    if given is None:
        others = {name: values for name, values in sample.items() if name not in roles.values()}
        roles["time"], roles["offset"] = _guess_time(others, named, source)
    elif given.casefold() != "none":
        first, _, second = (given, "", "") if given in sample else given.partition(",")
        choose("time", second or first)
        if second:
            roles["offset"] = roles["time"]
            choose("time", first)
    return {role: name for role, name in roles.items() if name is not None}


def _guess_time(sample: Sample, named: bool, source: str) -> tuple[str | None, str | None]:
    time = find(sample, USUAL["time"])
    if time is None:
        likely = [name for name, values in sample.items() if looks_like_times(values)]
        hinted = [name for name in sample if _TIME_NAME.search(name)]
        sure = [n for n in likely if n in hinted or not named or _all_match(_DATE, sample[n])]
        doubtful = sure or likely or hinted or ([] if named else list(sample))
        if len(sure) != 1 and doubtful:
            raise DataError(
                f"{source}: cannot tell whether the time is in column {' or '.join(doubtful)}. "
                "Name it with --time-column, or pass --time-column none to keep the file's order."
            )
        if not sure:
            return None, None
        time = sure[0]
    others = [name for name in sample if name != time]
    if any(":" in value for value in sample[time]) or not _all_match(_DATE, sample[time]):
        return time, None
    clocks = [name for name in others if _all_match(_CLOCK, sample[name])]
    offset = find(others, USUAL["offset"]) or (clocks[0] if len(clocks) == 1 else None)
    return (offset, None) if offset and looks_like_times(sample[offset]) else (time, offset)


def _all_match(pattern: re.Pattern[str], values: Sequence[str]) -> bool:
    return bool(values) and all(pattern.fullmatch(value) for value in values)
