"""The default model on logs with real times."""

from datetime import UTC, datetime
from functools import partial

import numpy as np
import pandas as pd
import pytest
from support import TINY, events_of

from srplr import Recommender
from srplr.errors import DataError
from srplr.pipeline.pipeline import Pipeline
from srplr.pipeline.ranker_training import RankingExamples
from srplr.recipes import RECIPES, replay
from srplr.recipes.checking import Check
from srplr.signals.network import NetworkSignal

START, DAY = 1_700_000_000, 86_400


def newspaper(days=60, visits=60, seed=0):
    """Five stories appear each day, and are read for two days. Each reader has one daily column."""
    rng, rows = np.random.default_rng(seed), []
    for day in range(days):
        for user in rng.choice(300, visits, replace=False):
            time = START + day * DAY + int(rng.integers(DAY - 100))
            story = f"story-{max(day - (rng.random() < 0.3), 0)}-{rng.integers(5)}"
            rows += [
                (f"u{user}", story, time, "read"),
                (f"u{user}", f"column-{user % 20}", time + 60, "buy"),
            ]
    return pd.DataFrame(rows, columns=["user", "item", "time", "event"])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("news")
    Recommender(**TINY, epochs=3).fit(newspaper(), out=folder)
    return folder


@pytest.fixture
def model(folder):
    return Recommender.load(folder)


def days_of_best_stories(model, **request):
    columns = [f"column-{number}" for number in range(20)]
    return {
        int(item.split("-")[1]) for item in model.recommend(k=5, exclude=columns, **request).ids
    }


@pytest.mark.parametrize("at", [None, START + 60 * DAY, "2031-01-01"])
def test_a_new_visitor_gets_what_is_popular_now_however_late_the_clock(model, at):
    assert model.info()["settings"]["replay"]
    assert days_of_best_stories(model, at=at) <= {58, 59}


def test_the_time_since_the_last_event_decides_the_list(model):
    end = START + 60 * DAY
    history = [("story-55-1", end - 5 * DAY), ("column-3", end - 5 * DAY + 60), ("story-59-1", end)]
    entries = [{"item": item, "time": time} for item, time in history]
    assert model.recommend(entries, at=end + 60).ids[0] == "column-3"
    assert model.recommend(entries[:2], at=end).ids[0].startswith("story-5")
    iso = [e | {"time": datetime.fromtimestamp(e["time"], UTC).isoformat()} for e in entries]
    assert model.recommend(iso[::-1], at=end + 60) == model.recommend(entries, at=end + 60)


def test_an_item_that_the_model_never_met_can_be_repeated():
    rng = np.random.default_rng(0)
    rows = [
        (f"u{visit % 200}", item, START + 3600 * visit + 60 * place)
        for visit in range(800)
        for place, item in enumerate([f"own{visit}", f"i{rng.integers(30)}", f"own{visit}"])
    ]
    model = Recommender("rules").fit(pd.DataFrame(rows, columns=["user", "item", "time"]))
    now = START + 3600 * 801
    history = [{"item": "fresh", "time": now - 120}, {"item": "i1", "time": now - 60}]
    assert model.recommend(history, at=now).ids[0] == "fresh"
    assert "fresh" not in model.recommend(history, at=now, seen="mask").ids


def test_observed_events_count_at_once_and_never_twice(model, tmp_path):
    later = newspaper(days=62).query(f"time >= {START + 60 * DAY}")
    rows, events = (
        later.rename(columns={"event": "type"}).to_dict("records"),
        model.info()["events"],
    )
    rows.append({"user": "newcomer", "item": "story-61-0", "time": START + 62 * DAY - 9})
    change = model.observe(rows)
    assert (change["new_events"], change["new_users"], change["new_items"]) == (241, 1, 10)
    assert days_of_best_stories(model) <= {60, 61}
    assert model.recommend(user="newcomer").fallback is None
    assert model.observe(later)["left_out"] == {"already in the model": 240}

    before = model.recommend(user=rows[0]["user"])
    model.save(tmp_path)
    model = Recommender.load(tmp_path)
    assert model.recommend(user=rows[0]["user"]) == before
    assert model.state.log.events.pending.sum() == 241
    assert model.update(later)["new_events"] == 0
    log, signals = model.state.log, model.state.pipeline.signals
    assert len(log.events) == signals["popularity"].counts.sum() == events + 241
    assert not log.events.pending.any()
    assert signals["network"].trained.all()


