"""What every signal must do, and a signal from outside the package."""

import copy
import itertools
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import TINY

from srplr import Recommender
from srplr.data.synthetic import shop
from srplr.ingest.reader import read_log
from srplr.recipes import RECIPES, settings_for
from srplr.settings import Reading
from srplr.signals import Training

KINDS = {kind.name: kind for kind in RECIPES["auto"].signals}
ERAS = {"era", "era_ahead"}
LEARNED_SLOWLY = {"popularity": {"lateness"}, "rules": ERAS, "discoveries": ERAS}


@pytest.fixture(scope="module")
def log():
    events, items = shop(users=150)
    events = pa.concat_tables(
        [
            events,
            events.slice(0, 600).set_column(
                2, "timestamp", pa.array(np.array(events["timestamp"][:600]) + 5)
            ),
        ]
    )
    kinds = np.random.default_rng(0).choice(["view", "buy", "skip"], len(events), p=[0.6, 0.3, 0.1])
    events = events.append_column("event", pa.array(kinds))
    return read_log(events, Reading(dislike_events=("skip",)), items).prepared()


def fitted(name, log):
    chosen = TINY | {"epochs": 1, "replay": True, "target_events": ["buy"]}
    settings = settings_for(chosen, log)
    assert KINDS[name].applies(log, settings)
    signal = KINDS[name](settings)
    signal.fit(log, Training())
    return signal


@pytest.fixture(scope="module", params=KINDS)
def signal(request, log):
    return fitted(request.param, log)


def described(signal, histories, candidates=None):
    if candidates is None:
        candidates = np.tile(np.arange(histories.source.n_items), (len(histories), 1))
    return np.array(signal.view(histories).describe(candidates))


def some_cases(log):
    return log.events.before(np.arange(0, len(log.events), 23))


def test_its_columns_are_named_finite_and_alive(signal, log):
    histories = some_cases(log)
    values = described(signal, histories)
    assert (histories.lengths == 0).any()
    assert values.shape == (len(histories), 96, len(set(signal.columns)))
    assert np.isfinite(values).all()
    assert (np.ptp(values, axis=(0, 1)) > 0).mean() > 0.6


def test_a_candidates_values_depend_on_no_other_candidate_or_history(signal, log):
    histories = some_cases(log)
    alone = described(signal, histories[7:8].copied(), np.array([[40, 3]]))
    assert alone[0] == pytest.approx(described(signal, histories)[7, [40, 3]], abs=1e-4)


def test_it_takes_items_that_it_has_never_met(signal, log):
    histories = some_cases(log).widened(99).followed_by([[98, 5, 97]] * len(some_cases(log)))
    prior = np.zeros((len(histories), 99), np.float32)
    signal.view(histories).add_prior(prior)
    assert np.isfinite(prior).all()
    assert np.isfinite(described(signal, histories)).all()


def test_it_is_the_same_after_saving(signal, log):
    loaded = type(signal)(signal.settings)
    loaded.restore(copy.deepcopy(signal.state()), log)
    assert loaded.columns == signal.columns
    assert described(loaded, some_cases(log)) == pytest.approx(described(signal, some_cases(log)))


@pytest.mark.parametrize("name", [name for name in KINDS if name != "network"])
def test_after_forgetting_it_is_as_if_the_users_had_never_been(name, log):
    rest = log.forgetting(log.users.ids[:60])
    signal, fresh = fitted(name, log), fitted(name, rest)
    signal.forget(rest, np.arange(150) >= 60)
    for constant in {"rates", "rate", "origin"} & set(signal.saved):  # these stay as fitted
        setattr(fresh, constant, getattr(signal, constant))
    fresh.count(rest)
    histories = some_cases(rest)
    assert described(signal, histories) == pytest.approx(described(fresh, histories), abs=1e-4)


@given(st.lists(st.floats(0.5, 1), max_size=6))
def test_observing_in_pieces_equals_counting_at_once(signal, log, shares):
    events, signal = log.events, copy.deepcopy(signal)
    whole = described(signal, some_cases(log))
    cuts = np.quantile(events.times, [0.5, *sorted(shares), 1], method="lower")
    signal.count(replace(log, events=events.select(events.times <= cuts[0])))
    for low, high in itertools.pairwise(cuts):
        new = np.flatnonzero((events.times > low) & (events.times <= high))
        signal.observe(*events.around(new, until_newest=True))
    live = [column not in LEARNED_SLOWLY.get(signal.name, ()) for column in signal.columns]
    np.testing.assert_allclose(
        described(signal, some_cases(log))[..., live], whole[..., live], rtol=1e-3, atol=1e-3
    )


def test_the_documented_signal_fits_saves_loads_updates_and_helps(tmp_path, monkeypatch):
    """People keep to items of one initial letter, and no item is taken often enough to show it."""
    rng = np.random.default_rng(0)

    def events(users, letters):
        rows = [
            {"user": f"u{user}", "item": f"{letters[user % len(letters)]}{number}"}
            for user in users
            for number in rng.choice(150, 3, replace=False)
        ]
        return pa.Table.from_pylist(rows)

    page = (Path(__file__).parents[2] / "docs" / "architecture.md").read_text("utf-8")
    example = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]
    monkeypatch.setattr("srplr.recipes.book.RECIPES", dict(RECIPES))
    exec(example, {})
    assert len(example.splitlines()) < 40

    log = events(range(1500), "abcdefghijklmnop")
    plain = Recommender("rules").fit(log)
    Recommender("rules+initial").fit(log, out=tmp_path)
    model = Recommender.load(tmp_path)
    lists = [
        m.recommend_many({"user": f"u{u}"} for u in range(0, 1500, 16)) for m in (plain, model)
    ]
    without, with_it = (np.mean([i[0] == "a" for one in own for i in one.ids]) for own in lists)
    assert with_it > 0.98 > without + 0.1
    model.update(events(range(1500, 1540), "z"))
    assert {item[0] for item in model.recommend(user="u1500").ids} == {"z"}
    assert {item[0] for item in model.recommend(user="u1").ids} == {"b"}
