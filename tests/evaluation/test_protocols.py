import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import TINY, events_of, frame, ring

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
    assert sorted(make_protocol(read_log(log), cut=CUT).cases.histories.lengths) == [0, 2, 3, 4]
    result = srplr.evaluate(log, "popular", cut=CUT)
    assert result["seen_kept"]["hit@10"] == 0.75
    assert (result["protocol"]["cases"], result["protocol"]["unseen_targets"]) == (4, 1)


def test_a_test_item_cannot_leak_into_training():
    lists = [[*walk, f"end-{walk[-1]}"] for walk in ring()]
    assert srplr.evaluate(frame(lists), **TINY, epochs=2)["seen_masked"]["hit@5"] == 0


def test_evaluation_describes_what_is_served(shop_tables):
    events = shop_tables[0].to_pandas()
    ends = ~events.duplicated("user_id", keep="last") & (events.groupby("user_id").cumcount() >= 2)
    served = srplr.Recommender("rules", replay=False).fit(events[~ends]).recommend_all().to_pandas()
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


def test_an_item_that_training_never_met_can_be_repeated():
    lists = [["a", "b", "a", f"own{user}", f"own{user}"] for user in range(20)]
    result = srplr.evaluate(frame(lists, [[1, 2, 3, 51, 52]] * 20), "rules", cut=CUT)
    assert result["protocol"]["unseen_targets"] == 40
    assert result["seen_kept"]["hit@10"] == 0.5


def test_evaluate_compares_with_the_best_simple_recommender():
    result = srplr.evaluate(frame(ring()), "popular")
    simple = result["best_simple"]
    assert (simple["name"].partition(",")[0], simple["seen_masked"]["ndcg@10"]) == (
        "co-occurrence",
        1,
    )
    assert simple["gain"]["mean"] == pytest.approx(result["seen_masked"]["ndcg@10"] - 1)
    assert "worse than the best simple recommender, co-occurrence" in result["verdict"]


@pytest.mark.parametrize("columns", [["user", "item", "time"], ["user", "item"]])
def test_a_test_file_of_last_events_gives_leave_one_out(cli, tmp_path, columns):
    lists = np.random.default_rng(0).zipf(1.5, (100, 5)) % 40
    events = frame([*lists.tolist(), range(40)]).to_pandas()
    last = ~events.duplicated("user", keep="last")
    events[last][columns].to_csv(tmp_path / "test.csv", index=False)
    events[~last].to_csv(tmp_path / "train.csv", index=False)
    words = [tmp_path / "train.csv", "--test", tmp_path / "test.csv", "--model=popular", "--json"]
    given, own = json.loads(cli("evaluate", *words)[1]), srplr.evaluate(events, "popular")
    assert given["protocol"]["cases"] == 101
    for view in ("seen_kept", "seen_masked"):
        assert given[view]["ndcg@10"] == pytest.approx(own[view]["ndcg@10"])


def test_test_events_that_leak_are_named():
    train = frame([["a", "b", "c"], ["a", "c"]], [[10, 20, 30], [10, 20]])
    test = frame([["c", "d"], ["b"]], [[30, 15], [40]])
    protocol = srplr.evaluate(train, "popular", test=test)["protocol"]
    assert [protocol[k] for k in ("cases", "also_in_training", "before_own_training")] == [2, 1, 1]
    with pytest.raises(DataError, match="No test event is left"):
        srplr.evaluate(train, "popular", test=train)
    with pytest.raises(DataError, match="No item of the test events"):
        srplr.evaluate(train, "popular", test=frame([["x"]], [[50]]))
    with pytest.raises(SettingsError, match="split of their own"):
        srplr.evaluate(train, "popular", test=test, cut=0.5)


def test_only_the_target_events_are_scored_and_nothing_after_them_is_seen():
    events = frame(
        [list("abcde"), list("abc"), list("abc")], [[1, 2, 3, 60, 61], *[[1, 2, 60]] * 2]
    )
    kinds = ["view", "view", "view", "buy", "view", "buy", "view", "view", *["view"] * 3]
    log = read_log(events.append_column("event_type", [kinds]))
    for split in ({}, {"cut": CUT}):
        protocol = make_protocol(log, **split, target_events=["Buy"])
        assert protocol.cases.histories.lengths.tolist() == [3]
        assert events_of(protocol.visible)["u0"] == list("abc")
    with pytest.raises(DataError, match="The types are"):
        make_protocol(log, target_events=["purchase"])
