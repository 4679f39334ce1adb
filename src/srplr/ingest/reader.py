"""From a path or a frame to a `Log`. Every row becomes an event or is counted under a reason."""

import hashlib
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from srplr.data.catalogue import Attribute, Catalogue, Kind
from srplr.data.events import Array, Events, offsets_of
from srplr.data.log import Log, Summary
from srplr.data.vocabulary import Vocabulary
from srplr.errors import DataError
from srplr.ingest.attributes import as_kind
from srplr.ingest.columns import USUAL, choose_columns
from srplr.ingest.datasets import DATASETS, fetch
from srplr.ingest.duplicates import repeated_events
from srplr.ingest.items import with_items
from srplr.ingest.tables import OVERFLOW, Source, Table, Workspace, workspace
from srplr.ingest.times import define_macros, one_row, time_sql
from srplr.settings import Reading

ROLES = (
    "user",
    "item",
    "session",
    "time",
    "offset",
    "event",
    "rating",
    "quantity",
    "title",
    "category",
)
PLACEHOLDERS = (
    "0", "0.0", "-1", "-1.0", "-", "?", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "nil",
    "\\n", "unknown", "undefined", "guest", "anonymous", "(not set)",
    "00000000-0000-0000-0000-000000000000",
)  # fmt: skip
MISSING = ("na", "n/a", "#n/a", "nat", "nan", "null", "\\n")  # in a column of times or numbers
# A placeholder is implausible with this many rows, and this many times the busiest real id's.
PLACEHOLDER_ROWS, PLACEHOLDER_RATIO = 20, 3


def read_log(
    source: Source,
    reading: Reading | None = None,
    items: Source | None = None,
    earlier: Log | None = None,
) -> Log:
    """Read a file, folder, glob, frame or named dataset. Call `prepared` on the result to train.

    `earlier` describes the log that this one continues: its placeholders hold here too, and files
    without times that it already has are left out.
    """
    if isinstance(source, str) and source in DATASETS and not Path(source).is_file():
        source, own_items = fetch(source)
        items = own_items if items is None else items
    with workspace(source) as space:
        log = _Reader(
            space,
            reading or (earlier.reading if earlier else Reading()),
            earlier.summary if earlier else None,
        ).read(source)
    if items is None:
        return log
    described = with_items(log, items)
    if not earlier and not described.catalogue.is_listed()[: len(log.items)].any():
        raise DataError(f"No item of the log, such as '{log.items.ids[0]}', is in the items table.")
    return described.in_hash_order()


