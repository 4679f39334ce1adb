import numpy as np
import pytest
from support import TINY, frame, ring

from srplr import Recommender
from srplr.errors import DataError, SettingsError, TrainingError
from srplr.nn import loop
from srplr.recipes import stages


@pytest.mark.parametrize("name", ["auto", "rules"])
def test_a_tiny_log_gives_a_sensible_model(name):
    model = Recommender(name).fit(frame([list("abc"), list("abd"), list("ecd"), list("fg")]))
    assert model.state.check is None
    assert [model.recommend([item], k=1).ids for item in "af"] == [["b"], ["g"]]


def test_a_log_without_order_is_refused():
    with pytest.raises(DataError, match="no order to learn"):
        Recommender().fit(frame([["a"], ["b"]]))


@pytest.mark.parametrize("refit", [True, False])
def test_the_saved_model_has_learned_the_newest_events(refit):
    lists = [[*walk, f"end-{walk[-1]}"] for walk in ring(items=20)]
    model = Recommender(**TINY, epochs=3, refit=refit).fit(frame(lists))
    assert ("end-7" in model.recommend([3, 4, 5, 6, 7], k=3).ids) == refit
    assert "end-" + str(lists[0][-2]) not in model.recommend(user="u0", k=99).ids


def test_it_learns_when_to_repeat():
    rng = np.random.default_rng(0)
    # People come back to their one staple, and never to anything else.
    lists = [
        [
            f"staple{user % 20}" if step % 2 else f"once{item}"
            for step, item in enumerate(rng.permutation(60)[: 7 + user % 2])
        ]
        for user in range(400)
    ]
    model, history = Recommender("rules").fit(frame(lists)), ["once1", "staple3", "once2"]
    assert model.recommend(history).ids[0] == "staple3"
    assert "once1" not in model.recommend(history).ids
    assert "staple3" not in model.recommend(history, seen="mask").ids
    assert (
        "staple3" not in Recommender("rules", seen="mask").fit(frame(lists)).recommend(history).ids
    )


def test_baskets_predict_the_next_basket_not_their_own_lines():
    lists = [[f"{step}{line}" for step in walk for line in "abc"] for walk in ring(length=4)]
    times = [[1000 * (place // 3) + 17 for place in range(12)]] * len(lists)
    model = Recommender(**TINY, epochs=3).fit(frame(lists, times))
    assert model.info()["baskets"]
    assert set(model.recommend(["4a"], k=3).ids) == {"5a", "5b", "5c"}


def test_training_stops_on_validation_and_keeps_the_best_epoch(monkeypatch):
    scores, weights = iter([0.1, 0.3, 0.2, 0.25, 0.9]), []

    def validate(pipeline, *_):
        weights.append(pipeline.signals["network"].network.table.weight.detach().clone())
        return next(scores)

    monkeypatch.setattr(stages, "mean_metric", validate)
    monkeypatch.setattr(loop, "FEWEST_STEPS_WITHOUT_GAIN", 0)
    state = Recommender("sasrec", **TINY, patience=2).fit(frame(ring())).state
    assert (state.training.best_epoch, len(state.training.epochs)) == (2, 4)
    assert state.pipeline.signals["network"].network.table.weight.equal(weights[1])


def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_the_best_model(monkeypatch, tmp_path):
    run_epoch, calls = loop._run_epoch, []

    def failing(network, *arguments):
        calls.append(1)
        if len(calls) % 3 == 0:
            network.table.weight.data[0] = float("nan")
        return run_epoch(network, *arguments)

    monkeypatch.setattr(loop, "_run_epoch", failing)
    with pytest.raises(TrainingError, match=r"finite in epoch 3.*best weights"):
        Recommender("sasrec", **TINY).fit(frame(ring()), out=tmp_path)
    with pytest.raises(TrainingError, match="earlier model"):
        Recommender("gru4rec", **TINY).fit(frame(ring()), out=tmp_path)
    kept = Recommender.load(tmp_path)
    assert kept.settings.model == "sasrec"
    assert np.isfinite([entry.score for entry in kept.recommend([1])]).sum() == 10


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epoch": 3}, "Did you mean 'epochs'"),
        ({"dropout": 2}, "dropout"),
        ({"model": "bert"}, "sasrec-l"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(SettingsError, match=message):
        Recommender(**options)
