"""Rows that hold a list of items, as one row for each."""

import ast
import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from srplr.data.events import Array, offsets_of, spans
from srplr.ingest import cells
from srplr.ingest.names import mostly, plain
from srplr.ingest.tables import InputTable

_LIST_NAME = re.compile(
    r"(items|products|movies|skus|tracks|ids|list|seq|sequence|history|stamps|times)$"
)
_CODES = re.compile(r"[A-Za-z_]*+\d\w*+([ ,|;]++[A-Za-z_]*+\d\w*+)*+")
_BRACKETS = re.compile(r"\[.*\]|\{[^:]*\}", re.DOTALL)


def one_event_a_row(table: InputTable, roles: dict[str, str]) -> tuple[dict[str, Any], Array]:
    """The columns by role, and the table's row for each of their rows.

    Lists as long as the items' are opened beside them. Other cells hold for the whole list.
    """
    columns = {role: table.columns[name] for role, name in roles.items()}
    lines = np.arange(len(table), dtype=np.int32)
    columns["item"] = _as_lists(table, roles["item"])
    if cells.is_list(columns["item"].type):
        beside_items = roles.keys() & {"time", "event", "rating", "label", "quantity"}
        columns |= {role: _as_lists(table, roles[role]) for role in beside_items}
    history = [name for name in table.names if plain(name) == plain(roles["item"]) + "list"]
    if history:  # RecBole: the items before, and then the item
        columns["item"] = _appended(_as_lists(table, history[0]), columns["item"])
    while cells.is_list(columns["item"].type):
        lengths = cells.lengths(columns["item"])
        sizes = np.maximum(lengths, 1)  # an empty list leaves a row without an item
        parents, entries = spans(offsets_of(lengths)[:-1], offsets_of(lengths)[:-1] + sizes)
        places = pa.array(entries, mask=lengths[parents] == 0)
        for role, column in columns.items():
            beside = cells.is_list(column.type) and (cells.lengths(column) == lengths).all()
            columns[role] = pc.list_flatten(column).take(places) if beside else column.take(parents)
        lines = lines[parents]
    return columns, lines


def literal_list(text: str) -> list[str] | None:
    """A list as JSON or pandas writes it. Inner lists are flattened, and objects give a name."""

    def leaves(value: Any) -> list[str]:
        if isinstance(value, list):
            return [leaf for entry in value for leaf in leaves(entry)]
        return [str(value.get("name", "") if isinstance(value, dict) else value)]

    try:
        return leaves(ast.literal_eval(text)) if re.search("['\"]", text) else None
    except ValueError, SyntaxError, TypeError, RecursionError, MemoryError:
        return None


def _as_lists(table: InputTable, name: str) -> Any:
    """A column of text as lists, if its name or its brackets say that it holds them."""
    column = table.columns[name]
    if column.type not in (pa.string(), cells.TEXT, pa.string_view()):
        return column
    values = table.values(name)
    bracketed = mostly(_BRACKETS, values) and any(re.search(r"[, ]", value) for value in values)
    sizes = [len(re.split(r"[ ,|;]+", value)) for value in values]
    coded = mostly(_CODES, values) and len(set(sizes)) > 1 and sum(sizes) > 1.5 * len(sizes)
    if not (bracketed or coded or name.endswith("_seq") or _LIST_NAME.search(plain(name))):
        return column
    marks = [mark for mark in "|;," if any(mark in value for value in values)]
    worded = mostly(re.compile(r".*(^|[ \[])[^\W\d]+( .*|$)"), values) and not name.endswith("_seq")
    if not marks and worded and not bracketed:
        return column

    def entries(text: str) -> list[str]:
        inner = text[1:-1] if _BRACKETS.fullmatch(text) else text
        quoted = None if inner == text or "' '" in text else literal_list(f"[{inner}]")
        parts = quoted or inner.split(marks[0] if marks else None)
        return [bare for part in parts if (bare := part.strip().strip("'"))]

    return cells.mapped(cells.as_text(column), entries, pa.large_list(cells.TEXT))


def _appended(lists: Any, last: Any) -> pa.Array:
    if not cells.is_list(lists.type):
        return last
    ends = offsets_of(cells.lengths(lists))
    entries = pa.concat_arrays([cells.as_text(pc.list_flatten(lists)), cells.as_text(last)])
    order = np.insert(np.arange(ends[-1]), ends[1:], ends[-1] + np.arange(len(last)))
    return pa.LargeListArray.from_arrays(ends + np.arange(len(ends)), entries.take(order))
