"""The shape of a text table: its separator, where it begins, and whether it has a header.

DuckDB's sniffer is not used for this, because it skips leading rows of another width in silence.
"""

import csv
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from srplr.errors import DataError
from srplr.ingest.columns import looks_like_times, plain

SPACE = " "
SEPARATORS = ("::", "\t", ",", ";", "|", SPACE)
HEAD_LINES = 200
_NUMBER = re.compile(r"[-+]?\d[\d\s.,:/TZ+-]*")


@dataclass(frozen=True)
class Shape:
    separator: str
    skip: int  # lines before the first row of values
    names: list[str]
    named: bool
    sequences: bool = False  # one line per user


def split(line: str, separator: str) -> list[str]:
    if separator in ("::", SPACE):
        return [cell.strip() for cell in line.split(separator.strip() or None)]
    cells = next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def find_shape(text: str, keys: Collection[str], layout: str | None, source: str) -> Shape:
    """`keys` are column names that mark a line as the header."""
    lines = text[:5_000_000].split("\n", HEAD_LINES)[:HEAD_LINES]
    if not any(line.strip() for line in lines):
        raise DataError(f"{source} is empty.")
    grids = {separator: [split(line, separator) for line in lines] for separator in SEPARATORS}
    separator = max(SEPARATORS, key=lambda candidate: _fit(grids[candidate], candidate))
    rows = [(number, row) for number, row in enumerate(grids[separator]) if any(row)]
    width = _usual_width([row for _, row in rows])
    if width < 2:
        raise DataError(f"{source} has one column; found no comma, semicolon, tab, | or space.")

    if layout in (None, "table"):
        wanted = set(map(plain, keys))
        headers = [
            (number, row)
            for number, row in rows[:30]
            if wanted & set(map(plain, row)) and sum(map(bool, row)) > 1 and _is_text(row)
        ]
        if headers and (separator != SPACE or any(len(row) == width for _, row in headers)):
            number, row = max(headers, key=lambda entry: sum(map(bool, entry[1])))
            return Shape(separator, number + 1, _distinct(row), named=True)

    start = next((i for i, (_, row) in enumerate(rows) if sum(map(bool, row)) > 1), 0)
    (number, first), below = rows[start], [row for _, row in rows[start + 1 :]]
    if layout == "sequences" or (layout is None and separator == SPACE and _is_sequences(rows)):
        return Shape(separator, 0, ["user", "item"], named=True, sequences=True)
    if layout == "table" or (layout is None and _is_header(first, below)):
        return Shape(separator, number + 1, _distinct(first), named=True)
    return Shape(separator, number, [str(place + 1) for place in range(width)], named=False)


def _usual_width(rows: list[list[str]]) -> int:
    return max(Counter(map(len, rows)).items(), key=lambda entry: entry[::-1], default=(0, 0))[0]


def _fit(grid: list[list[str]], separator: str) -> tuple[bool, float, int]:
    """A separator should split most lines, and into the same number of cells. Spaces come last."""
    rows = [row for row in grid if any(row)]
    width = _usual_width(rows)
    if width < 2:
        return False, -1, 0
    return separator != SPACE, sum(len(row) == width for row in rows) / len(rows), width


def _is_text(row: list[str]) -> bool:
    return not any(_NUMBER.fullmatch(cell) for cell in row)


def _is_header(first: list[str], below: list[list[str]]) -> bool:
    has_digits = any(character.isdigit() for character in "".join(first))
    return _is_text(first) and not (has_digits and all(map(_is_text, below)))


def _is_sequences(numbered: list[tuple[int, list[str]]]) -> bool:
    """Lines of words are users' sequences if none holds times, and they vary or name new users."""
    rows = [row for _, row in numbered]
    width = _usual_width(rows)
    columns = list(zip(*(row for row in rows if len(row) == width), strict=True))
    if len(columns[0]) >= 0.9 * len(rows):
        timed = any(map(looks_like_times, columns[2:])) and not looks_like_times(columns[1])
        return not timed and len(set(columns[0])) == len(columns[0])
    return len({row[0] for row in rows}) > len(rows) / 2


def _distinct(header: list[str]) -> list[str]:
    names: list[str] = []
    for place, name in enumerate(header, 1):
        taken = not name or name.casefold() in map(str.casefold, names)
        names.append(f"{name} (column {place})".strip() if taken else name)
    return names
