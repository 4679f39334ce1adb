"""Which column plays which role: inferred from a first table, and held to in later ones."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from srplr.data.schema import Schema
from srplr.errors import AmbiguousData, DataError
from srplr.ingest import cells
from srplr.ingest import names as usual
from srplr.ingest.names import (
    STANDARD,
    USUAL,
    find,
    find_all,
    find_ending,
    find_given,
    is_none,
    mostly,
    words,
)
from srplr.ingest.tables import InputTable
from srplr.ingest.time_columns import parse_times
from srplr.ingest.time_roles import CALENDAR_PARTS, find_time, has_only_days
from srplr.settings import Reading

OPTIONAL = ("event", "label", "rating", "quantity", "title", "category")
TIME_ROLES = ("time", "offset", *CALENDAR_PARTS, "order")
_EVENT_WORD = re.compile(
    r"(?i).*(view|click|buy|purchase|order|cart|fav|like|read|star|play|skip|share|watch|pv).*"
)
_ID_NAME = re.compile(r"(^| )(id|uuid|code|key|no|number)$")
_NO_ID_NAME = re.compile(
    r"\b(event|row|log|record|review|category|channel|store|shop|brand|country|type|zip|postal"
    r"|artist|album|ms|duration|played|price|skipped|shuffle|reason|platform|offline|mbid)\b"
)
_PERSON = re.compile(r"user|cust|member|visitor|client")
_REVIEW_NAME = re.compile(r"review|helpful|verified|^text$")
_FRACTION = re.compile(r"-?\d{1,4}\.\d*[1-9]\d*")
_BINARY = re.compile(r"(?i)-?[01](\.0+)?|true|false|yes|no")


def given_columns(reading: Reading, names: Collection[str] = ()) -> dict[str, str]:
    """The columns that options name, by role."""
    given = {role: getattr(reading, f"{role}_column") for role in ("user", "item", *OPTIONAL)}
    if time := reading.time_column:
        parts = [time] if time in names else [part.strip() for part in time.split(",")]
        roles = CALENDAR_PARTS if len(parts) > 2 else ("time", "offset")
        given |= dict(zip(roles, parts, strict=False))
    return {role: name for role, name in given.items() if name}


@dataclass
class _Choice:
    table: InputTable
    reading: Reading
    roles: dict[str, str] = field(default_factory=dict)
    refused: set[str] = field(default_factory=set)  # roles that an option says no column has
    doubts: list[tuple[str, str, str]] = field(default_factory=list)  # problem, option, best guess

    @property
    def free(self) -> list[str]:
        return [name for name in self.table.names if name not in self.roles.values()]

    def open(self, role: str) -> bool:
        return role not in self.roles and role not in self.refused

    def offer(self, role: str, name: str | None) -> None:
        if name and self.open(role):
            self.roles[role] = name

    def doubt(self, role: str, problem: str, guesses: list[str]) -> None:
        taken = [guess for _, _, guess in self.doubts]
        guess = next((name for name in guesses if name not in taken), "none")
        self.doubts.append((problem, f"--{role}-column", guess))
        self.refused.add(role)

    def distinct(self, name: str) -> int:
        return len(set(self.table.values(name)))

    def filled(self, name: str) -> float:
        sample = self.table.sample(name)
        blank = sum(not v or v.lower() in usual.PLACEHOLDERS[2:] for v in sample)
        zeros = sample.count("0") if self.distinct(name) > 10 else 0
        return 1 - (blank + zeros * (zeros > len(sample) / 4)) / max(len(sample), 1)

    def id_like(self) -> list[str]:
        return [
            name
            for name in self.free
            if (values := self.table.values(name))
            and not mostly(usual.is_date, values)
            and not mostly(_FRACTION, values)
        ]


def infer_columns(
    table: InputTable, reading: Reading, item_keys: Collection[str] = ()
) -> dict[str, str]:
    """Map roles to columns, or ask for all that is in doubt at once.

    `item_keys` are the columns of the items table, which can tell which id the two share.
    """
    choice = _Choice(table, reading)
    for role, name in given_columns(reading, table.names).items():
        if is_none(name, table.names) and role != "item":
            choice.refused.add(role)
        elif found := find_given(table.names, name):
            choice.roles[role] = found
        elif role not in ("title", "category") or not find(item_keys, [name]):
            raise DataError(f"{table.name} has no column '{name}'. {_listing(table)}")
    if "year" in choice.roles:
        choice.refused.add("time")
    (_by_place if table.layout == "headerless" else _by_name)(choice, item_keys)
    roles = choice.roles
    if "item" in roles and roles["item"] == roles.get("user"):
        raise DataError(f"The column '{roles['item']}' cannot be both the user and the item.")
    for role in needed_roles(reading) - roles.keys():
        choice.doubt(role, f"no column has a usual name for the {role}", choice.free)
    _ask(choice)
    return roles


def stored_columns(
    table: InputTable, schema: Schema, reading: Reading, renamed: dict[str, str]
) -> dict[str, str]:
    """The table's columns for the schema's roles. `renamed` are names given for this reading."""
    choice, stored = _Choice(table, reading), schema.columns | renamed
    standard = set(table.names) <= set(STANDARD.values())
    unnamed = table.layout == schema.layout == "headerless"
    if unnamed and len(table.names) != schema.width and not renamed:
        raise DataError(
            f"{table.name} has {len(table.names)} unnamed columns, and earlier files had "
            f"{schema.width}. Say where the ids are with --user-column and --item-column."
        )
    if standard and "time" in table.names and schema.time_form != "none":
        stored = {role: name for role, name in stored.items() if role not in TIME_ROLES}
        stored["time"] = "time"
    needed = {"user", "item", *TIME_ROLES} | (set() if standard else {"label"})
    for role, name in stored.items():
        if is_none(name, table.names):
            choice.refused.add(role)
            continue
        known = [name, *schema.former_columns.get(role, ()), schema.columns.get(role)]
        known.append(STANDARD.get(role) if standard else None)
        found = next(filter(None, (n and find_given(table.names, n) for n in known)), None)
        choice.offer(role, found)
        if not found and role in needed | needed_roles(reading):
            option = "time" if role in TIME_ROLES else role
            raise DataError(
                f"{table.name} has no column '{name}', which held the {role} in earlier files. "
                f"{_listing(table)} If it was renamed, give the new name with --{option}-column."
            )
    timeless = not choice.roles.keys() & set(TIME_ROLES) and not is_none(reading.time_column)
    if timeless and (time := find_time(table, choice.free)[0].get("time")):
        raise DataError(
            f"{table.name} has times, in '{time}', and earlier files had none. "
            "Pass --time-column none to keep the order of its rows."
        )
    choice.refused |= {role for role, n in given_columns(reading).items() if is_none(n)}
    _offer_optional(choice)
    if lacking := needed_roles(reading) - choice.roles.keys():
        raise DataError(f"{table.name} has no column for the {min(lacking)}. {_listing(table)}")
    return choice.roles


def needed_roles(reading: Reading) -> set[str]:
    wanted = {
        "event": reading.event_types or reading.dislike_events,
        "rating": reading.dislike_rating is not None,
        "quantity": reading.dislike_returns,
    }
    return {role for role, needed in wanted.items() if needed}


def _by_name(choice: _Choice, item_keys: Collection[str]) -> None:
    table, roles = choice.table, choice.roles
    items = find_all(choice.free, USUAL["item"]) or find_ending(choice.free, USUAL["item"])
    items = [name for name in items if not mostly(usual.is_date, table.values(name))]
    shared = [name for name in items if find(item_keys, usual.name_forms(name))]
    choice.offer("item", _fullest(choice, shared + items, 0.5))
    people = find_all(choice.free, USUAL["user"]) or find_ending(choice.free, USUAL["user"])
    sessions = find_all(choice.free, USUAL["session"]) or find_ending(choice.free, USUAL["session"])
    person, session = _fullest(choice, people, 0.9), next(iter(sessions), None)
    if person and session and choice.filled(person) <= 0.55 * choice.filled(session):
        person = None
    baskets = find_all(choice.free, USUAL["basket"])
    basket = next((name for name in baskets if choice.filled(name) > 0.9), None)
    choice.offer("user", person or session or basket)
    choice.offer("basket", basket)
    if choice.open("time"):
        found, doubtful = find_time(table, choice.free)
        roles |= found
        numbered = basket and basket != roles.get("user") and _is_numbered(table, basket)
        days = found.keys() == {"time"} and numbered and has_only_days(table, found["time"])
        if doubtful:
            problem = f"cannot tell whether the time is in column {' or '.join(doubtful)}"
            choice.doubt("time", problem + " ('none' keeps the order of the rows)", doubtful)
        elif basket and numbered and (days or not found):
            roles["order"] = basket
    _offer_optional(choice)

    others = [name for name in choice.id_like() if name not in (*people, *items, session)]
    others = [
        name
        for name in others
        if _PERSON.search(words(name)) or not _NO_ID_NAME.search(words(name))
    ]
    named = [name for name in others if _ID_NAME.search(words(name)) and words(name) != "id"]
    if choice.open("item"):
        if "user" in roles and len(named) == 1:
            roles["item"] = named[0]
        elif "title" in roles and not set(named) - {roles.get("user")}:
            roles["item"] = roles.pop("title")
    others = [name for name in others if name != roles.get("item")]
    others = [name for name in others if choice.distinct(name) > 1 or len(table) < 10]
    guesses = [name for name in named + others if name in others]
    if choice.open("user") and (others or "time" not in roles):
        problem = "no column has a usual name for the user ('none' is for one person's log)"
        choice.doubt("user", problem, guesses[: -1 if choice.open("item") else None])
    if choice.open("item"):
        choice.doubt("item", "no column has a usual name for the item", guesses + choice.free)


def _by_place(choice: _Choice, _: Collection[str]) -> None:
    """The first two columns that can be ids are the user and the item."""
    table, roles = choice.table, choice.roles
    dates = [name for name in choice.free if mostly(usual.is_date, table.values(name))]
    epochs = [name for name in choice.free if mostly(usual.is_epoch, table.values(name))]
    late = [name for name in epochs if int(name) > 2]
    times = dates or late or (epochs if len(table.names) > 2 else [])
    varied = [name for name in choice.id_like() if choice.distinct(name) > 10]
    if len(times) == 1 and (dates or late or len(varied) > 2) and choice.open("time"):
        roles |= (find_time(table, choice.free)[0] if dates else {}) or {"time": times[0]}
    if len(choice.id_like()) > 2 and "1" in choice.free and _counts_rows(table, "1"):
        roles["row"] = "1"
    ids = choice.id_like()
    kinds = [n for n in ids if choice.distinct(n) <= 20 and mostly(_EVENT_WORD, table.values(n))]
    if len(ids) > choice.open("user") + choice.open("item"):
        choice.offer("event", next((name for name in kinds if name != "2"), None))
    ids = choice.id_like()
    varied = [name for name in ids if choice.distinct(name) > 6]
    for role in filter(choice.open, ("user", "item")):
        name = next((name for name in ids if name not in roles.values()), None)
        wanted = choice.open("user") + choice.open("item")
        free = [name for name in varied if name not in roles.values()]
        few = name not in varied and len(free) >= wanted and len(table) >= 30
        if name is None or few or choice.doubts or (name in times and "time" not in roles):
            guesses = [name for name in free + ids if name not in times]
            choice.doubt(role, f"its values do not show which column is the {role}", guesses)
        else:
            roles[role] = name
    rest = [name for name in choice.free if table.values(name)]
    if "rating" in needed_roles(choice.reading):
        choice.offer("rating", next(iter(rest), None))
        rest = rest[1:]
    if choice.open("time") and (times or rest):
        problem = f"cannot tell whether the time is in column {' or '.join(times or rest)}"
        choice.doubt("time", problem + " ('none' keeps the order of the rows)", times)


def _offer_optional(choice: _Choice) -> None:
    table = choice.table
    for role in filter(choice.open, OPTIONAL):
        for name in find_all(choice.free, USUAL[role]):
            values = table.values(name)
            if role == "event" and choice.distinct(name) > 100:
                continue
            if role == "label" and not (mostly(_BINARY, values) or usual.plain(name) == "clicks"):
                continue
            review = any(_REVIEW_NAME.search(words(other)) for other in table.names)
            if role == "title" and review and usual.plain(name) in ("title", "description"):
                continue
            choice.offer(role, name)
    if "." in (item := choice.roles.get("item", "")):  # properties.name, beside properties.sku
        sibling = item.rpartition(".")[0] + ".name"
        choice.offer("title", sibling if sibling in choice.free else None)


def _fullest(choice: _Choice, names: list[str], share: float) -> str | None:
    """The first column that has at least this share of the values that the fullest has."""
    most = max(map(choice.filled, names), default=0) if len(names) > 1 else 0
    return next((name for name in names if not most or choice.filled(name) >= share * most), None)


def _counts_rows(table: InputTable, name: str) -> bool:
    numbers = cells.as_numbers(table.columns[name]).to_numpy(zero_copy_only=False)
    return len(numbers) > 10 and bool((np.diff(numbers) == 1).all())


def _is_numbered(table: InputTable, name: str) -> bool:
    return all(re.fullmatch(r"\D{0,8}\d{1,18}(\.0)?", value) for value in table.values(name))


def _listing(table: InputTable) -> str:
    return f"Its columns are: {', '.join(table.names[:30])}."


def _ask(choice: _Choice) -> None:
    if not choice.doubts:
        return
    table, guesses = choice.table, {option: guess for _, option, guess in choice.doubts}
    problems = [problem for problem, _, _ in choice.doubts]
    options = [word for pair in guesses.items() for word in pair]
    error = AmbiguousData(f"{table.name}: {'; '.join(problems)}. {_listing(table)}", options)
    time = choice.roles.get("time") or guesses.get("--time-column")
    if time in table.columns and not choice.reading.time_format:
        try:
            parse_times(table.columns[time], time, order=choice.reading.date_order)
        except AmbiguousData as other:
            error = error.joined(other)
    raise error
