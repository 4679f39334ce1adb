"""The shape of a text table: its separator, where it begins, and whether it has a header."""

import csv
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from srplr.errors import AmbiguousData, DataError
from srplr.ingest.names import looks_like_times, name_forms, plain

SPACE = " "
SEPARATORS = ("::", "\t", ",", ";", "|", SPACE)
HEAD_LINES = 200
_NUMBER = re.compile(r"[-+]?\d[\d\s.,:/TZ+-]*")


@dataclass(frozen=True)
class Shape:
    separator: str
    skip: int  # lines before the first row of values
    names: list[str]
    layout: str  # table, headerless, sequences or baskets
    width: int = 0  # the usual number of cells in a row


def split(line: str, separator: str) -> list[str]:
    stray_quote = separator == "\t" and line.count('"') % 2
    if separator in ("::", SPACE) or stray_quote or '"' not in line:
        return [cell.strip() for cell in line.split(None if separator == SPACE else separator)]
    cells = next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def find_shape(
    data: bytes, keys: Collection[str], layout: str | None, usual_layout: str | None, source: str
) -> Shape:
    """`keys` are column names that mark a line as the header. Without one, `usual_layout` holds."""
    lines = data[:5_000_000].decode(errors="ignore").split("\n", HEAD_LINES)[:HEAD_LINES]
    if not any(line.strip() for line in lines):
        raise DataError(f"{source} is empty.")
    if "\0" in lines[0]:
        raise DataError(f"{source} is not text, nor Parquet, a workbook or a known archive.")
    grids = {
        separator: [split(line, separator) for line in lines]
        for separator in SEPARATORS
        if separator == "," or any(separator in line for line in lines)
    }
    separator = max(grids, key=lambda candidate: _fit(grids[candidate], candidate))
    if layout in ("baskets", "sequences") or _usual_width(grids[separator]) < 2:
        separator = max(grids, key=lambda candidate: _reach(grids[candidate], candidate))
    rows = [(number, row) for number, row in enumerate(grids[separator]) if any(row)]
    width = _usual_width([row for _, row in rows])

    if layout in (None, "table"):
        wanted = set(map(plain, keys))
        headers = [
            (number, row)
            for number, row in rows[:30]
            if sum(map(bool, row)) > 1
            and _is_text(row)
            and any(wanted.intersection(name_forms(cell)) for cell in row)
        ]
        if headers and (separator != SPACE or any(len(row) == width for _, row in headers)):
            number, row = max(headers, key=lambda entry: sum(map(bool, entry[1])))
            return Shape(separator, number + 1, _distinct(row), "table", width)

    layout = layout or (None if usual_layout == "table" else usual_layout)
    if layout in ("baskets", "sequences"):
        return Shape(separator, 0, ["user", "item"], layout)
    if all(len(row) < 2 for _, row in rows):
        raise DataError(f"{source} has one column; found no comma, semicolon, tab, | or space.")
    start = next((i for i, (_, row) in enumerate(rows) if sum(map(bool, row)) > 1), 0)
    (number, first), below = rows[start], [row for _, row in rows[start + 1 :]]
    if layout is None and separator == SPACE and _is_sequences(rows):
        return Shape(separator, 0, ["user", "item"], "sequences")
    if layout is None and _are_lists([first, *below]):
        raise AmbiguousData(
            f"The lines of {source} are lists of different lengths. If each is a basket, pass "
            "--layout baskets; if each is a user and then their items, --layout sequences.",
            ["--layout", "baskets"],
        )
    if layout == "table" or (layout is None and _is_header(first, below)):
        return Shape(separator, number + 1, _distinct(first), "table", width)
    return Shape(separator, number, [str(place + 1) for place in range(width)], "headerless", width)


def _reach(grid: list[list[str]], separator: str) -> tuple[bool, int]:
    """Among lists of any length, the separator is the one in most lines. Spaces come last."""
    lines = sum(len(row) > 1 for row in grid)
    return separator != SPACE and lines > sum(map(any, grid)) / 10, lines


def _are_lists(rows: list[list[str]]) -> bool:
    """Rows end at many different places, and what their first cells hold also comes later."""
    filled = [[cell for cell in row if cell] for row in rows]
    lengths = Counter(map(len, filled))
    if len(lengths) < 3 or max(lengths.values()) > 0.8 * len(rows):
        return False
    later = {cell for row in filled for cell in row[2:]}
    return sum(row[1] in later for row in filled if len(row) > 1) > len(rows) / 10


def _usual_width(rows: list[list[str]]) -> int:
    widths = Counter(len(row) for row in rows if any(row))
    return max(widths.items(), key=lambda entry: entry[::-1], default=(0, 0))[0]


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
