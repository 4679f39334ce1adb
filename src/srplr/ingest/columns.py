"""Which column plays which role: inferred from a first table, and held to in later ones."""

import re
from collections.abc import Collection

from srplr.data.schema import Schema
from srplr.errors import AmbiguousData, DataError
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
from srplr.ingest.roles import (
    TIME_ROLES,
    Choice,
    given_columns,
    listing,
    needed_roles,
    offer_optional,
)
from srplr.ingest.tables import InputTable
from srplr.ingest.time_columns import parse_times
from srplr.ingest.time_roles import find_time, has_only_days
from srplr.ingest.unnamed_columns import choose_by_place
from srplr.settings import Reading

_ID_NAME = re.compile(r"(^| )(id|uuid|code|key|no|number)$")
_NO_ID_NAME = re.compile(
    r"\b(event|row|log|record|review|category|channel|store|shop|brand|country|type|zip|postal"
    r"|artist|album|ms|duration|played|price|skipped|shuffle|reason|platform|offline|mbid)\b"
)
_PERSON = re.compile(r"user|cust|member|visitor|client")


def infer_columns(
    table: InputTable, reading: Reading, item_keys: Collection[str] = ()
) -> dict[str, str]:
    """Map roles to columns, or ask for all that is in doubt at once.

    `item_keys` are the columns of the items table, which can tell which id the two share.
    """
    choice = Choice(table, reading)
    for role, name in given_columns(reading, table.names).items():
        if is_none(name, table.names) and role != "item":
            choice.refused.add(role)
        elif found := find_given(table.names, name):
            choice.roles[role] = found
        elif role not in ("title", "category") or not find(item_keys, [name]):
            raise DataError(f"{table.name} has no column '{name}'. {listing(table)}")
    if "year" in choice.roles:
        choice.refused.add("time")
    if table.layout == "headerless":
        choose_by_place(choice)
    else:
        _choose_by_name(choice, item_keys)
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
    choice, stored = Choice(table, reading), schema.columns | renamed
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
                f"{listing(table)} If it was renamed, give the new name with --{option}-column."
            )
    timeless = not choice.roles.keys() & set(TIME_ROLES) and not is_none(reading.time_column)
    if timeless and (time := find_time(table, choice.free)[0].get("time")):
        raise DataError(
            f"{table.name} has times, in '{time}', and earlier files had none. "
            "Pass --time-column none to keep the order of its rows."
        )
    choice.refused |= {role for role, n in given_columns(reading).items() if is_none(n)}
    offer_optional(choice)
    if lacking := needed_roles(reading) - choice.roles.keys():
        raise DataError(f"{table.name} has no column for the {min(lacking)}. {listing(table)}")
    return choice.roles


def _choose_by_name(choice: Choice, item_keys: Collection[str]) -> None:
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
    offer_optional(choice)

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


def _fullest(choice: Choice, names: list[str], share: float) -> str | None:
    """The first column that has at least this share of the values that the fullest has."""
    most = max(map(choice.filled, names), default=0) if len(names) > 1 else 0
    return next((name for name in names if not most or choice.filled(name) >= share * most), None)


def _is_numbered(table: InputTable, name: str) -> bool:
    return all(re.fullmatch(r"\D{0,8}\d{1,18}(\.0)?", value) for value in table.values(name))


def _ask(choice: Choice) -> None:
    if not choice.doubts:
        return
    table, guesses = choice.table, {option: guess for _, option, guess in choice.doubts}
    problems = [problem for problem, _, _ in choice.doubts]
    options = [word for pair in guesses.items() for word in pair]
    error = AmbiguousData(f"{table.name}: {'; '.join(problems)}. {listing(table)}", options)
    time = choice.roles.get("time") or guesses.get("--time-column")
    if time in table.columns and not choice.reading.time_format:
        try:
            parse_times(table.columns[time], time, order=choice.reading.date_order)
        except AmbiguousData as other:
            error = error.joined(other)
    raise error
