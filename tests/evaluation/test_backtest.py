import json

import numpy as np
import pandas as pd
import pytest

import srplr
from srplr.errors import DataError, SettingsError
from srplr.evaluation.backtest.replay import Replay
from srplr.evaluation.backtest.showing import by_counting, by_model
from srplr.ingest.reader import read_log
from srplr.placements.request import Request
from srplr.progress import SILENT

START = 1_700_000_000


def news(count=2000, seed=0):
    """A new story takes over every 50 events. Readers also return to a page of their own."""
    rng = np.random.default_rng(seed)
    users, steps = rng.integers(150, size=count), np.arange(count)
    items = np.where(rng.random(count) < 0.7, steps // 50, 100 + users)
    return pd.DataFrame({"user": users, "item": items, "time": START + 600 * (steps // 2)})


def small_shop():
    """Ten events to learn from, with a > b > c in popularity, and then four cases."""
    past = [("ann", "a"), ("bob", "a"), ("cy", "a"), ("di", "a"), ("ed", "a")]
    past += [("bob", "b"), ("cy", "b"), ("di", "b"), ("bob", "c"), ("cy", "c")]
    later = [("ann", "c", 10), ("new", "a", 11), ("new", "b", 11), ("di", "z", 12), ("ed", "b", 13)]
    rows = [(*pair, hour) for hour, pair in enumerate(past)] + later
    events = pd.DataFrame(rows, columns=["user", "item", "time"])
    return events.assign(time=START + 3600 * events.time)


def on_small_shop(**options):
    return srplr.backtest(small_shop(), "popular", cut=str(START + 36_000), periods=1, **options)


def test_the_figures_are_those_worked_out_by_hand():
    groups, second = on_small_shop().groups, 1 / np.log2(3)
    found = {name: (own["cases"], own["model"]["ndcg@10"]) for name, own in groups.items()}
    assert found == {
        "all": (4, pytest.approx((second + 1 + 0 + 1) / 4)),
        "returning_visitors": (3, pytest.approx((second + 0 + 1) / 3)),
        "new_visitors": (1, pytest.approx(1)),
        "new_items": (1, 0),
    }
    assert groups["all"]["model"]["coverage"] == 3 / 4
    assert groups["all"]["rivals"]["popularity"]["gain"] == {"mean": 0, "low": 0, "high": 0}


@pytest.mark.parametrize(
    ("text", "cases", "hits"),
    [
        ("user,rank,item\nann,2,b\nann,1,c\ndi,1,gone\ndi,2,z\nstranger,1,a", 2, [1, 2]),
        ("user_id;item_id;score\nann;b;0,2\nann;c;0,9\nann;a;1,5", 1, [1]),  # ann has had a
        ("rank,item\n1,z\n2,z\n3,c", 4, [2, 1]),
        ("user,item\nann,c\n,z", 4, [1, 1]),
        (f"user,item,time\nann,b,{START}\nann,c,{START + 9}\nann,b,{START + 10**6}", 1, [1]),
    ],
)
def test_present_lists_are_scored_where_they_were_in_use(tmp_path, text, cases, hits):
    (tmp_path / "lists.csv").write_text(text + "\n")
    result = on_small_shop(lists=tmp_path / "lists.csv")
    theirs = result.lists["all"]["rivals"]["your lists"]["ndcg@10"]
    assert result.lists["all"]["cases"] == cases
    assert theirs == pytest.approx((1 / np.log2(np.array(hits) + 1)).sum() / cases)
    assert "your lists" in result.verdict


def test_the_products_own_lists_tie_with_it(cli, tmp_path):
    srplr.Recommender("popular").fit(small_shop()[:10], out=tmp_path / "model")
    cli("recommend", tmp_path / "model", "--all-users", "--out", tmp_path / "lists.csv")
    result = on_small_shop(lists=tmp_path / "lists.csv")
    assert result.lists["all"]["rivals"]["your lists"]["gain"] == {"mean": 0, "low": 0, "high": 0}
    assert "3 of 4 cases had a list" in str(result) and "yours filled 1.7" in str(result)


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"lists": pd.DataFrame({"user": ["ann"], "item": ["x"]})}, DataError, "No item of"),
        ({"lists": pd.DataFrame({"user": ["x"], "item": ["a"]})}, DataError, "No user of"),
        ({"lists": pd.DataFrame({"user": ["bob"], "item": ["a"]})}, DataError, "No replayed case"),
        ({"lists": pd.DataFrame({"user": ["ann"], "thing": ["a"]})}, DataError, "column 'item'"),
        ({"lists": pd.DataFrame({"item": ["a"], "rank": ["top"]})}, DataError, "column 'rank'"),
        ({"lists": pd.DataFrame({"acct": ["ann"], "item": ["a"]})}, DataError, "Rename 'acct'"),
        (
            {"lists": pd.DataFrame({"item": ["a", "b"], "rank": 1})},
            DataError,
            "two items at rank 1",
        ),
        ({"until": "2001-01-01"}, DataError, "nothing to score"),
        ({"time_column": "none"}, DataError, "needs a log with times"),
        ({"target_events": ["buy"]}, DataError, "No event has the type"),
        ({"cases": 0}, SettingsError, "at least one"),
    ],
)
def test_bad_input_is_refused_before_training(options, error, cause, monkeypatch):
    monkeypatch.delattr(srplr.Recommender, "fit")
    with pytest.raises(error, match=cause):
        on_small_shop(**options)


