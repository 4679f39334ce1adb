"""The event types of a request's own history."""

import numpy as np
import pytest

from srplr.data.events import ANONYMOUS
from srplr.data.live import LiveLog, Pace
from srplr.ingest.reader import read_log
from srplr.settings import Reading


@pytest.mark.parametrize("spelling", ["skip", "SKIP", " Skip ", "skip.", "\uff53kip"])
def test_a_request_spells_an_event_type_as_a_file_may(spelling):
    rows = [
        {"user": "a", "item": item, "time": 1_700_000_000 + place, "type": kind}
        for place, (item, kind) in enumerate([("x", "buy"), ("y", spelling)])
    ]
    log = read_log(rows, Reading(event_column="type", dislike_events=("Skip",))).prepared()
    given = [[(0, None, "buy"), (1, None, spelling), (0, None, None)]]
    events = LiveLog(log, Pace.of(log)).histories(np.array([ANONYMOUS]), given).source
    assert [log.type_names[code] for code in events.types] == ["buy", "skip", ""]
    assert events.liked.tolist() == [True, False, True]
