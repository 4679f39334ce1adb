"""Tables of text, for a terminal or a report."""

import re
from dataclasses import dataclass

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Without characters that a terminal would obey."""
    return _CONTROL.sub(" ", text)


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""

    def __str__(self) -> str:
        grid = [[printable(cell) for cell in row] for row in (self.header, *self.rows)]
        widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
        lines = ("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in grid)
        return "\n".join(filter(None, [self.title, *lines, self.note]))


def interval(mean: float, low: float, high: float, *, signed: bool = False) -> str:
    form = "+.4f" if signed else ".4f"
    return f"{mean:{form}} [{low:{form}}, {high:{form}}]"
