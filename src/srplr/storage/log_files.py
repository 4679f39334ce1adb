"""A log's files in a model folder."""

import json
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from srplr.data.catalogue import ARROW_TYPES, Attribute, Catalogue
from srplr.data.deletions import Deletions
from srplr.data.events import Array, Events
from srplr.data.log import Log, Summary
from srplr.data.schema import Schema
from srplr.data.vocabulary import Vocabulary
from srplr.settings import Reading, validated
from srplr.storage.folder import Part

_SUMMARIES = ("launches", "newest")


def history_arrays(events: Events) -> dict[str, Array]:
    """With what a request needs of all events, so that it need not read them."""
    summaries = {name: np.asarray(getattr(events, name)) for name in _SUMMARIES}
    return events.columns | {"offsets": events.offsets} | summaries


def writers(log: Log, stored: Mapping[str, Path]) -> dict[str, Part]:
    """Of all but the events. A table that is the same as in its `stored` file stays there."""
    catalogue = log.catalogue
    facts = {
        "reading": asdict(log.reading),
        "schema": asdict(log.schema),
        "summary": asdict(log.summary),
        "timed": log.timed,
        "baskets": log.events.baskets,
        "type_names": log.type_names,
        "float_ids": {"users": log.users.from_floats, "items": log.items.from_floats},
        "attributes": [[name, a.kind, a.learned] for name, a in catalogue.attributes.items()],
        "title_column": catalogue.title_column,
        "category_column": catalogue.category_column,
    }
    removals = {"retired": sorted(catalogue.retired), "deletions": log.deletions.by_salt}
    users = {"id": log.users.as_array()}
    # Attributes go by their place in `facts`, since one may be called "id".
    items = {"id": log.items.as_array(), "listed": catalogue.is_listed()}
    items |= {str(place): catalogue.column(name) for place, name in enumerate(catalogue.attributes)}
    return {
        "log.json": lambda file: file.write_text(json.dumps(facts, indent=1)),
        "removals.json": lambda file: file.write_text(json.dumps(removals)),
        "users.arrow": _table_part(pa.table(users), stored.get("users.arrow")),
        "items.arrow": _table_part(pa.table(items), stored.get("items.arrow")),
    }


def read(files: Mapping[str, Path], histories: dict[str, Array]) -> Log:
    """Read any format."""
    if "ids.json" in files:
        return _read_format_1(files, histories)
    facts = json.loads(files["log.json"].read_bytes())
    users, items = (_read_table(files[name]) for name in ("users.arrow", "items.arrow"))
    deletions, retired = read_removals(files)
    catalogue = Catalogue(
        Vocabulary.stored(items["id"], facts["float_ids"]["items"]),
        {
            name: Attribute(kind, items[str(place)].combine_chunks(), learned)
            for place, (name, kind, learned) in enumerate(facts["attributes"])
        },
        facts["title_column"],
        facts["category_column"],
        _flags(items["listed"]),
        retired,
    )
    schema = Schema(**facts["schema"])
    return Log(
        _as_events(histories, len(catalogue), facts["baskets"]),
        Vocabulary.stored(users["id"], facts["float_ids"]["users"]),
        catalogue,
        facts["timed"],
        tuple(facts["type_names"]),
        validated(Reading, facts["reading"]),
        Summary(**facts["summary"]),
        deletions,
        replace(
            schema, doubtful_rows=[(role, time, item) for role, time, item in schema.doubtful_rows]
        ),
    )


def read_removals(files: Mapping[str, Path]) -> tuple[Deletions, frozenset[str]]:
    """The deleted users and the retired items, which outlive a new fit."""
    if "removals.json" in files:
        facts = json.loads(files["removals.json"].read_bytes())
        return Deletions(facts["deletions"]), frozenset(facts["retired"])
    facts = json.loads(files["settings.json"].read_bytes())
    # Format 1 did not keep the moment of a request. It was no later than the last save.
    saved = files["settings.json"].stat().st_mtime_ns
    digests = {user: max(until, saved) for user, until in facts.get("forgotten", {}).items()}
    return Deletions().adding_digests(digests), frozenset(facts.get("retired", ()))


def _read_format_1(files: Mapping[str, Path], histories: dict[str, Array]) -> Log:
    facts: dict[str, Any] = json.loads(files["settings.json"].read_bytes())
    facts |= json.loads(files["ids.json"].read_bytes())
    users, items = Vocabulary(*facts["users"]), Vocabulary(*facts["items"])
    attributes = {}
    for name, key in (("title", "titles"), ("categories", "categories")):
        values = [facts[key].get(item) or None for item in items.ids]
        if any(values):
            kind: Any = "text" if name == "title" else name
            attributes[name] = Attribute(kind, pa.array(values, ARROW_TYPES[kind]))
    title, category = (name if name in attributes else None for name in ("title", "categories"))
    deletions, retired = read_removals(files)
    reading, account = validated(Reading, facts["reading"]), facts["account"]
    log = Log(
        _as_events(histories, len(items), facts["baskets"]),
        users,
        Catalogue(items, attributes, title, category, retired=retired),
        facts["timed"],
        reading=reading,
        summary=Summary(account["rows"], account["left_out"], account["notes"]),
        deletions=deletions,
    )
    schema = Schema(
        account["columns"],
        "epoch" if log.dated else "number" if log.timed else "none",
        date_order=reading.date_order,
        local_times=log.dated,  # it was not recorded, and this errs on the side of deletion
        layout=reading.layout,
        placeholders=account["placeholders"],
        digests=account["digests"],
    )
    return replace(log, schema=schema)


def _as_events(arrays: dict[str, Any], n_items: int, baskets: bool) -> Events:
    events = Events.of(n_items=n_items, baskets=baskets, **arrays)
    vars(events).update({name: arrays[name][()] for name in _SUMMARIES if name in arrays})
    return events


def _flags(column: pa.ChunkedArray) -> Array:
    """`to_numpy` would import pandas."""
    return np.from_dlpack(column.cast(pa.uint8()).combine_chunks()).astype(bool)


def _table_part(table: pa.Table, stored: Path | None) -> Part:
    def write(file: Path) -> None:
        with file.open("wb") as sink, pa.ipc.new_file(sink, table.schema) as writer:
            writer.write_table(table)

    return stored if stored and _read_table(stored).equals(table) else write


def _read_table(file: Path) -> pa.Table:
    return pa.ipc.open_file(file.read_bytes()).read_all()
