"""Titles and categories, from a file of items or from the log's own columns."""

import re
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from srplr.data.catalogue import ARROW_TYPES, Attribute, Catalogue
from srplr.data.vocabulary import Vocabulary
from srplr.errors import DataError
from srplr.ingest.columns import USUAL, find
from srplr.ingest.tables import Source, workspace
from srplr.settings import Reading


def details_from(
    rows: Iterable[tuple[str, str | None, str | None]], separator: str = "|", listed: bool = False
) -> Catalogue:
    found = {item: (title, categories) for item, title, categories in rows}
    titles = [title for title, _ in found.values()]
    lists = [
        text and list(dict.fromkeys(filter(None, map(str.strip, text.split(separator)))))
        for _, text in found.values()
    ]
    attributes = {}
    if any(titles):
        attributes["title"] = Attribute("text", pa.array(titles, ARROW_TYPES["text"]))
    if any(lists):
        values = pa.array([names or None for names in lists], ARROW_TYPES["categories"])
        attributes["categories"] = Attribute("categories", values)
    title, category = (name if name in attributes else None for name in ("title", "categories"))
    return Catalogue(Vocabulary([*found]), attributes, title, category, np.full(len(found), listed))


def read_details(source: Source, item_column: str | None = None) -> Catalogue:
    """Read a table of items. Without a header, its columns are id, title and categories."""
    keys = [item_column or "", *USUAL["item"], "id"]
    details = Catalogue(Vocabulary([]))
    with workspace(source) as space:
        for table in space.tables(source, keys, Reading()):
            names = list(table.sample())
            item = find(names, keys if table.named else ["1"])
            title = find(
                names, [*USUAL["title"][:-1], "name", "description"] if table.named else ["2"]
            )
            category = find(names, USUAL["category"] if table.named else ["3"])
            if item is None or not (title or category):
                raise DataError(
                    f"{table.name} needs a column 'item_id', and 'title' or 'category'. "
                    f"Its columns are: {', '.join(names[:30])}."
                )
            wanted = ", ".join(map(table.text, (item, title, category)))
            rows = [row for row in table.relation.project(wanted).fetchall() if row[0]]
            if all(re.fullmatch(r"-?\d+\.0", row[0]) for row in rows):
                rows = [(row[0][:-2], *row[1:]) for row in rows]
            separator = " " if category and category.endswith("_seq") else "|"
            details = details.updated(details_from(rows, separator, listed=True))
    return details
