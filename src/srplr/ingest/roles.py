"""The roles that a table's columns play, while they are being chosen."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

from srplr.ingest import names as usual
from srplr.ingest.names import (
    USUAL,
    find_all,
    mostly,
    words,
)
from srplr.ingest.tables import InputTable
from srplr.ingest.time_roles import CALENDAR_PARTS
from srplr.settings import Reading

OPTIONAL = ("event", "label", "rating", "quantity", "title", "category")
TIME_ROLES = ("time", "offset", *CALENDAR_PARTS, "order")
_REVIEW_NAME = re.compile(r"review|helpful|verified|^text$")
_FRACTION = re.compile(r"-?\d{1,4}\.\d*[1-9]\d*")
_BINARY = re.compile(r"(?i)-?[01](\.0+)?|true|false|yes|no")


@dataclass
class Choice:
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


def given_columns(reading: Reading, names: Collection[str] = ()) -> dict[str, str]:
    """The columns that options name, by role."""
    given = {role: getattr(reading, f"{role}_column") for role in ("user", "item", *OPTIONAL)}
    if time := reading.time_column:
        parts = [time] if time in names else [part.strip() for part in time.split(",")]
        roles = CALENDAR_PARTS if len(parts) > 2 else ("time", "offset")
        given |= dict(zip(roles, parts, strict=False))
    return {role: name for role, name in given.items() if name}


def needed_roles(reading: Reading) -> set[str]:
    wanted = {
        "event": reading.event_types or reading.dislike_events,
        "rating": reading.dislike_rating is not None,
        "quantity": reading.dislike_returns,
    }
    return {role for role, needed in wanted.items() if needed}


def offer_optional(choice: Choice) -> None:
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


def listing(table: InputTable) -> str:
    return f"Its columns are: {', '.join(table.names[:30])}."
