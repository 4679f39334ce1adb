"""What a log holds, before any training."""

from typing import Any

import numpy as np

from srplr.data.events import Array, Events
from srplr.data.log import Log, has_repeats, repeat_share, tied_share
from srplr.data.moments import to_text
from srplr.ingest.reader import read_log
from srplr.ingest.tables import Source
from srplr.settings import Reading, validated

ORDER_TEST_EVENTS = 2_000_000


def inspect(events: Source, items: Source | None = None, **reading: Any) -> dict[str, Any]:
    """Describe a log as `fit` would read it. `reading` takes the fields of `Reading`."""
    log = read_log(events, validated(Reading, reading), items).prepared()
    sequences = log.events
    lengths = np.percentile(np.diff(sequences.offsets), [0, 50, 90, 100], method="lower").tolist()
    return describe(log) | {
        "history_lengths": dict(zip(("min", "median", "p90", "max"), lengths, strict=True)),
        "repeat_share": repeat_share(sequences),
        "repeats": has_repeats(sequences),
        "tied_share": tied_share(sequences),
        "titled_items": sum(bool(log.catalogue.title(code)) for code in range(len(log.items))),
        "order_signal": order_signal(sequences),
    }


def describe(log: Log) -> dict[str, Any]:
    """The cheap part of `inspect`."""
    sequences, account = log.events, log.summary
    ends = (sequences.times.min(), sequences.times.max()) if log.timed else ()
    return {
        "columns": account.columns,
        "rows": account.rows,
        "users": sequences.n_users,
        "items": sequences.n_items,
        "events": len(sequences.items),
        "dislikes": int((~sequences.liked).sum()),
        "event_types": {
            name: count
            for name, count in zip(
                log.type_names, np.bincount(sequences.types).tolist(), strict=False
            )
            if name and count
        },
        "attributes": {
            name: {"kind": attribute.kind, "learned": attribute.learned}
            for name, attribute in log.catalogue.attributes.items()
        },
        "time_range": [to_text(int(end)) for end in ends] or None,
        "left_out": account.left_out,
        "baskets": sequences.baskets,
        "notes": account.notes,
    }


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
    when = " to ".join(facts["time_range"] or ["no times: in the file's order"])
    lines = [
        f"{facts['events']:,} events{dislikes}, {facts['users']:,} users, "
        f"{facts['items']:,} items; {when}",
        "Columns: " + ", ".join(f"{role} = {name}" for role, name in facts["columns"].items()),
        *left_out_lines(facts["left_out"]),
        *facts["notes"],
    ]
    if facts["baskets"]:
        lines.append("Events at one time are baskets: the model predicts the whole next basket.")
    return "\n".join(lines)


def left_out_lines(left_out: dict[str, int]) -> list[str]:
    return [f"Left out {n:,} row{'s' * (n > 1)}: {reason}" for reason, n in left_out.items()]
