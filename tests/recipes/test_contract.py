"""What every model must do."""

import re
from pathlib import Path

import pytest
from support import TINY, frame, ring, same_weights

from srplr import Recommender
from srplr.recipes import RECIPES, applicable

QUICK = TINY | {"epochs": 8, "batch_size": 128, "learning_rate": 0.01, "dropout": 0.1}


@pytest.mark.parametrize("name", list(RECIPES))
def test_a_model_learns_saves_loads_updates_and_forgets(name, tmp_path):
    slower = (
        {"epochs": 15, "max_history": 2, "learning_rate": 0.003} if name in ("linn", "ncr") else {}
    )
    model = Recommender(**applicable({"model": name} | QUICK | slower)).fit(frame(ring()))
    model.save(tmp_path)
    loaded = Recommender.load(tmp_path)

    histories = [[start, start + 1, start + 2] for start in range(25)]
    answers = loaded.recommend_many({"history": history, "k": 3} for history in histories)
    assert answers == model.recommend_many({"history": history, "k": 3} for history in histories)
    assert all(not set(map(str, h)) & set(a.ids) for h, a in zip(histories, answers, strict=True))
    hits = sum(str(h[-1] + 1) in a.ids for h, a in zip(histories, answers, strict=True))
    assert hits >= 18 if name != "popular" else hits < 8

    whole = loaded.recommend(user="u0", k=99, explain=True)
    assert len(set(whole.ids)) == len(whole) == 24
    assert [e.score for e in whole] == sorted((e.score for e in whole), reverse=True)
    assert 0 < answers[0].confidence < 1

    loaded.update(frame([[]] * 200 + [[1, 2, "new"]] * 300))
    loaded.forget("u0")
    loaded.save(tmp_path)
    assert "new" in Recommender.load(tmp_path).recommend([1, 2], k=3).ids


@pytest.mark.parametrize("name", ["auto", "sasrec-l", "duorec", "ncr"])
def test_the_seed_decides_the_result(name):
    log = frame(ring(users=60))
    first, again, other = (Recommender(name, **TINY, epochs=2, seed=s).fit(log) for s in (1, 1, 2))
    assert same_weights(first, again)
    assert not same_weights(first, other)


@pytest.mark.parametrize(
    "variant",
    [
        {"attention": False},
        {"not_operands": 0},
        {"features": False},
        {"mask_rate": 0.3},
        {"negatives": 8, "sparse": True},
    ],
    ids=str,
)
def test_variants_learn(variant):
    model = Recommender("sasrec-l", **QUICK | variant).fit(frame(ring()))
    assert model.state.check["ndcg@10"] > 2 * model.state.check["popular"]


def test_the_documented_encoder_example_runs(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "models.md").read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    frame(ring()).to_pandas().to_csv("events.csv", index=False)
    names = {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    assert "5" in Recommender.load("model").recommend([2, 3, 4], k=3).ids
