import numpy as np
import pytest
from support import TINY, frame, new_network, random_sequences, ring

from srplr import Recommender
from srplr.data.synthetic import shop
from srplr.errors import DataError, SettingsError, TrainingError
from srplr.nn import loop
from srplr.recipes import held_out, replay, stages
from srplr.recipes.checking import Check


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
    assert ("end-7" in model.recommend([3, 4, 5, 6, 7], k=5).ids) == refit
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

    def validate(signal, *_):
        weights.append(signal.network.table.weight.detach().clone())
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


@pytest.mark.parametrize(
    "options",
    [
        {"model": "sasrec", "pairwise": True},
        {"model": "rules", "dim": 8},
        {"model": "gru4rec", "heads": 4},
        {"model": "sasrec", "logic_weight": 1},
    ],
)
def test_a_setting_that_does_not_apply_is_refused(options):
    with pytest.raises(SettingsError, match="does not apply"):
        Recommender(**options)


def test_a_logic_dropout_of_zero_is_none():
    for chosen, rate in (({}, 0.3), ({"logic_dropout": 0}, 0)):
        assert new_network(chosen, random_sequences()).head.drop.rate == rate


def test_only_chosen_settings_outlive_a_fit(tmp_path):
    Recommender(**TINY, epochs=1).fit(frame(ring(users=50)), out=tmp_path)
    model = Recommender.load(tmp_path)
    assert model.settings.batch_size == 64
    assert model.fit(frame(ring(users=1500))).settings.batch_size == 128
    settings = model.fit(frame(ring()), model="sasrec").settings
    assert (settings.dim, settings.epochs, settings.logic, settings.layers) == (32, 1, "none", 2)


def test_auto_learns_with_its_sampled_softmax():
    model = Recommender(**TINY, epochs=4, without=["rules"]).fit(
        frame(ring(users=2500, items=1100))
    )
    assert model.settings.negatives < model.info()["items"]
    assert sum(model.recommend([n, n + 1], k=3).ids.count(str(n + 2)) for n in range(100)) > 90


@pytest.mark.parametrize("way", [held_out, replay])
def test_the_users_who_calibrate_did_not_train_the_ranker(way, monkeypatch):
    trained, calibrating = [], set()
    fit_ranker, result = way.fit_ranker, Check.result

    def watched_fit(names, examples, *rest, users=None):
        owners = np.concatenate(examples.users)
        trained.append(set(owners if users is None else owners[users[owners]]))
        return fit_ranker(names, examples, *rest, users=users)

    def watched_result(check, pipeline):
        calibrating.update(*(tile[0].histories.users for tile in check._tiles))
        assert len(trained[-1]) > 100 < 2 * len(calibrating)
        assert not calibrating & trained[-1]
        return result(check, pipeline)

    monkeypatch.setattr(way, "fit_ranker", watched_fit)
    monkeypatch.setattr(Check, "result", watched_result)
    Recommender("rules", replay=way is replay).fit(shop(users=600)[0])
    assert calibrating & trained[-1]  # the final ranker learns from everyone


def test_a_bot_does_not_decide_the_lists():
    bot = np.random.default_rng(0).integers(30, size=20_000)
    model = Recommender("rules", max_user_events=0).fit(frame([*ring(), bot]))
    assert model.state.pipeline.signals["popularity"].counts.sum() == 1200 + 500
    assert [model.recommend([n, n + 1], seen="mask").ids[0] for n in range(9)] == [
        *map(str, range(2, 11))
    ]


def test_the_network_learns_long_histories_over_a_handful_of_items():
    model = Recommender(epochs=8, device="cpu").fit(frame(ring(users=200, items=7, length=50)))
    assert model.state.training.epochs[-1]["loss"] < 0.85 * np.log(7)  # a guess has ln 7
