"""What `update` reads."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from srplr.data.events import Array
from srplr.data.log import Log, Summary
from srplr.ingest.items import items_source, with_items
from srplr.ingest.merging import merge
from srplr.ingest.reader import read_log
from srplr.ingest.tables import Source
from srplr.ingest.truncation import without_cut_rows
from srplr.settings import Reading, validated

# Options that say how files are written hold for later updates too.
LASTING = ("encoding", "items_encoding", "time_format", "date_order")


def take_in(
    log: Log, events: Source | None = None, items: Source | None = None, **options: Any
) -> tuple[Log, Array, Summary]:
    """The log with later events and items, which of its events are new, and what was read."""
    reading = validated(Reading, asdict(log.reading) | options) if options else log.reading
    is_new, summary = np.zeros(len(log.events), bool), Summary()
    items = items_source(events, items, reading)
    if events is not None:
        new = read_log(events, replace(reading, items_sql=None), earlier=log)
        log, is_new, summary = merge(without_cut_rows(log, new), new)
    if items is not None:
        described = with_items(replace(log, summary=summary), items, reading)
        log, summary = replace(described, summary=log.summary), described.summary
    lasting = {name: getattr(reading, name) for name in LASTING if name in options}
    return replace(log, reading=replace(log.reading, **lasting)), is_new, summary
