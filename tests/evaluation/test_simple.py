from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from support import frame

from srplr.ingest.reader import read_log
from srplr.signals.cooccurrence import Cooccurrence


def scores(signal, histories):
    return signal.view(histories).baselines()["co-occurrence, in all events, fading by 0.6 a step"]


def test_cooccurrence_is_the_count_worked_out_by_hand():
    log, signal = read_log(frame([["a", "b", "c"], ["b", "a"], ["a"]])), Cooccurrence(None)
    signal.count(log)
    found = scores(signal, log.events.histories(log.users.codes(["u2"])))[0]
    after_a = np.array([0, 1 + 0.5, 0.5**0.5])  # b follows a once and precedes it once
    np.testing.assert_allclose(
        found[log.items.codes("abc")], after_a / (after_a.sum() + 1) ** 0.5, rtol=1e-5
    )


@given(st.integers(0, 99), st.integers(1, 19))
def test_observing_the_rest_equals_counting_all(seed, moment):
    log = read_log(frame(np.random.default_rng(seed).integers(12, size=(5, 20)).tolist()))
    events, whole, pieces = log.events, Cooccurrence(None), Cooccurrence(None)
    later = events.times >= np.unique(events.times)[moment]
    whole.count(log)
    pieces.count(replace(log, events=events.select(~later)))
    pieces.observe(*events.around(np.flatnonzero(later)))
    np.testing.assert_allclose(*(scores(s, events.histories()) for s in (whole, pieces)), rtol=1e-5)
