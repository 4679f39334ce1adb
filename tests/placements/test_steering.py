"""Dislikes and queries on a log with planted tastes and no negative events."""

from itertools import permutations

import numpy as np
import pyarrow as pa
import pytest
from support import TINY, frame

from srplr import Category, Item, Recommender
from srplr.errors import RequestError

TASTES = "abcdef"
PAIRS = list(permutations(TASTES, 2))[::3]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Items a0..a19 belong to taste a, and so on. ab0..ab5 belong to both a and b."""
    rng = np.random.default_rng(0)
    shelves = {
        t: [f"{t}{n}" for n in range(20)] + [f"ab{n}" for n in range(6 * (t in "ab"))]
        for t in TASTES
    }
    lists = []
    for user in range(1200):
        own = sorted(
            {item for taste in rng.choice([*TASTES], 1 + user % 2) for item in shelves[taste]}
        )
        lists.append(rng.choice(own, 8, replace=False))
    names = sorted({item for shelf in shelves.values() for item in shelf})
    categories = ["|".join(f"Taste {t}" for t in name.rstrip("0123456789")) for name in names]
    titles = ["Twin" if name in ("e1", "e2") else f"The {name}" for name in names]
    items = pa.table({"item": names, "title": titles, "category": categories})
    folder = tmp_path_factory.mktemp("tastes")
    Recommender(**TINY, epochs=8).fit(frame(lists), items, out=folder)
    return Recommender.load(folder)


def share(answer, taste):
    return np.mean([item.rstrip("0123456789") == taste for item in answer.ids])


def test_a_dislike_at_least_halves_its_taste(model):
    for first, second in PAIRS:
        history = [f"{first}1", f"{second}1", f"{first}2", f"{second}2"]
        before = {t: share(model.recommend(history, exclude=[f"{t}3"]), t) for t in (first, second)}
        taste = max(before, key=before.get)
        after = model.recommend(history, dislikes=[f"{taste}3"])
        assert before[taste] >= 0.2
        assert share(after, taste) <= before[taste] / 2
        assert f"{taste}3" not in after.ids


def test_or_returns_both_tastes(model):
    for first, second in PAIRS:
        answer = model.recommend(query=f"{first}4 OR {second}4")
        assert min(sum(t in item for item in answer.ids) for t in (first, second)) >= 4
        assert [e.score for e in answer] == sorted((e.score for e in answer), reverse=True)


def test_and_favours_items_of_both_tastes(model):
    both, alone = (share(model.recommend(query=q, k=6), "ab") for q in ("a4 AND b4", "a4"))
    assert both >= 0.8 > alone
    assert model.recommend(query="b4 AND a4") == model.recommend(query="a4 AND b4")


def test_and_not_lowers_the_items_near_its_operand(model):
    before, after = (model.recommend(query=q, k=20) for q in ("ab0", "ab0 AND NOT b4"))
    assert share(after, "b") <= 0.1 < share(before, "b")
    assert share(after, "a") > share(before, "a")


def test_or_gives_each_item_the_score_of_its_own_branch(model):
    alone = {e.item: e.score for q in ("c4", "d4") for e in model.recommend(query=q, k=15)}
    answer = model.recommend(query="c4 OR d4")
    assert [e.score for e in answer] == pytest.approx(
        [alone[item] for item in answer.ids], abs=1e-4
    )


def test_a_close_dislike_does_not_wipe_out_the_like(model):
    for taste in "cdef":
        assert share(model.recommend([f"{taste}1"], dislikes=[f"{taste}2"]), taste) >= 0.9


def test_a_chance_is_stated_only_for_the_models_own_list(model):
    assert 0 < model.recommend(["c1"]).confidence < 1
    wishes = {"dislikes": ["c2"]}, {"query": "d1"}, {"cart": ["c3"]}, {"seen": "only"}
    for wish in (*wishes, {"exclude": ["c2"]}, {"categories": ["Taste d"]}, {"max_seen": 0}):
        assert model.recommend(["c1"], **wish).confidence is None


def test_the_most_that_a_request_may_ask_is_answered(store):
    names = store.search("", 216)
    query = " OR ".join(hit["item"] for hit in names[200:])
    disliked = [hit["item"] for hit in names[:200]]
    answer = store.recommend(user="u1", dislikes=disliked, query=query, k=1000)
    assert len(set(answer.ids)) == len(answer) == 600 - 216


def test_a_query_steers_a_history(model):
    assert share(model.recommend(["c1", "c2"], query="d1"), "d") > share(
        model.recommend(["c1", "c2"]), "d"
    )


def test_titles_categories_and_python_operators(model):
    built = (Item("THE\u00a0 A1") | Item("c1")) & ~Category("taste b")
    answer = model.recommend(query=built, k=200)
    assert answer == model.recommend(query='(a1 OR "The c1") AND NOT "Taste b"', k=200)
    assert len(answer) == 126 - 26 - 2
    assert share(model.recommend(["a1"], query='category:"Taste f"'), "f") == 1
    assert not model.recommend(query="a1 AND NOT a1", allow=["a1"]).ids


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ('"Teh a11"', 'Did you mean "The a11"'),
        ("twin", "ambiguous.*id:e"),
        ("category:Tastea", '"Taste a"'),
    ],
)
def test_an_unclear_operand_is_explained(model, query, message):
    with pytest.raises(RequestError, match=message):
        model.recommend(query=query)


def test_the_taste_moves_with_a_dislike(model):
    alone, negated = model.taste(["a1"]), model.taste(dislikes=["a1"])
    assert negated.mean.tolist() == pytest.approx((1 - alone.mean).tolist(), abs=1e-5)


def test_logged_dislikes_are_learned_and_never_served():
    rng = np.random.default_rng(0)
    rows = []
    for user in range(600):  # whoever dislikes the first item of a taste goes on to the other one
        tried, liked = "ab"[user % 2], user % 4 < 2
        later = rng.choice(range(1, 12), 4, replace=False)
        rows += [(user, f"{tried}0", 5 if liked else 1)]
        rows += [(user, f"{tried if liked else 'ba'[user % 2]}{n}", 4) for n in later]
    rows += [("fan", "a0", 5), ("critic", "a0", 1)]
    log = pa.Table.from_pylist([{"user": str(u), "item": i, "rating": r} for u, i, r in rows])
    model = Recommender("sasrec-l", **TINY, epochs=15, batch_size=128, dislike_rating=2).fit(log)
    assert (
        share(model.recommend(user="fan"), "a")
        > 0.8
        > 0.2
        > share(model.recommend(user="critic"), "a")
    )
    assert "a0" not in model.recommend(user="critic", k=99, seen="keep").ids


def test_an_item_that_many_dislike_falls_furthest_for_a_critical_user():
    """`risky` and `safe` are liked equally often, so only the logged dislikes tell them apart."""
    rows = [
        (f"{item}{n}", i, 5) for item in ("safe", "risky") for n in range(9) for i in ("x", item)
    ]
    rows += [(f"sorry{n}", "risky", 1) for n in range(9)]
    rows += [("critic", f"other{n}", 1) for n in range(4)] + [("critic", "x", 5), ("fan", "x", 5)]
    log = pa.Table.from_pylist([{"user": u, "item": i, "rating": r} for u, i, r in rows])
    model = Recommender("rules", dislike_rating=2).fit(log)

    def lead(user):
        scores = {entry.item: entry.score for entry in model.recommend(user=user)}
        return scores["safe"] - scores["risky"]

    assert lead("critic") > lead("fan") + 0.3 > 0.6
