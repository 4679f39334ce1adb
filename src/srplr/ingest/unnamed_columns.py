"""The roles of columns that have no names."""

import re

import numpy as np

from srplr.ingest import cells
from srplr.ingest import names as usual
from srplr.ingest.names import (
    mostly,
)
from srplr.ingest.roles import (
    Choice,
    needed_roles,
)
from srplr.ingest.tables import InputTable
from srplr.ingest.time_roles import find_time

_EVENT_WORD = re.compile(
    r"(?i).*(view|click|buy|purchase|order|cart|fav|like|read|star|play|skip|share|watch|pv).*"
)


def choose_by_place(choice: Choice) -> None:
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


def _counts_rows(table: InputTable, name: str) -> bool:
    numbers = cells.as_numbers(table.columns[name]).to_numpy(zero_copy_only=False)
    return len(numbers) > 10 and bool((np.diff(numbers) == 1).all())
