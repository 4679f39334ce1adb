"""Filters, quotas, fallbacks and confidence."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import frame, ring

from srplr import Recommender
from srplr.data.synthetic import shop
from srplr.errors import RequestError
from srplr.pipeline.confidence import Calibration
from srplr.pipeline.pipeline import POOL
from srplr.placements import engine

ITEMS = [f"s{shelf}-{n}" for shelf in range(12) for n in range(50)]
some = st.lists(st.sampled_from(ITEMS), max_size=30)


def scores(answer):
    return {entry.item: entry.score for entry in answer}


@given(some, some, some, st.integers(1, 40))
def test_filters_apply_before_the_cut(store, history, exclude, allow, k):
    """Most of the allowed items are far outside the pool of an unfiltered request."""
    everything = scores(store.recommend(history, k=999, seen="mask"))
    assert everything.keys() == set(ITEMS) - set(history)
    assert len(everything) > 5 * POOL
    left = {item: s for item, s in everything.items() if item in allow and item not in exclude}
    answer = store.recommend(history, exclude=exclude, allow=allow, k=k, seen="mask")
    assert [left[item] for item in answer.ids] == pytest.approx([*left.values()][:k], abs=1e-4)


def test_excluding_more_than_the_pool_still_fills_the_list(store):
    best = store.recommend(user="u1", k=4 * POOL).ids
    answer = store.recommend(user="u1", exclude=best)
    assert len(answer) == 10
    assert not set(answer.ids) & set(best)


def test_a_cap_per_category_reaches_as_deep_as_it_must(store):
    answer = store.recommend(user="u1", k=30, max_per_category=2)
    assert set(Counter(entry.categories[0] for entry in answer).values()) == {2}
    assert len(answer) == 24
    assert answer.ids[:2] == store.recommend(user="u1", k=2).ids


def test_a_cap_counts_spellings_of_one_category_together():
    spellings = ["Board games", "board  games", "BOARD\u00a0GAMES"]
    items = pa.table({"item": list(map(str, range(30))), "category": spellings * 10})
    model = Recommender("popular").fit(frame(ring()), items)
    assert len(model.recommend(["0"], max_per_category=2).ids) == 2


def test_categories_and_candidates(store):
    assert {e.categories[0] for e in store.recommend(user="u1", categories=["shelf 7"])} == {
        "Shelf 7"
    }
    ranked = store.recommend(user="u1", candidates=["s7-3", "s1-0", "s7-3", "ghost"])
    assert (ranked.ids, ranked.ignored) == (["s1-0", "s7-3"], ["ghost"])


def test_buy_it_again_and_a_quota_of_repeats(store, store_data):
    events = store_data[0].to_pandas()
    own = set(events.item[events.user == "u5"])
    again = store.recommend(user="u5", seen="only", k=99)
    assert set(again.ids) == own
    new = store.recommend(user="u5", seen="mask")
    assert len(own & set(store.recommend(user="u5").ids)) > 3
    for most in (0, 1, 3):
        answer = store.recommend(user="u5", max_seen=most)
        assert set(answer.ids) == {*again.ids[:most], *new.ids[: 10 - most]}
    nobody = store.recommend(user="nobody", seen="only")
    assert (nobody.ids, nobody.fallback) == ([], None)


def test_a_boost_is_the_stated_factor(store):
    plain = scores(store.recommend(user="u1", k=600))
    boosted = scores(store.recommend(user="u1", k=600, boost={"price > 40": 3, "text:red": 0.5}))
    for item, score in boosted.items():
        n = int(item.split("-")[1])
        factor = (3 if n >= 40 else 1) * (0.5 if n % 2 else 1)
        assert score - plain[item] == pytest.approx(np.log(factor), abs=1e-4)


def test_variety_separates_twins():
    """Clocks come in four colours, which the same people buy. Lamps and rugs sell a little less."""
    kinds = ["clock"] * 70 + ["lamp"] * 55 + ["rug"] * 45 + [f"other{n}" for n in range(12)] * 5
    lists = [[f"{kind}-{colour}" for colour in range(4)] for kind in kinds]
    model = Recommender("popular").fit(frame(lists))

    def kinds_listed(variety):
        return [item.split("-")[0] for item in model.recommend(k=3, variety=variety).ids]

    assert kinds_listed(0) == kinds_listed(0.01) == ["clock"] * 3
    assert kinds_listed(0.5) == ["clock", "lamp", "rug"]


def test_unknowns_get_a_labelled_fallback_and_do_not_abort_a_batch(store):
    requests = [{"user": "nobody"}, {"history": ["a ghost"]}, {}, {"history": ["a ghost", "s1-1"]}]
    answers = store.recommend_many(requests)
    causes = [a.fallback and a.fallback.removeprefix("popularity: ") for a in answers]
    assert causes == ["unknown user", "no known items", "empty history", None]
    assert [a.ignored for a in answers] == [[], ["a ghost"], [], ["a ghost"]]
    assert answers[0].ids == answers[1].ids == answers[2].ids == store.trending().ids
    assert all(item.endswith("-0") for item in answers[0].ids[:5])


def test_an_unknown_id_is_repeated_only_to_its_owner_and_only_if_it_may_be(store):
    mine, theirs = store.recommend_many({"history": h, "k": 999} for h in (["fresh"], ["s1-1"]))
    assert "fresh" in mine.ids
    assert "fresh" not in theirs.ids
    assert "fresh" in store.recommend(["fresh"], k=999, exclude=["s1-1"], dislikes=["s2-2"]).ids
    for rule in ({"exclude": ["fresh"]}, {"where": "in_stock"}, {"seen": "mask"}):
        assert "fresh" not in store.recommend(["fresh"], k=999, **rule).ids


def test_a_user_is_their_events(store, store_data):
    events, at = store_data[0].to_pandas(), "2024-06-01"
    for user in ("u1", "u2", "u30"):
        history = events[events.user == user][["item", "time"]].to_dict("records")
        stored, given = store.recommend(user=user, at=at), store.recommend(history, at=at)
        assert scores(given) == pytest.approx(scores(stored), abs=1e-4)


RULES = [
    {},
    {"dislikes": ["s1-2"], "where": "price < 30"},
    {"query": "s1-2 OR text:red", "max_seen": 1},
    {"cart": ["s3-4"], "variety": 0.4},
    {"seen": "only", "boost": {"in_stock": 2}},
]


@pytest.mark.parametrize("rules", RULES, ids=str)
def test_one_by_one_together_and_in_bulk_agree(store, rules, monkeypatch):
    users, calls, rank = ["u1", "u2", "nobody", "u13"], [], engine.rank
    alone = [store.recommend(user=user, k=5, **rules) for user in users]
    monkeypatch.setattr(engine, "rank", lambda *given: calls.append(1) or rank(*given))
    together = store.recommend_many({"user": user, "k": 5} | rules for user in users)
    table = store.recommend_all(users, k=5, **rules).to_pandas()
    assert len(calls) == 1
    for user, first, second in zip(users, alone, together, strict=True):
        expected = pytest.approx([entry.score for entry in first], abs=1e-4)
        assert [entry.score for entry in second] == expected
        assert table.score[table.user == user].tolist() == expected


@pytest.mark.parametrize(
    "request_",
    [
        {"k": 0},
        {"history": [None]},
        {"history": [{"item": "a", "time": "soon"}]},
        {"history": [{"id": "a"}]},
        {"at": "yesterday"},
        {"dislike": ["x"]},
        {"categories": ["Toys"]},
        {"boost": {"in_stock": 0}},
        {"boost": {"colour = red": 2}},
        {"variety": 1.5},
        {"max_seen": -1},
        {"query": "text:unheard"},
    ],
    ids=str,
)
def test_a_bad_request_names_its_field(store, request_):
    with pytest.raises(RequestError) as raised:
        store.recommend(**request_)
    assert [raised.value.field] == list(request_)


@pytest.mark.parametrize("k", [1, 10])
def test_confidence_is_calibrated_on_new_shoppers(shop_model, k):
    events = shop(users=1000, seed=1)[0].rename_columns(["user", "item", "time"]).to_pandas()
    rows = [own[["item", "time"]].to_dict("records") for _, own in events.groupby("user")]
    cases = [(row, 1 + number % (len(row) - 1)) for number, row in enumerate(rows)]
    requests = ({"history": row[:cut], "at": row[cut]["time"], "k": k} for row, cut in cases)
    answers = shop_model.recommend_many(requests)
    hits = [row[cut]["item"] in a.ids for (row, cut), a in zip(cases, answers, strict=True)]
    assert np.mean([a.confidence for a in answers]) == pytest.approx(np.mean(hits), rel=0.2)


def test_sharper_scores_alone_do_not_raise_the_confidence():
    before = np.random.default_rng(0).normal(-6, 1, (500, 1)) - np.arange(10) / 5
    after, calibration = before + 0.5, Calibration((0.2, 0.9, 0.0))
    assert calibration(after).mean() > 1.4 * calibration(before).mean()
    carried = calibration.carried_over(before, after)
    assert carried(after).mean() == pytest.approx(calibration(before).mean(), rel=0.03)