def test_observing_in_pieces_gives_the_lists_of_observing_at_once(folder):
    later = newspaper(days=61).query(f"time >= {START + 60 * DAY}").sort_values("time")
    whole, pieces = Recommender.load(folder), Recommender.load(folder)
    whole.observe(later)
    for row in later.rename(columns={"event": "type"}).to_dict("records"):
        pieces.observe([row])
    for user in later.user[:10]:
        a, b = ({e.item: e.score for e in m.recommend(user=user)} for m in (whole, pieces))
        assert a == pytest.approx(b, abs=1e-3)


def test_a_bad_event_changes_nothing(model):
    before = model.info()
    with pytest.raises(DataError, match="Event 2"):
        model.observe(
            [{"user": "a", "item": "x"}, {"user": "a", "item": "x", "time": "2200-01-01"}]
        )
    assert model.info() == before


def test_one_event_years_later_does_not_wipe_out_the_trends(model):
    model.observe([{"user": "late", "item": "story-59-0", "time": START + 900 * DAY}])
    assert days_of_best_stories(model) <= {58, 59}


def test_no_signal_sees_an_event_of_the_same_or_a_later_time(monkeypatch):
    """Times are cut to hours, so that many events share one."""
    newest, margins = [0], []

    def watch(owner, name, times_of):
        original = getattr(owner, name)

        def watched(self, given, *rest):
            times_of(given, *rest)
            return original(self, given, *rest)

        monkeypatch.setattr(owner, name, watched)

    def unwatched(make):  # the simple rivals count for themselves
        def made(*given):
            counts = make(*given)
            counts.observe = partial(observe, counts)
            return counts

        observe = Pipeline.observe
        return made

    def saw(events):
        newest[0] = max(newest[0], events.times.max())

    def asked(_, cases, *rest):
        histories = cases.histories
        rows, events = histories.events()
        margins.extend(histories.at - newest[0])
        margins.extend(histories.at[rows] - histories.source.times[events])

    monkeypatch.setattr(replay, "counted", unwatched(replay.counted))
    watch(Pipeline, "observe", lambda events, _: saw(events))
    watch(NetworkSignal, "learn", lambda log, *_: saw(log.events))
    for kind in RECIPES["auto"].signals:
        watch(kind, "fit", lambda log, _: saw(log.events))
    watch(RankingExamples, "add", asked)
    watch(Check, "add", asked)
    log = newspaper(days=20)
    log["time"] += np.where(log.event == "buy", 3600, 0) - log.time % 3600
    Recommender(**TINY, epochs=1).fit(log)
    assert len(margins) > 1000
    assert min(margins) > 0
    assert newest[0] == log.time.max() * 10**9


def test_target_events_are_predicted_and_the_others_are_evidence():
    log = newspaper(days=20)
    model, history = Recommender("rules", target_events=["BUY"]).fit(log), {"user": "u3", "k": 1}
    assert model.recommend(**history).ids == ["column-3"]
    assert Recommender("rules").fit(log).recommend(**history).ids[0].startswith("story")
    assert len(events_of(model.state.log)["u3"]) == (log.user == "u3").sum()
    with pytest.raises(DataError, match=r"The types are: .*buy"):
        Recommender("rules", target_events=["purchase"]).fit(log)


def test_an_update_is_checked_by_the_model_as_it_was(model):
    rows = [
        (f"n{u}", f"unheard-{s}", START + 61 * DAY + s, "read") for u in range(50) for s in (1, 2)
    ]
    model.update(pd.DataFrame(rows, columns=["user", "item", "time", "event"]))
    assert (model.info()["check"]["cases"], model.info()["check"]["ndcg@10"]) == (100, 0)


def test_a_request_from_before_a_users_events_is_for_just_after_them(model):
    last = int(newspaper().query("user == 'u3'").time.max())
    assert model.recommend(user="u3", at=START - DAY) == model.recommend(user="u3", at=last)
    assert model.recommend(["story-59-0"], at=START).items[0].score < 0