class _Reader:
    """Stages all rows as text in the table `raw`, deletes the unusable ones, and codes the rest."""

    def __init__(self, space: Workspace, reading: Reading, earlier: Summary | None) -> None:
        self.space, self.db, self.reading, self.earlier = space, space.db, reading, earlier
        self.summary = Summary()
        self.file_ends: list[int] = []
        self.file_names: list[str] = []
        self.from_floats: set[str] = set()  # roles

    def read(self, source: Source) -> Log:
        define_macros(self.db)
        keys = [self.reading.item_column] if self.reading.item_column else USUAL["item"]
        for table in self.space.tables(source, keys, self.reading):
            self._stage(table)
        self.summary = replace(self.summary, rows=self.file_ends[-1])
        self._clean()
        if not self._count("true") and not self.earlier:
            name = source if isinstance(source, str | os.PathLike) else "The frame"
            reasons = "".join(
                f"; {n:,} left out: {why}" for why, n in self.summary.left_out.items()
            )
            raise DataError(f"{name} has no usable rows{reasons}.")
        return self._build()

    @property
    def _roles(self) -> dict[str, str]:
        return self.summary.columns

    def _stage(self, table: Table) -> None:
        roles = choose_columns(table.sample(), table.named, self.reading, table.name)
        if not self.file_ends:
            self.summary = replace(self.summary, columns=roles)
        elif ("time" in roles) != ("time" in self._roles):
            raise DataError(f"Some files have times and some have none; {table.name} differs.")
        # `offset` is always there, since the SQL for times names it.
        staged = [role for role in ROLES if role in self._roles or role == "offset"]
        columns = [f'{table.text(roles.get(role))} AS "{role}"' for role in staged]
        overflow = table.text(OVERFLOW if OVERFLOW in table.relation.columns else None)
        relation = table.relation.project(", ".join([*columns, f"{overflow} NOTNULL AS overflows"]))
        (relation.insert_into if self.file_ends else relation.create)("raw")
        for role in {"user", "item", "session"} & {*staged}:
            self._strip_decimals(role, roles.get(role, ""))
        self.file_ends.append(self._count("true"))
        self.file_names.append(table.name)
        if self._count("overflows"):
            row = one_row(self.db, "SELECT min(rowid) FROM raw WHERE overflows")[0]
            raise DataError(
                f"There are more cells than columns in {self._place(row)}. "
                "A value that contains the separator needs quotes."
            )

    def _strip_decimals(self, role: str, header: str) -> None:
        """If the newest file writes all its ids like 17850.0, they mean 17850."""
        newest, like_float = f"rowid >= {[0, *self.file_ends][-1]}", r"'-?\d+\.0'"
        other = f"""SELECT 1 FROM raw WHERE {newest} AND "{role}" NOT SIMILAR TO {like_float}
            AND lower("{role}") NOT IN ? LIMIT 1"""
        strip = (
            f"""UPDATE raw SET "{role}" = "{role}"[:-3] WHERE {newest} AND "{role}" LIKE '%.0'"""
        )
        no_ids = [*PLACEHOLDERS, header.lower()]
        if not self.db.execute(other, [no_ids]).fetchall() and one_row(self.db, strip)[0]:
            self.from_floats.add(role)

    def _clean(self) -> None:
        roles, reading = self._roles, self.reading
        self._drop("no user and no item", '"user" IS NULL AND item IS NULL')
        self._drop(
            "repeated header",
            '"user" = ? AND item = ? AND number(item) IS NULL',
            roles["user"],
            roles["item"],
        )
        self._drop("blank item", "item IS NULL")
        if "session" in roles:
            lacking = self._count('"user" IS NULL OR lower("user") IN ?', PLACEHOLDERS)
            before = self.earlier and self.earlier.columns.get("user") == roles["session"]
            if before or (not self.earlier and lacking > self._count("true") / 2):
                self.db.execute('UPDATE raw SET "user" = session')
                self.summary.notes.append(f"Most rows have no {roles['user']}: sessions stand in.")
                roles["user"] = roles["session"]
                self.from_floats |= {"user"} if "session" in self.from_floats else set()
            del roles["session"]
        self._drop("blank user", '"user" IS NULL')
        for role in ("user", "item"):
            self._drop_placeholders(role)
        if "event" in roles:
            self._choose_events()
        if "time" in roles:
            if not self._count("time NOTNULL") and self._count("true"):
                raise DataError(f"The column '{roles['time']}' is blank. Pass --time-column none.")
            self._drop("blank time", "time IS NULL OR lower(time) IN ?", MISSING)
        if "quantity" in roles and not reading.dislike_returns:
            if returns := self._count("quantity LIKE '-%'"):
                self.summary.notes.append(
                    f"{returns:,} rows with a negative {roles['quantity']} count as ordinary "
                    "events. --dislike-returns makes them dislikes."
                )
            del roles["quantity"]

    def _drop_placeholders(self, role: str) -> None:
        if self.reading.keep_placeholders:
            return
        names = PLACEHOLDERS if role == "user" else PLACEHOLDERS[2:]  # item 0 is often a bestseller
        counts = self.db.execute(
            f"""WITH ids AS (SELECT "{role}" AS id, count(*) AS n, lower(id) IN $1 AS odd
                FROM raw GROUP BY id)
            SELECT id FROM ids WHERE odd AND n >= $2
                AND n > $3 * (SELECT coalesce(max(n), 0) FROM ids WHERE NOT odd) ORDER BY id""",
            [names, PLACEHOLDER_ROWS, PLACEHOLDER_RATIO],
        ).fetchall()
        known = self.earlier.placeholders.get(role, []) if self.earlier else []
        self.summary.placeholders[role] = list(
            dict.fromkeys([*known, *(name for (name,) in counts)])
        )
        for name in self.summary.placeholders[role]:
            self._drop(f"placeholder {role} '{name}'", f'"{role}" = ?', name)

    def _choose_events(self) -> None:
        named = [name.lower() for name in (*self.reading.event_types, *self.reading.dislike_events)]
        present = dict(self.db.sql("SELECT lower(event), count(*) FROM raw GROUP BY 1").fetchall())
        for name in named:
            if name not in present and not self.earlier:
                listed = ", ".join(sorted(filter(None, present))[:20])
                raise DataError(f"No row has the event type '{name}'. The types are: {listed}.")
        if self.reading.event_types:
            self._drop("other event type", "event IS NULL OR lower(event) NOT IN ?", named)

    def _liked_sql(self) -> tuple[str, list[object]]:
        tests: dict[str, object] = {}
        if self.reading.dislike_events:
            tests["lower(event) IN ?"] = [name.lower() for name in self.reading.dislike_events]
        if self.reading.dislike_rating is not None:
            self._require("rating", "number(rating)", "a number")
            tests["number(rating) <= ?"] = self.reading.dislike_rating
        if self.reading.dislike_returns:
            self._require("quantity", "number(quantity)", "a number")
            tests["number(quantity) < ?"] = 0
        return f"NOT coalesce({' OR '.join(tests) or 'false'}, false)", list(tests.values())

    def _build(self) -> Log:
        reading, timed, time = self.reading, "time" in self._roles, "raw.rowid"
        if timed:
            time, order = time_sql(self.db, "raw", reading.date_order, self._roles["time"])
            reading = replace(reading, date_order=order)
        users = self._vocabulary("user", "id")
        items = self._vocabulary("item", "md5_number(id)")  # so that a code says nothing
        liked, values = self._liked_sql()
        type_names, types = [""], "0"
        if "event" in self._roles:
            named = self.db.sql("SELECT DISTINCT lower(event) FROM raw WHERE event NOTNULL")
            type_names += sorted(name for (name,) in named.fetchall())[:255]
            types, values = "coalesce(list_position(?, lower(event)) - 1, 0)", [*values, type_names]
        found = self.db.execute(
            f"""SELECT u.code AS users, i.code AS items, {time} AS times, {liked} AS liked,
                {types} AS types, raw.rowid AS rows
            FROM raw JOIN user_codes u ON u.id = raw."user" JOIN item_codes i ON i.id = raw.item
            ORDER BY users, times, rows""",
            values,
        ).fetchnumpy()
        if np.ma.is_masked(found["times"]):
            self._require("time", time, f"an epoch, ISO or {reading.date_order or 'other'} time")
        owners, codes, times, likes, kinds, rows = (np.asarray(column) for column in found.values())
        offsets = offsets_of(np.bincount(owners, minlength=len(users)))
        events = Events.of(offsets, len(items), items=codes, times=times, liked=likes, types=kinds)
        log = Log(events, users, self._details(Catalogue(items)), timed, tuple(type_names))

        files = np.searchsorted(self.file_ends, rows, side="right")
        if not timed:
            repeated = self._repeated_files(log, files)
        elif len(self.file_ends) > 1:
            repeated = repeated_events(owners, events.columns, files)
        else:
            repeated = np.zeros(len(rows), bool)
        account = self.summary.leaving_out("already in an earlier file", repeated.sum())
        log = log.select(~repeated) if repeated.any() else log
        return replace(log, reading=reading, summary=account)

    def _repeated_files(self, log: Log, files: Array) -> Array:
        """Without times, events cannot be matched, but a file with the same events can."""
        known, repeated = (
            list(self.earlier.digests if self.earlier else []),
            np.zeros(len(files), bool),
        )
        for number in range(len(self.file_ends)):
            part = log.select(files == number)
            digest = hashlib.sha256(repr((part.users.ids, part.items.ids)).encode())
            digest.update(part.events.items.tobytes() + part.events.offsets.tobytes())
            if digest.hexdigest() in known + self.summary.digests:
                repeated |= files == number
            else:
                self.summary.digests.append(digest.hexdigest())
        return repeated

    def _vocabulary(self, role: str, order: str) -> Vocabulary:
        self.db.execute(f'CREATE OR REPLACE TABLE ids AS SELECT DISTINCT "{role}" AS id FROM raw')
        (rounded,) = one_row(
            self.db, r"SELECT min(id) FROM ids WHERE id SIMILAR TO '\d([.,]\d+)?[eE]\+\d\d'"
        )
        if rounded:
            raise DataError(
                f"The {role} id '{rounded}' was rounded as a number, which merges different ids. "
                f"Export the column '{self._roles[role]}' as text."
            )
        self.db.execute(
            f"""CREATE TABLE {role}_codes AS
            SELECT id, (row_number() OVER (ORDER BY {order}) - 1)::INTEGER AS code FROM ids"""
        )
        names = self.db.execute(f"SELECT id FROM {role}_codes ORDER BY code").fetchnumpy()
        return Vocabulary(names["id"].tolist(), role in self.from_floats)

    def _details(self, details: Catalogue) -> Catalogue:
        """Each item's most frequent title and category."""
        for role in {"title", "category"} & self._roles.keys():
            rows = self.db.execute(
                f"""SELECT id, value FROM (SELECT item, {role} AS value, count(*) AS n FROM raw
                    WHERE value NOTNULL GROUP BY ALL) JOIN item_codes ON id = item
                QUALIFY row_number() OVER (PARTITION BY item ORDER BY n DESC, value) = 1"""
            )
            found = dict(rows.fetchall())
            column = pa.array([found.get(item) for item in details.ids], pa.large_string())
            name = "title" if role == "title" else "categories"
            kind: Kind = "text" if role == "title" else "categories"
            attributes = details.attributes | {name: Attribute(kind, as_kind(role, column, kind))}
            details = replace(details, attributes=attributes, **{f"{role}_column": name})  # type: ignore[arg-type]
        return details

    def _require(self, role: str, parsed: str, kind: str) -> None:
        sql = f"""SELECT rowid, {role}, "offset" FROM raw
            WHERE lower({role}) NOT IN ? AND ({parsed}) IS NULL ORDER BY rowid LIMIT 1"""
        if bad := self.db.execute(sql, [MISSING]).fetchone():
            value = f"{bad[1]} {bad[2]}" if role == "time" and bad[2] else bad[1]
            raise DataError(
                f"'{value[:80]}' in column '{self._roles[role]}', {self._place(bad[0])}, is not "
                f"{kind}. Correct it, or name another column with --{role}-column."
            )

    def _place(self, row: int) -> str:
        file = int(np.searchsorted(self.file_ends, row, side="right"))
        place = f"data row {row - [0, *self.file_ends][file] + 1:,}"
        return f"{place} of {self.file_names[file]}"

    def _count(self, condition: str, *values: object) -> int:
        sql = f"SELECT count(*) FROM raw WHERE {condition}"
        return self.db.execute(sql, values).fetchall()[0][0]

    def _drop(self, reason: str, condition: str, *values: object) -> None:
        count = self.db.execute(f"DELETE FROM raw WHERE {condition}", values).fetchall()[0][0]
        self.summary = self.summary.leaving_out(reason, count)