@pytest.mark.parametrize("live", [False, True])
def test_no_trend_depends_on_an_event_of_its_own_time_or_later(live):
    events, moment = news(400), START + 600 * 191
    other = events.copy()
    other.loc[other.time >= moment, "item"] = 100 + other.user % 7
    seen = []
    for frame in (events, other):
        replay = Replay.of(read_log(frame), 0.9, None, 2, live, (), 1000)
        shown = by_counting(replay, False, False, ())
        ids, users = np.array([*replay.log.items.ids, ""]), np.array(replay.log.users.ids)
        cases = zip(replay.times, users[replay.cases.histories.users], strict=True)
        rows = {case: row for row, case in enumerate(cases) if case[0] <= moment * 10**9}
        # The first places alone: further down, equal counts are ordered by the items' codes.
        names = [name for name in shown if name.startswith("trending")]
        seen.append(
            {
                (n, c): ids[shown[n].served[row, :2]].tolist()
                for n in names
                for c, row in rows.items()
            }
        )
    assert seen[0] == seen[1]
    assert max(case[0] for _, case in seen[0]) == moment * 10**9


@pytest.mark.parametrize("live", [False, True])
def test_the_model_is_told_a_users_earlier_events_and_none_of_the_same_time_or_later(live):
    events, asked = news(600).assign(user=lambda e: e.user % 9).drop_duplicates(), []

    class Watched(srplr.Recommender):
        def recommend_many(self, requests):
            requests, log = list(requests), self.state.log
            for request in map(Request.of, requests):
                own = log.events.owners == log.users.code(request.user)
                known = [*log.events.times[own], *(entry.time for entry in request.history)]
                earlier = events[
                    (events.user == int(request.user)) & (events.time < request.at / 1e9)
                ]
                assert known == (earlier.time * 10**9).tolist()
                assert log.events.times.max() < request.at
                asked.append(request)
            return super().recommend_many(requests)

    replay = Replay.of(read_log(events), 0.9, None, 2, live, (), 1000)
    by_model(Watched("popular", seen="mask").fit(replay.past()), replay, "", SILENT)
    assert len(asked) == len(replay.cases) > 40


def test_a_signal_is_left_out_with_its_settings():
    result = srplr.backtest(
        news(300), dim=8, epochs=1, periods=1, without=["rules", "repeats", "trend"]
    )
    assert result.signals["network"].keys() == {"all", "new_to_user"}


def test_the_tenth_before_the_last_is_scored_without_the_last():
    events = news(1000)
    whole = srplr.backtest(events, "popular", cut=0.8, until=0.9)
    shorter = srplr.backtest(events[:900], "popular", cut=str(events.time[800]))
    assert (whole.protocol["trained_on"], whole.protocol["replayed"]) == (800, 100)
    assert whole.groups["all"]["model"]["hit@10"] == shorter.groups["all"]["model"]["hit@10"]
    assert "worse than the best simple recommender" in whole.verdict


def test_live_events_find_a_story_that_the_nightly_update_misses():
    nightly, live = (
        srplr.backtest(news(1000), "rules", periods=1, live=live, signals=False).groups
        for live in (False, True)
    )
    assert nightly["new_to_user"]["model"]["hit@10"] < 0.1
    for own in (live["new_to_user"]["model"], live["new_to_user"]["rivals"]["trending"]):
        assert own["hit@10"] > 0.6


def test_only_target_events_make_cases():
    events = small_shop().assign(event_type=["view"] * 14 + ["buy"])
    result = srplr.backtest(events, "popular", cut=str(START + 36_000), target_events="buy")
    assert (result.protocol["cases"], result.groups["all"]["model"]["ndcg@10"]) == (1, 1)


def test_dislikes_are_no_targets_and_filtered_users_still_count():
    events = small_shop().assign(rating=[5] * 13 + [1, 5])  # di dislikes z
    options = {"dislike_rating": 2, "k_core": 2, "live": True}  # the core has neither ann nor ed
    result = srplr.backtest(events, "popular", cut=str(START + 36_000), periods=1, **options)
    assert (result.protocol["trained_on"], result.protocol["cases"]) == (8, 3)
    assert result.groups["all"]["model"]["hit@10"] == 1


def test_the_command_reports_the_planted_signal(cli, tmp_path):
    news().to_csv(tmp_path / "events.csv", index=False)
    words, report = "--model rules --without rules --periods 4 --cut 0.8", tmp_path / "report.html"
    status, out, _ = cli(
        "backtest", tmp_path / "events.csv", *words.split(), "--json", "--report", report
    )
    result, page = json.loads(out), report.read_text("utf-8")
    assert status == 0
    assert set(result["signals"]) == {"repeats", "discoveries", "trend"}
    assert result["signals"]["repeats"]["all"]["low"] > 0
    assert (
        sum(period["cases"] for period in result["periods"]["all"]) == result["protocol"]["cases"]
    )
    assert result["verdict"] in page and page.count("<img") == 2
