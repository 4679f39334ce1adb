"""One table's rows as typed columns, each row kept or left out for a reason."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import NoReturn, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from srplr.data.events import DAY, SECOND, Array
from srplr.data.moments import EARLIEST, LATEST
from srplr.data.schema import Schema
from srplr.data.vocabulary import Vocabulary, type_name, without_decimals
from srplr.errors import DataError
from srplr.ingest import cells
from srplr.ingest.attributes import FLAGS
from srplr.ingest.coded import BLANK, Coded, read_ids
from srplr.ingest.lists import one_event_a_row
from srplr.ingest.names import TOTALS
from srplr.ingest.tables import InputTable
from srplr.ingest.time_columns import ParsedTimes, parse_offsets, parse_times
from srplr.ingest.time_roles import CALENDAR_PARTS
from srplr.ingest.truncation import CUT_OFF, judge_last_row
from srplr.settings import Reading

ONE_PERSON = "me"
PURCHASE, RETURN = "purchase", "return"  # the types of rows that have only a quantity


@dataclass(eq=False)
class Rows:
    """Columns of one or more tables. Rows are never removed, only marked."""

    coded: dict[str, Coded]  # user, item, event and, if there are any, title and category
    times: Array
    liked: Array
    keep: Array
    files: Array  # the number of each row's table
    left_out: Counter[str] = field(default_factory=Counter)
    from_floats: set[str] = field(default_factory=set)  # roles

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        coded = {
            role: Coded.joined(
                [part.coded.get(role) or Coded.constant(None, len(part.keep)) for part in parts]
            )
            for role in {role for part in parts for role in part.coded}
        }
        return cls(
            coded,
            np.concatenate([part.times for part in parts]),
            np.concatenate([part.liked for part in parts]),
            np.concatenate([part.keep for part in parts]),
            np.repeat(np.arange(len(parts), dtype=np.int32), [len(part.keep) for part in parts]),
            sum((part.left_out for part in parts), Counter()),
            set().union(*(part.from_floats for part in parts)),
        )

    def leave_out(self, reason: str, rows: Array) -> None:
        if count := int(np.count_nonzero(rows & self.keep)):
            self.left_out[reason] += count
            self.keep = self.keep & ~rows


class RowReader:
    """Reads one table by its roles."""

    def __init__(
        self,
        table: InputTable,
        roles: dict[str, str],
        reading: Reading,
        schema: Schema,
        known: dict[str, Vocabulary],
    ) -> None:
        self.table, self.roles, self.reading, self.schema = table, roles, reading, schema
        self.known = known  # an earlier log's ids, by role
        self.columns, self.lines = one_event_a_row(table, roles)
        self.count = len(self.columns["item"])
        self.parsed: ParsedTimes | None = None
        self.doubtful: tuple[str, int, str] | None = None  # see `Schema.doubtful_rows`

    @property
    def _last_row(self) -> Array:
        last = np.zeros(self.count, bool)
        last[-1:] = True
        return last

    def read(self) -> Rows:
        everything = np.ones(self.count, bool)
        times, files = np.zeros(0, np.int64), np.zeros(self.count, np.int32)
        rows = Rows(
            {"user": Coded.constant(ONE_PERSON, self.count)}, times, everything, everything, files
        )
        for role in ("user", "item"):
            if role in self.roles:
                origin = self.roles[role], self.table.name, self.table.workbook
                rows.coded[role], floats = read_ids(self.columns[role], *origin)
                rows.from_floats |= {role} if floats else set()
        for role in self.roles.keys() & {"title", "category", "event"}:
            rows.coded[role] = Coded.of(self.columns[role])
        self._leave_out_non_events(rows)
        self._leave_out_cut_row(rows)
        self._read_labels(rows)
        self._read_types_and_dislikes(rows)
        self._read_times(rows)
        if self.doubtful:
            self.doubtful = self.doubtful[0], int(rows.times[-1]), self.doubtful[2]
        return rows

    def _leave_out_non_events(self, rows: Rows) -> None:
        user, item = rows.coded["user"], rows.coded["item"]
        no_user, no_item = user.codes == BLANK, item.codes == BLANK
        rows.leave_out("no user and no item", no_user & no_item)
        if self.table.layout == "table" and self.table.text:
            header = item.is_in([self.roles["item"]])
            rows.leave_out(
                "repeated header", header & user.is_in([self.roles.get("user", ONE_PERSON)])
            )
            last = self._last_row
            rows.leave_out("totals", last & user.is_in(TOTALS))
        rows.leave_out("blank item", no_item)
        rows.leave_out("blank user", no_user)

    def _leave_out_cut_row(self, rows: Rows) -> None:
        if not self.table.open_end or self.count < 1 or not rows.keep[-1]:
            return
        ids = {role: [rows.coded[role].values] for role in ("user", "item")}
        for name, vocabulary in self.known.items():
            ids[name].append(vocabulary.as_array())
        cut, role = judge_last_row(self.table, self.roles, ids, bool(self.schema.line_ends))
        if cut:
            rows.leave_out(CUT_OFF, self._last_row)
        elif role in ids:
            items = rows.coded["item"]
            self.doubtful = role, 0, items.values[int(items.codes[-1])].as_py()

    def _read_labels(self, rows: Rows) -> None:
        if "label" in self.roles:
            labels = Coded.of(self.columns["label"])
            numbers = np.array(cells.as_numbers(labels.values).fill_null(1))
            flags = [FLAGS.get(text.lower(), True) for text in labels.values.to_pylist()]
            zero = labels.spread((numbers <= 0) | ~np.array(flags, bool), False)
            rows.leave_out(f"{self.roles['label']} is 0", zero)

    def _read_types_and_dislikes(self, rows: Rows) -> None:
        reading, disliked = self.reading, np.zeros(self.count, bool)
        types = rows.coded.get("event") or Coded.constant(None, self.count)
        types = types.renamed(
            cells.mapped(
                cells.without_missing(types.values), lambda t: type_name(t) or None, cells.TEXT
            )
        )
        if "quantity" in self.roles:
            returned = self._numbers("quantity", rows, reading.dislike_returns) < 0
            disliked |= returned & reading.dislike_returns
            if "event" not in self.roles:
                types = Coded(returned.astype(np.int32), pa.array([PURCHASE, RETURN], cells.TEXT))
        if reading.dislike_rating is not None and "rating" in self.roles:
            disliked |= self._numbers("rating", rows, True) <= reading.dislike_rating
        disliked |= types.is_in([type_name(name) for name in reading.dislike_events])
        rows.coded["event"], rows.liked = types, ~disliked

    def _numbers(self, role: str, rows: Rows, strict: bool) -> Array:
        coded = Coded.of(self.columns[role])
        numbers = cells.as_numbers(coded.values)
        if strict:
            bad = np.isin(coded.codes, cells.unread(coded.values, numbers)) & rows.keep
            if bad.any():
                self._refuse(role, int(bad.argmax()), "a number")
        return coded.spread(numbers.to_numpy(zero_copy_only=False), np.nan)

    def _read_times(self, rows: Rows) -> None:
        roles, schema, columns = self.roles, self.schema, self.columns
        if "year" in roles:
            columns["time"], roles = _joined_parts(columns), roles | {"time": roles["year"]}
            self.roles = roles
        if "time" not in roles and "order" not in roles:
            rows.times = np.arange(self.count)
            if self.table.layout == "baskets":
                rows.times = self.lines.astype(np.int64)
            elif "basket" in roles and roles["basket"] != roles.get("user"):
                rows.times = _first_rows(Coded.of(columns["basket"]))
            return
        role = "time" if "time" in roles else "order"
        column = columns["time"] if role == "time" else _order_numbers(columns["order"])
        parsed = parse_times(
            column,
            roles[role],
            form=schema.time_form if role == "time" else "number",
            unit=schema.time_unit,
            order=self.reading.date_order or schema.date_order,
            time_format=self.reading.time_format if role == "time" else None,
        )
        self._require(role, parsed, rows, f"an epoch, ISO or {parsed.order or 'other'} time")
        if rows.keep.any() and not parsed.known.any() and not schema.columns:
            raise DataError(f"The column '{roles[role]}' is blank. Pass --time-column none.")
        rows.leave_out("blank time", ~parsed.known)
        rows.times, self.parsed = parsed.times, parsed if rows.keep.any() else None
        within = (rows.times > EARLIEST + DAY) & (rows.times < LATEST - DAY)
        if "offset" in roles:
            offsets = parse_offsets(columns["offset"], roles["offset"])
            self._require("offset", offsets, rows, "a clock time or a number")
            rows.times = rows.times + offsets.times * (within & offsets.known)
        elif role == "time" and "order" in roles:  # orders of one day, a nanosecond apart
            numbers = np.array(_order_numbers(columns["order"]).fill_null(0))
            rows.times = rows.times + numbers % SECOND * within

    def _require(self, role: str, parsed: ParsedTimes, rows: Rows, kind: str) -> None:
        if len(unknown := np.flatnonzero(~parsed.known & rows.keep)):
            said = cells.without_missing(cells.as_text(self.columns[role].take(unknown))).is_valid()
            bad = unknown[cells.mask(said)]
            if self.table.open_end and bad.tolist() == [self.count - 1] and self.count > 1:
                rows.leave_out(CUT_OFF, self._last_row)
            elif len(bad):
                self._refuse(role, int(bad[0]), kind)

    def _refuse(self, role: str, row: int, kind: str) -> NoReturn:
        value = cells.as_text(self.columns[role][row : row + 1])[0].as_py()
        timed = role in ("time", "offset", "order")
        advice = (
            "--time-column, or give its form with --time-format" if timed else f"--{role}-column"
        )
        raise DataError(
            f"'{value[:80]}' in column '{self.roles[role]}', data row {self.lines[row] + 1:,} of "
            f"{self.table.name}, is not {kind}. Correct it, or name another column with {advice}."
        )


def _joined_parts(columns: dict[str, pa.Array]) -> pa.Array:
    def part(role: str) -> pa.Array | pa.Scalar:
        if role not in columns:
            return pa.scalar("00", cells.TEXT)
        text = cells.as_text(columns[role])
        return cells.mapped(text, lambda value: without_decimals(value).zfill(2), cells.TEXT)

    year, month, day, *clock = map(part, CALENDAR_PARTS)
    dash, space, colon = (pa.scalar(mark, cells.TEXT) for mark in "- :")
    join = pc.binary_join_element_wise
    return join(join(year, month, day, dash), join(*clock, colon), space)


def _order_numbers(column: pa.Array) -> pa.Array:
    """1001 for #1001 or C1001."""

    def number(text: str) -> int | None:
        found = re.fullmatch(r"\D*(\d{1,18})(\.0)?", text)
        return int(found[1]) if found else None

    return cells.mapped(cells.as_text(column), number, pa.int64())


def _first_rows(baskets: Coded) -> Array:
    """For each row, the first row of its basket."""
    rows = np.arange(len(baskets.codes))
    first = np.full(len(baskets.values) + 1, len(rows))
    np.minimum.at(first, baskets.codes, rows)
    return np.where(baskets.codes == BLANK, rows, first[baskets.codes])
