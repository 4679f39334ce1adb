"""The request's own moment: how long the user has been away, their pace, and the time of day."""

import numpy as np

from srplr.data.events import DAY, SECOND, Array, Histories
from srplr.data.log import Log
from srplr.jit import kernel
from srplr.settings import Settings
from srplr.signals.base import Signal, View

SESSION_SECONDS = 1800  # a longer pause ends a session
REACH, TYPES = 200, 6  # events; the types that get a column each


class Visit(Signal):
    name, counts_shares = "visit", True
    columns = (
        *("away", "gap_before", "session_events", "last_step_events", "usual_gap", "tenure"),
        *("day_sine", "day_cosine", "week_sine", "week_cosine"),
        *(f"last_type_{code}" for code in range(1, TYPES + 1)),
    )

    @classmethod
    def applies(cls, log: Log, settings: Settings) -> bool:
        return settings.replay

    def view(self, histories: Histories) -> View:
        return _VisitView(self, histories)


class _VisitView(View):
    def describe(self, candidates: Array) -> Array:
        histories, source = self.histories, self.histories.source
        values = _describe(
            source.times, source.types, histories.starts, histories.ends, histories.at
        )
        return np.broadcast_to(values[:, None], (*candidates.shape, values.shape[1]))


@kernel
def _describe(times: Array, types: Array, starts: Array, ends: Array, at: Array) -> Array:
    out = np.zeros((len(starts), 10 + TYPES), np.float32)
    for row, values in enumerate(out):
        for place, period in ((6, DAY), (8, 7 * DAY)):
            angle = 2 * np.pi * (at[row] % period) / period
            values[place], values[place + 1] = np.sin(angle), np.cos(angle)
        if starts[row] == ends[row]:
            continue
        last = ends[row] - 1
        later, in_session, session, tied, gaps, total = at[row], True, 0, 0, 0, 0.0
        for event in range(last, max(starts[row], ends[row] - REACH) - 1, -1):
            seconds = max(later - times[event], 0) / SECOND
            in_session &= seconds < SESSION_SECONDS
            session, tied = session + in_session, tied + (times[event] == times[last])
            if event == last:
                values[0] = np.log1p(seconds)
            elif seconds:
                values[1] = values[1] if gaps else np.log1p(seconds)
                gaps, total = gaps + 1, total + np.log1p(seconds)
            later = times[event]
        values[2], values[3], values[4] = np.log1p(session), np.log(tied), total / max(gaps, 1)
        values[5] = np.log1p((times[last] - times[starts[row]]) / DAY)
        if 1 <= types[last] <= TYPES:
            values[9 + types[last]] = 1
    return out
