"""Business rules, fallbacks, reasons and confidence, on the synthetic shop."""

import csv
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import events_of, frame, ring

from srplr import Recommender
from srplr.data.synthetic import shop
from srplr.errors import RequestError
from srplr.pipeline.confidence import Calibration
from srplr.placements import list_files

ITEMS = shop(users=1)[1]["item_id"].to_pylist()
some = st.lists(st.sampled_from(ITEMS), max_size=30)


@given(some, some, st.none() | some, st.integers(1, 120))
def test_filters_apply_before_the_cut(shop_model, history, exclude, allow, k):
    everything = shop_model.recommend(history, k=999)
    assert sorted(everything.ids) == sorted(set(ITEMS) - set(history))
    left = {
        e.item: e.score
        for e in everything
        if e.item not in exclude and e.item in (ITEMS if allow is None else allow)
    }
    answer = shop_model.recommend(history, exclude=exclude, allow=allow, k=k)
    assert [left[item] for item in answer.ids] == pytest.approx([*left.values()][:k], abs=1e-4)


def test_a_cap_counts_spellings_of_one_category_together():
    spellings = ["Board games", "board  games", "BOARD\u00a0GAMES"]
    items = pa.table({"item": list(map(str, range(30))), "category": spellings * 10})
    model = Recommender("popular").fit(frame(ring()), items)
    assert len(model.recommend(["0"], max_per_category=2).ids) == 2


def test_categories_and_candidates(shop_model):
    assert {e.categories[0] for e in shop_model.recommend(["laptop"], categories=["garden"])} == {
        "Garden"
    }
    ranked = shop_model.recommend(["laptop"], candidates=["hose", "keyboard", "hose", "ghost"])
    assert (ranked.ids, ranked.ignored) == (["keyboard", "hose"], ["ghost"])


def test_unknowns_get_a_labelled_fallback_and_do_not_abort_a_batch(shop_model, shop_tables):
    requests = [{"user": "nobody"}, {"history": ["ghost"]}, {}, {"history": ["ghost", "laptop"]}]
    answers = shop_model.recommend_many(requests)
    causes = [a.fallback and a.fallback.removeprefix("popularity: ") for a in answers]
    assert causes == ["unknown user", "no known items", "empty history", None]
    assert [a.ignored for a in answers] == [[], ["ghost"], [], ["ghost"]]
    assert answers[0].ids[0] == Counter(shop_tables[0]["item_id"].to_pylist()).most_common(1)[0][0]
    table = shop_model.recommend_all(["nobody", "shopper-1"], k=1)
    assert table["fallback"].to_pylist() == [True, False]


def test_a_user_is_their_whole_history(shop_model):
    table = shop_model.recommend_all(k=5).to_pandas().groupby("user")["item"].agg(list)
    for user, history in list(events_of(shop_model.state.log).items())[:20]:
        assert (
            shop_model.recommend(user=user, k=5).ids
            == shop_model.recommend(history, k=5).ids
            == table[user]
        )


def test_similar_items_share_the_aisle(shop_model):
    similar = shop_model.similar_items("Tent", k=5)
    assert "tent" not in similar.ids
    assert {entry.categories[0] for entry in similar} == {"Camping"}


@pytest.mark.parametrize(
    "request_", [{"k": 0}, {"history": [None]}, {"dislike": ["x"]}, {"categories": ["Toys"]}]
)
def test_a_bad_request_names_its_field(shop_model, request_):
    with pytest.raises(RequestError) as raised:
        shop_model.recommend(**request_)
    assert [raised.value.field] == list(request_)


def test_reasons_are_real_effects_and_true_counts(shop_model):
    history, people = ["tent", "kettle", "laptop"], events_of(shop_model.state.log).values()

    def score(items, target, **steering):
        return shop_model.recommend(items, candidates=[target], **steering)[0].score

    answer = shop_model.recommend(history, dislikes=["webcam"], explain=True, k=30)
    assert answer.ids == shop_model.recommend(history, dislikes=["webcam"], k=30).ids
    kinds = Counter()
    for entry in answer:
        for reason in entry.reasons:
            kinds[reason.kind] += 1
            if reason.kind == "event":
                without = score(
                    [i for i in history if i != reason.item], entry.item, dislikes=["webcam"]
                )
                assert reason.amount == pytest.approx(entry.score - without, abs=1e-3)
            if reason.kind == "dislike":
                assert reason.amount == pytest.approx(
                    entry.score - score(history, entry.item), abs=1e-3
                )
            if reason.kind == "rule":
                after = [row[row.index(reason.item) :] for row in people if reason.item in row]
                assert (reason.count, reason.out_of) == (
                    sum(entry.item in row for row in after),
                    len(after),
                )
    assert min(kinds["event"], kinds["rule"], kinds["dislike"]) > 0


@pytest.mark.parametrize("k", [1, 10])
def test_confidence_is_calibrated_on_new_shoppers(shop_model, k):
    baskets = shop(users=1500, seed=1)[0].to_pandas().groupby("user_id")["item_id"].agg(list)
    answers = shop_model.recommend_many({"history": row[:-1], "k": k} for row in baskets)
    predicted = np.array([answer.confidence for answer in answers])
    hits = np.array([row[-1] in answer.ids for row, answer in zip(baskets, answers, strict=True)])
    for half in np.array_split(np.argsort(predicted), 2):
        assert predicted[half].mean() == pytest.approx(hits[half].mean(), abs=0.08)


def test_formulas_stay_text_in_csv_and_exact_in_parquet(tmp_path):
    names = ["=1+1", "-5", "@SUM(A1)", "007", 'a,"b"']
    items = pa.table({"item": names, "title": ["+cmd|' /c'!A1"] * 5})
    model = Recommender("popular").fit(frame([names, ["other"]]), items)
    for name in ("out.csv", "out.parquet"):
        list_files.write(model.stream(["u1"]), tmp_path / name)
    with (tmp_path / "out.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert {row["item"] for row in rows} == {"'=1+1", "-5", "'@SUM(A1)", "007", 'a,"b"'}
    assert {row["title"][:2] for row in rows} == {"'+"}
    assert set(pyarrow.parquet.read_table(tmp_path / "out.parquet")["item"].to_pylist()) == set(
        names
    )


def test_sharper_scores_alone_do_not_raise_the_confidence():
    before = np.random.default_rng(0).normal(-6, 1, (500, 1)) - np.arange(10) / 5
    after, calibration = before + 0.5, Calibration((0.2, 0.9, 0.0))
    assert calibration(after).mean() > 1.4 * calibration(before).mean()
    carried = calibration.carried_over(before, after)
    assert carried(after).mean() == pytest.approx(calibration(before).mean(), rel=0.03)
