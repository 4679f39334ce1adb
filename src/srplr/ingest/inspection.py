"""What a log holds, before any training."""

from typing import Any

import numpy as np

from srplr.data.events import Array, Events, tally
from srplr.data.log import Log, has_repeats, repeat_share, tied_share
from srplr.data.moments import UNITS, to_text
from srplr.ingest import cells
from srplr.ingest.reader import read_log
from srplr.ingest.screening import sorted_by_item
from srplr.ingest.tables import Source
from srplr.settings import Reading, validated
from srplr.tabular import printable

ORDER_TEST_EVENTS = 2_000_000


def inspect(events: Source, items: Source | None = None, **reading: Any) -> dict[str, Any]:
    """Describe a log as `fit` would read it. `reading` takes the fields of `Reading`."""
    log = read_log(events, validated(Reading, reading), items).prepared()
    lengths = np.percentile(np.diff(log.events.offsets), [0, 50, 90, 100], method="lower").tolist()
    title, titled = log.catalogue.title_column, 0
    if title:
        titled = int(cells.mask(log.catalogue.column(title).is_valid())[_has_events(log)].sum())
    sets = {"lift": None, "z": None, "verdict": "none: histories are sorted by item id"}
    return describe(log) | {
        "history_lengths": dict(zip(("min", "median", "p90", "max"), lengths, strict=True)),
        "repeat_share": repeat_share(log.events),
        "repeats": has_repeats(log.events),
        "tied_share": tied_share(log.events),
        "titled_items": titled,
        "order_signal": sets
        if sorted_by_item(log) or log.schema.unordered
        else order_signal(log.events),
    }


def describe(log: Log) -> dict[str, Any]:
    """The cheap part of `inspect`."""
    events, schema, catalogue = log.events, log.schema, log.catalogue
    ends = (events.times.min(), events.times.max()) if log.dated else ()
    counts = tally(events.types, len(log.type_names)).tolist()
    n_items = int(_has_events(log).sum())
    roles = {catalogue.title_column: "title", catalogue.category_column: "category"}
    return {
        "columns": schema.columns,
        "rows": log.summary.rows,
        "users": events.n_users,
        "items": n_items,
        "items_without_events": len(catalogue) - n_items,
        "events": len(events),
        "dislikes": int((~events.liked).sum()),
        "event_types": {n: c for n, c in zip(log.type_names, counts, strict=True) if n and c},
        "time_range": [to_text(int(end)) for end in ends] or None,
        "time_form": _time_form(log),
        "encoding": log.reading.encoding,
        "attributes": {
            name: {"kind": attribute.kind, "learned": attribute.learned, "role": roles.get(name)}
            for name, attribute in catalogue.attributes.items()
        },
        "left_out": log.summary.left_out,
        "baskets": events.baskets,
        "notes": log.summary.notes,
    }


def _has_events(log: Log) -> Array:
    return tally(log.events.items, len(log.items)) > 0


def _time_form(log: Log) -> str:
    schema = log.schema
    if schema.time_form == "epoch":
        prefix = dict(zip(UNITS, ("", "milli", "micro", "nano"), strict=True))
        return f"epoch {prefix[schema.time_unit or UNITS[0]]}seconds"
    if schema.time_form == "date":
        zone = "taken as UTC" if schema.local_times else "with a zone"
        return ", ".join(
            filter(None, ["dates", log.reading.time_format or schema.date_order, zone])
        )
    if schema.time_form == "spreadsheet":
        return "a spreadsheet's days, taken as UTC"
    if log.timed:
        return "numbers that only give an order"
    return "no times: in a random order" if schema.unordered else "no times: in the file's order"


def order_signal(sequences: Events) -> dict[str, Any]:
    """Do one half of the users follow the other half's transitions more than when shuffled?

    `lift` is the ratio of the two, and `z` the difference in standard errors over users.
    """
    rng = np.random.default_rng(0)
    chosen = rng.random(sequences.n_users) * len(sequences.items) < ORDER_TEST_EVENTS
    sequences = sequences.select(chosen[sequences.owners] & sequences.liked)
    unknown = {"lift": None, "z": None, "verdict": "too little data to tell"}
    if not len(sequences.items):
        return unknown
    bounds, owners = sequences.step_offsets, sequences.owners[sequences.step_offsets[:-1]]
    items = sequences.items[rng.integers(bounds[:-1], bounds[1:])].astype(np.int64)  # one a step
    follows = owners[1:] == owners[:-1]
    tested = (rng.random(sequences.n_users) < 0.5)[owners[1:]]

    def pairs(order: Array, where: Array) -> Array:
        return (order[:-1] << 32 | order[1:])[follows & where]

    known = np.sort(pairs(items, ~tested))

    def familiarity(order: Array) -> Array:
        wanted = pairs(order, tested)
        counts = np.searchsorted(known, wanted, "right") - np.searchsorted(known, wanted)
        return np.bincount(owners[1:][follows & tested], np.log1p(counts))

    real, shuffled = (
        familiarity(items),
        familiarity(items[np.lexsort((rng.random(len(items)), owners))]),
    )
    if np.count_nonzero(real - shuffled) < 20:
        return unknown
    z = float((real - shuffled).sum() / np.linalg.norm(real - shuffled))
    lift = float(real.sum() / max(shuffled.sum(), 1))
    return {"lift": lift, "z": z, "verdict": "order matters" if z > 3 else "none found"}


def short_form(facts: dict[str, Any]) -> str:
    """The result of `describe` in a few lines."""
    dislikes = f" ({facts['dislikes']:,} dislikes)" if facts["dislikes"] else ""
    when = " to ".join(facts["time_range"] or [facts["time_form"]])
    types = sorted(facts["event_types"].items(), key=lambda entry: -entry[1])
    attributes = [
        f"{name} ({', '.join(filter(None, [a['kind'], 'not learned from' * (not a['learned'])]))})"
        for name, a in facts["attributes"].items()
    ]
    lists = {
        "Columns": [f"{role} = {name}" for role, name in facts["columns"].items()],
        "Times": [facts["time_form"]] * bool(facts["time_range"]),
        "Encoding": [facts["encoding"]] * bool(facts["encoding"]),
        "Event types": [f"{name} {count:,}" for name, count in types[:20]]
        + ["..."] * (len(types) > 20),
        "Item attributes": attributes,
        "Items without events": [f"{facts['items_without_events']:,}"]
        * bool(facts["items_without_events"]),
    }
    lines = [
        f"{facts['events']:,} events{dislikes}, {facts['users']:,} users, "
        f"{facts['items']:,} items; {when}",
        *(f"{title}: {', '.join(entries)}" for title, entries in lists.items() if entries),
        *left_out_lines(facts["left_out"]),
        *facts["notes"],
    ]
    if facts["baskets"]:
        lines.append("Events at one time are baskets: the model predicts the whole next basket.")
    return "\n".join(map(printable, lines))


def left_out_lines(left_out: dict[str, int]) -> list[str]:
    return [f"Left out {n:,} row{'s' * (n > 1)}: {reason}" for reason, n in left_out.items()]
