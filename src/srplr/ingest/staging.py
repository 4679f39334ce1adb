"""The tables of a source, read by one schema: that of an earlier log, or of the first table."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from srplr.data.log import Log
from srplr.data.schema import Schema
from srplr.errors import AmbiguousData, DataError
from srplr.ingest.coded import Coded
from srplr.ingest.columns import infer_columns, stored_columns
from srplr.ingest.names import STANDARD, USUAL, find, is_none, plain
from srplr.ingest.roles import TIME_ROLES, given_columns
from srplr.ingest.rows import RowReader, Rows
from srplr.ingest.tables import InputTable, Opening, Source, open_tables, source_name
from srplr.settings import Reading

MOST_DOUBTFUL_ROWS = 100


class Staging:
    """Reads rows, and completes `schema` with what they show."""

    def __init__(self, reading: Reading, earlier: Log | None, notes: list[str]) -> None:
        self.reading, self.earlier, self.notes = reading, earlier, notes
        self.schema = earlier.schema if earlier else Schema()
        self.known = {"user": earlier.users, "item": earlier.items} if earlier else {}
        before = given_columns(earlier.reading) if earlier else {}
        given = given_columns(reading) if earlier else {}
        self.renamed = {role: name for role, name in given.items() if name != before.get(role)}
        self.unmet = {role for role, name in self.renamed.items() if not is_none(name)} - {
            "title",
            "category",
        }

    def read(self, source: Source, item_keys: Collection[str]) -> Rows:
        parts: list[Rows | RowReader] = []
        for table in open_tables(source, self._opening(), self.notes):
            if table.columns:
                roles = self._roles(table, item_keys)
                reader = RowReader(table, roles, self.reading, self.schema, self.known)
                try:
                    parts.append(self._rows(reader))
                except AmbiguousData:  # a later file may settle the order of day and month
                    parts.append(reader)
        rows = [part if isinstance(part, Rows) else self._rows(part) for part in parts]
        if rows and self.unmet:
            missing = " or ".join(f"'{self.renamed[role]}'" for role in sorted(self.unmet))
            raise DataError(f"{source_name(source)} has no column {missing}.")
        if not rows and not self.earlier:
            raise DataError(
                " ".join([f"Found nothing to read in {source_name(source)}.", *self.notes])
            )
        if not self.schema.time_form:
            self.schema = replace(self.schema, time_form="none")
        joined = Rows.joined(rows) if rows else _no_rows()
        for role, vocabulary in self.known.items():
            if vocabulary.from_floats:
                joined.coded[role] = joined.coded[role].without_decimals()
        return joined

    def _opening(self) -> Opening:
        reading, stored = self.reading, self.schema.columns
        given = given_columns(reading)
        keys = [
            names[role] for names in (given, stored) for role in ("user", "item") if role in names
        ]
        keys = [key for key in keys if not key.isdigit() and not is_none(key)]
        return Opening(
            [*keys, *USUAL["item"], *(name for name in USUAL["user"] if name.endswith("id"))],
            reading.layout,
            self.schema.layout,
            reading.encoding,
            bool(
                self.earlier
                and reading.encoding
                and reading.encoding == self.earlier.reading.encoding
            ),
            reading.sql,
        )

    def _roles(self, table: InputTable, item_keys: Collection[str]) -> dict[str, str]:
        schema = self.schema
        if not schema.columns:
            lists = table.layout in ("sequences", "baskets")
            roles = {"item": "item", "user": "user"} if lists else {}
            roles = roles or infer_columns(table, self.reading, item_keys)
            if "user" not in roles:
                self.notes.append("There is no user column: all events are one person's, 'me'.")
            passed = find(table.names, USUAL["user"])
            if passed and passed not in roles.values() and not self.reading.user_column:
                self.notes.append(f"Many rows have no {passed}, so {roles.get('user')} stands in.")
            self.schema = replace(
                schema, columns=roles, layout=table.layout, width=len(table.names)
            )
            return roles
        roles = stored_columns(table, schema, self.reading, self.renamed)
        if "event" in schema.columns.keys() - roles.keys() and {*table.names} - {
            *STANDARD.values()
        }:
            self.notes.append(f"{table.name} has no column '{schema.columns['event']}' of types.")
        met = {r for r in self.unmet if r in roles and plain(roles[r]) == plain(self.renamed[r])}
        for role in met:
            self.unmet.remove(role)
            former = [*schema.former_columns.get(role, ()), schema.columns.get(role, roles[role])]
            self.schema = schema = replace(
                schema,
                columns=schema.columns | {role: roles[role]},
                former_columns=schema.former_columns | {role: list(dict.fromkeys(former))},
            )
        return roles

    def _rows(self, reader: RowReader) -> Rows:
        reader.schema = schema = self.schema
        rows, parsed, table = reader.read(), reader.parsed, reader.table
        if parsed and schema.time_form and schema.dated == (parsed.form == "number"):
            kinds = ["numbers that only give an order", "dates"]
            name = next(reader.roles[role] for role in TIME_ROLES if role in reader.roles)
            raise DataError(
                f"The column '{name}' of {table.name} holds {kinds[not schema.dated]}, and "
                f"earlier files had {kinds[schema.dated]}."
            )
        if parsed:
            schema = replace(
                schema,
                time_form=schema.time_form or parsed.form,
                time_unit=schema.time_unit or parsed.unit,
                date_order=parsed.order or schema.date_order,
                local_times=schema.local_times or (parsed.local and not self.earlier),
            )
        if reader.doubtful and rows.keep[-1] and parsed:
            doubtful = [*schema.doubtful_rows, reader.doubtful]
            schema = replace(schema, doubtful_rows=[*dict.fromkeys(doubtful)][-MOST_DOUBTFUL_ROWS:])
        if table.text and schema.line_ends is None:
            schema = replace(schema, line_ends=not table.open_end)
        self.schema = schema
        return rows


def _no_rows() -> Rows:
    coded = dict.fromkeys(("user", "item", "event"), Coded.constant(None, 0))
    none, numbers = np.zeros(0, bool), np.zeros(0, np.int64)
    return Rows(coded, numbers, none, none, numbers)
