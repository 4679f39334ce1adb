"""Titles and categories, from a file of items or from the log's own columns."""

import re
from collections.abc import Iterable

from srplr.data.columns import USUAL, find
from srplr.data.tables import Source, workspace
from srplr.data.vocabulary import Details
from srplr.errors import DataError
from srplr.settings import Reading


def details_from(
    rows: Iterable[tuple[str, str | None, str | None]], separator: str = "|"
) -> Details:
    details = Details()
    for item, title, categories in rows:
        if title:
            details.titles[item] = title
        if categories:
            names = (name.strip() for name in categories.split(separator))
            details.categories[item] = list(dict.fromkeys(filter(None, names)))
    return details


def read_details(source: Source, item_column: str | None = None) -> Details:
    """Read a table of items. Without a header, its columns are id, title and categories."""
    keys = [item_column or "", *USUAL["item"], "id"]
    details = Details()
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
            details |= details_from(rows, " " if category and category.endswith("_seq") else "|")
    return details
