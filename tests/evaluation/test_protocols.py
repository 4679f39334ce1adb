import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import TINY, frame, ring

import srplr
from srplr.errors import DataError, SettingsError
from srplr.evaluation.protocol import make_protocol
from srplr.ingest.reader import read_log
from srplr.settings import Reading

CUT = "1970-01-01 00:00:50"


def dated_log(seed, after_cut):
    """The same events before second 50, and others from then on."""

    def part(rng, start, names):
        columns = {"user": rng.integers(names, size=150), "item": rng.integers(names, size=150)}
        return pd.DataFrame(columns | {"time": start + rng.integers(50, size=150)})

    return pd.concat(
        [part(np.random.default_rng(seed), 0, 25), part(np.random.default_rng(after_cut), 50, 40)]
    )


@given(st.integers(0, 99), st.sampled_from([1, 4]))
def test_events_after_the_cut_change_nothing_that_training_sees(seed, k_core):
    first, second = (
        make_protocol(read_log(dated_log(seed, other), Reading(k_core=k_core)), cut=CUT).visible
        for other in (100, 101)
    )
    assert first.events.digest == second.events.digest
    assert (first.users.ids, first.items.ids) == (second.users.ids, second.items.ids)


def test_the_time_split_scores_every_later_event_and_unseen_targets_miss():
    log = frame(
        [["a", "b", "c", "new", "d"], ["c", "d"], ["b"]], [[1, 2, 51, 52, 53], [3, 4], [60]]
    )
    assert sorted(make_protocol(read_log(log), cut=CUT).cases.histories.lengths) == [0, 2, 3, 3]
    result = srplr.evaluate(log, "popular", cut=CUT)
    assert result["seen_kept"]["hit@10"] == 0.75
    assert (result["protocol"]["cases"], result["protocol"]["unseen_targets"]) == (4, 1)


def test_a_test_item_cannot_leak_into_training():
    lists = [[*walk, f"end-{walk[-1]}"] for walk in ring()]
    assert srplr.evaluate(frame(lists), **TINY, epochs=2)["seen_masked"]["hit@5"] == 0


def test_evaluation_describes_what_is_served(shop_tables):
    events = shop_tables[0].to_pandas()
    ends = ~events.duplicated("user_id", keep="last") & (events.groupby("user_id").cumcount() >= 2)
    served = srplr.Recommender("rules").fit(events[~ends]).recommend_all().to_pandas()
    ranks = events[ends].merge(served, left_on=["user_id", "item_id"], right_on=["user", "item"])[
        "rank"
    ]
    result = srplr.evaluate(events, "rules")
    assert result["protocol"]["trained_on_validation_events"]
    assert result["seen_masked"]["ndcg@10"] == pytest.approx(
        (1 / np.log2(ranks + 1)).sum() / ends.sum(), abs=0.002
    )


@pytest.mark.parametrize(
    ("cut", "error"), [("soon", SettingsError), (1.5, SettingsError), ("2030-01-01", DataError)]
)
def test_a_bad_cut_is_refused(cut, error):
    with pytest.raises(error, match="cut"):
        srplr.evaluate(frame(ring()), "popular", cut=cut)
