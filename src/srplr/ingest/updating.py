"""What `update` reads."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from srplr.data.events import Array
from srplr.data.log import Log, Summary
from srplr.ingest.items import with_items
from srplr.ingest.merging import merge
from srplr.ingest.reader import read_log
from srplr.ingest.tables import Source
from srplr.settings import Reading, validated


def take_in(
    log: Log, events: Source | None = None, items: Source | None = None, **options: Any
) -> tuple[Log, Array, Summary]:
    """The log with later events and items, which of its events are new, and what was read."""
    reading = validated(Reading, asdict(log.reading) | options)
    is_new, summary = np.zeros(len(log.events), bool), replace(log.summary, left_out={})
    if events is not None:
        log, is_new, summary = merge(log, read_log(events, reading, earlier=log))
    if items is not None:
        log = with_items(log, items, reading)
    return log, is_new, summary
