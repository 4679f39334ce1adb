"""The cells of a text table. No line is lost: each becomes a row or a part of one."""

import csv
import io
import itertools
import re
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from srplr.errors import DataError
from srplr.ingest import cells
from srplr.ingest.layouts import SPACE, Shape, split

BLOCK_BYTES = 2**24  # also the limit of one row
_SLOT = re.compile(r"(?i)(item|product)[\W_]*\d+")
UNIT = "\x1f"  # stands in for separators that Arrow cannot split at


def read_delimited(data: bytes, shape: Shape, name: str) -> dict[str, pa.Array | pa.ChunkedArray]:
    if shape.layout in ("sequences", "baskets"):
        return _lists(data, shape)
    start = 0
    for _ in range(shape.skip):
        start = data.find(b"\n", start) + 1 or len(data)
    body: bytes | memoryview = memoryview(data)[start:]
    separator = shape.separator
    quoted = separator not in ("::", SPACE) and data.find(b'"', start) >= 0
    if separator == "::":
        body, separator = data[start:].replace(b"::", UNIT.encode()), UNIT
    elif separator == SPACE:
        bare = re.sub(rb"(?m)^[ \t]+|[ \t]+$", b"", body)
        body, separator = re.sub(rb"[ \t]+", UNIT.encode(), bare), UNIT
    elif quoted:
        body = _with_sound_quotes(data[start:], shape, name)
    table = _parse(body, separator, quoted, shape, name)
    return dict(zip(shape.names, table.columns, strict=True))


def _lists(data: bytes, shape: Shape) -> dict[str, pa.Array]:
    lines = [line for line in data.decode().split("\n") if line.strip()]
    rows = [split(line, shape.separator) for line in lines]
    slots = list(map(_SLOT.fullmatch, rows[0]))
    headed = shape.layout == "baskets" and sum(map(bool, slots)) > len(slots) / 2
    if headed and not any(map(_SLOT.fullmatch, itertools.chain(*rows[1:100]))):
        rows = [list(itertools.compress(row, slots)) for row in rows[1:]]  # Item 1, Item 2, ...
    rows = [[cell for cell in row if cell] or [""] for row in rows]
    if shape.layout == "sequences":
        users, rows = [row[0] for row in rows], [row[1:] for row in rows]
    else:  # named by place and content, so that the lines of two files stay apart
        users = [f"{n}-{zlib.crc32('|'.join(row).encode()):08x}" for n, row in enumerate(rows, 1)]
    return {"user": pa.array(users, cells.TEXT), "item": pa.array(rows, pa.large_list(cells.TEXT))}


def _parse(
    body: bytes | memoryview, separator: str, quoted: bool, shape: Shape, name: str
) -> pa.Table:
    """Rows with fewer cells than the header are padded, and those with more values refused."""
    uneven: dict[int, list[str]] = {}
    n_names, width = len(shape.names), max(len(shape.names), shape.width)

    def keep(row: pyarrow.csv.InvalidRow) -> str:
        values = row.text.split(separator)
        if quoted and (separator != "\t" or len(values) != width):
            values = _cells(row.text, 0, separator)[0]
        uneven[row.number - 1] = values
        return "skip"

    places = [str(place) for place in range(width)]
    kind = pa.string() if len(body) < 2**31 else cells.TEXT
    table = pyarrow.csv.read_csv(
        pa.BufferReader(body or b"\n"),
        # Only on one thread does Arrow number the uneven rows.
        pyarrow.csv.ReadOptions(use_threads=False, block_size=BLOCK_BYTES, column_names=places),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            quote_char=quoted and '"',
            newlines_in_values=quoted,
            invalid_row_handler=keep,
        ),
        pyarrow.csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(places, kind)),
    )
    too_long = [row for row, values in uneven.items() if "".join(values[width:]).strip()]
    if uneven:
        padded = [(values + [""] * width)[:width] for values in uneven.values()]
        added = pa.table([pa.array(c, kind) for c in zip(*padded, strict=True)], places)
        late = np.zeros(len(table) + len(added), bool)
        late[list(uneven)] = True
        order = np.where(late, len(table) + np.cumsum(late), np.cumsum(~late)) - 1
        table = pa.concat_tables([table, added]).take(order)
    for column in table.columns[n_names:]:
        too_long += np.flatnonzero(cells.mask(cells.as_text(column).is_valid()))[:1].tolist()
    if too_long:
        raise DataError(
            f"There are more cells than columns in data row {min(too_long) + 1:,} of {name}. "
            "A value that contains the separator needs quotes."
        )
    return table.select(places[:n_names])


def _with_sound_quotes(body: bytes, shape: Shape, name: str) -> bytes:
    """The text with every quote as RFC 4180 has it.

    Many exports quote nothing, so a quote may be part of a title: 12" Single, "Heroes" Live.
    """
    mark = re.escape(shape.separator).replace("\\\t", r"\t")
    cell = rf'("([^"\n]|"")*"| *([^" {mark}\n][^{mark}\n]*)?)'
    sound = rf"{cell}({mark}{cell})*"
    if pc.match_substring_regex(cells.one_text(body), rf"\A({sound}\n)*{sound}\z")[0].as_py():
        return body
    unsound = ~cells.mask(pc.match_substring_regex(lines := cells.lines_of(body), rf"^{sound}$"))
    starts = np.append(0, np.cumsum(np.array(pc.utf8_length(lines)) + 1))
    text, done, mended = body.decode(), 0, io.StringIO()
    writer = csv.writer(mended, delimiter=shape.separator, lineterminator="\n")
    for line in np.flatnonzero(unsound).tolist():
        start, line_end = int(starts[line]), int(starts[line + 1]) - 1
        if start < done:
            continue
        values, end, unclosed = _cells(text, start, shape.separator)
        spanned = text[start:end].split("\n")
        like_rows = sum(part.count(shape.separator) + 1 == shape.width for part in spanned)
        swallows = len(spanned) > 1 and like_rows > 0.7 * len(spanned)
        if shape.separator == "\t" and swallows:
            values, end, _ = _cells(text[start:line_end], 0, shape.separator)
            end += start
        elif shape.separator != "\t" and (unclosed or (swallows and len(spanned) > 3)):
            raise DataError(
                f"{name}: the quote on line {shape.skip + line + 1:,} is never closed in its row."
            )
        mended.write(text[done:start])
        writer.writerow(values)
        done = end + 1
    return (mended.getvalue() + text[done:]).encode()


def _cells(text: str, start: int, separator: str) -> tuple[list[str], int, bool]:
    """The row that begins at `start`, its end, and whether a quote in it is left open."""
    mark = re.escape(separator)
    ending = rf" *(?={mark}|\n|\Z)"
    cell = re.compile(
        rf' *"((?:[^"]++|"")*+)"{ending}| *"((?:[^"\\\n]++|\\.)*+)"{ending}|([^{mark}\n]*)'
    )
    values, unclosed = [], False
    while found := cell.match(text, start):
        doubled, escaped, bare = found.groups()
        if bare is not None:
            unclosed |= bare.lstrip().startswith('"') and bare.count('"') == 1
        values.append(
            bare or (doubled or "").replace('""', '"') or re.sub(r"\\(.)", r"\1", escaped or "")
        )
        start = found.end() + 1
        if text[start - 1 : start] != separator:
            break
    return values, start - 1, unclosed
