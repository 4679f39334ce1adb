"""What keeps a large log within memory must not change what is counted from it."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import TINY, frame, log_of, ring

from srplr import Recommender
from srplr.data import events as events_module
from srplr.data import splits
from srplr.data.events import DAY, Events, offsets_of, tally
from srplr.nn import batches
from srplr.nn.exposure import PERIODS, Exposure
from srplr.recipes import settings_for
from srplr.signals import trend
from srplr.signals.pool import Pool
from srplr.signals.popularity import Popularity
from srplr.signals.rules import Rules
from srplr.storage import arrays


def drawn(seed, users=30, items=12, baskets=False):
    rng = np.random.default_rng(seed)
    offsets = offsets_of(rng.integers(0, 14, users) + (np.arange(users) == 7))
    count, owners = offsets[-1], np.repeat(np.arange(users), np.diff(offsets))
    times = rng.integers(20_000, 20_030, count) * DAY
    columns = {"items": rng.integers(items, size=count), "liked": rng.random(count) < 0.9}
    return Events.of(offsets, items, baskets, times=times[np.lexsort((times, owners))], **columns)


@given(st.integers(0, 1000), st.booleans(), st.sampled_from([5, 40, 10**6]))
def test_blocks_give_what_a_walk_through_the_events_does(seed, baskets, block):
    events, taken = drawn(seed, baskets=baskets), {}
    occurrences, repeated = np.zeros(len(events), int), np.zeros(len(events), bool)
    for event in np.flatnonzero(events.liked):
        steps = taken.setdefault((events.owners[event], events.items[event]), [])
        occurrences[event] = len(steps)
        repeated[event] = bool(steps) and steps[-1] != events.steps[event]
        steps.append(events.steps[event])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(events_module, "BLOCK", block)
        np.testing.assert_equal((events.occurrences, events.repeated), (occurrences, repeated))
        by_user = np.bincount(events.owners, events.liked, events.n_users)
        assert events.per_user(events.liked).tolist() == by_user.tolist()
        by_item = np.bincount(events.items, events.liked, events.n_items)
        assert tally(events.items, events.n_items, events.liked).tolist() == by_item.tolist()
        liked = np.flatnonzero(events.liked)
        assert events.by_item[1].tolist() == sorted(liked, key=lambda event: events.items[event])
        launches = [events.times[events.items == i].min(initial=2**63 - 1) for i in range(12)]
        assert events.launches.tolist() == launches
    assert events.users_at(np.arange(len(events))).tolist() == events.owners.tolist()


@pytest.mark.parametrize("kind", [Popularity, trend.Trend, Rules])
def test_a_signal_counts_the_same_in_blocks(kind, monkeypatch):
    def counted():
        signal = kind(settings_for({"model": "rules", "replay": True}))
        signal.count(log_of(drawn(0), timed=True))
        return signal.state()

    whole = counted()
    monkeypatch.setattr(events_module, "BLOCK", 20)
    for name, array in counted().items():
        np.testing.assert_allclose(array, whole[name], err_msg=name)


def test_exposure_counts_each_like_in_the_period_of_its_time():
    events = drawn(1)
    exposure, counts = Exposure(events), np.zeros((events.n_items, PERIODS))
    periods = exposure.periods(events.times)
    np.add.at(counts, (events.items, periods), events.liked)
    apart = abs(np.arange(PERIODS)[:, None] - np.arange(PERIODS))
    expected = np.log1p(counts @ (0.4**apart + 0.01) / 0.5)
    assert periods[events.times.argmax()] == PERIODS - 1
    np.testing.assert_allclose(exposure.logits(np.arange(events.n_items)), expected, rtol=1e-5)
    np.testing.assert_allclose(exposure.latest_logits(), expected[:, -1], rtol=1e-5)


@pytest.mark.parametrize("barred", [0, 0.2, 0.7, 0.95])
@pytest.mark.parametrize("spread", [0, 0.1, 30])
def test_trends_leaders_offer_what_a_pass_over_all_items_would(barred, spread, monkeypatch):
    monkeypatch.setattr("srplr.signals.pool.FEW_ITEMS", 100)
    monkeypatch.setattr(trend, "LEADERS", 150)
    events, rng = drawn(2, 400, 500), np.random.default_rng(0)
    events = replace(events, times=events.times + np.arange(len(events)) * 10**10)
    signal = trend.Trend(settings_for({"model": "rules", "replay": True}))
    signal.count(log_of(events, timed=True))
    bias = np.where(rng.random(500) < barred, -np.inf, spread * rng.random(500)).astype(np.float32)
    bias = bias if bias.any() else None
    for item in np.argsort(events.popularity)[:3]:  # the least taken become the most
        ours, full = (Pool(np.ones((1, 500), bool), bias) for _ in range(2))
        signal.view(events.histories(np.array([7]))).propose(ours)
        for kind, speed, count in trend.OFFERS:
            full.offer(signal.log_shares(kind, speed), count, trend.NEVER / 2)
        assert ours.items.tolist() == full.items.tolist()
        rush = Events.from_lists([[item]] * 40, 500)
        signal.observe(replace(rush, times=rush.times + events.times.max()), rush.liked)


def test_each_epoch_of_a_huge_log_draws_other_whole_users(monkeypatch):
    monkeypatch.setattr(batches, "MOST_TARGETS", 500)
    events, settings = Events.from_lists(ring(users=1000), 30), settings_for({"model": "sasrec"})
    epochs = (batches.Epoch(batches.Examples(events), settings, [n]) for n in range(2))
    first, second = (np.concatenate([b.events for b in e.batches("cpu")]) for e in epochs)
    assert 400 < len(first) < 600
    assert set(np.bincount(events.owners[first])) == {0, 5}
    assert len(np.intersect1d(first, second)) < 150


def test_a_replay_is_capped_but_keeps_several_dates(monkeypatch):
    monkeypatch.setattr(splits, "MOST_REPLAYED", 50)
    events = drawn(3, users=500)
    assert np.unique(events.times[events.times >= splits.replay_start(events)]).size == 10
    events = replace(events, times=events.times + np.arange(len(events)))
    assert np.count_nonzero(events.times >= splits.replay_start(events)) == 50


def test_lifts_of_a_huge_log_count_a_sample_and_reasons_count_everyone(monkeypatch):
    monkeypatch.setattr("srplr.placements.context.MOST_COUNTED", 1000)
    walks = ring(users=1000)
    model = Recommender("rules").fit(frame(walks))
    assert 900 < model._engine.context.counts.lift.takers.sum() < 1100
    assert set(model.similar_items("3", k=2).ids) == {"2", "4"}
    rule = model.recommend(["3"], k=1, explain=True).items[0].reasons[-1]
    assert rule.out_of == sum(3 in walk for walk in walks)
    assert rule.count == sum(3 in walk[:-1] for walk in walks)


def test_a_mapped_model_changes_in_memory_alone_and_outlives_its_files(monkeypatch, tmp_path):
    monkeypatch.setattr(arrays, "MAPPED_BYTES", 0)
    Recommender(**TINY, epochs=1).fit(frame(ring()), out=tmp_path)
    model, other = Recommender.load(tmp_path), Recommender.load(tmp_path)
    before = other.recommend(["3"])
    model.observe([{"user": f"new{n}", "item": item} for n in range(200) for item in ("3", "20")])
    assert model.recommend(["3"]) != before
    assert Recommender.load(tmp_path).recommend(["3"]) == before  # and its checksums hold
    model.update(out=tmp_path)
    assert other.recommend(["3"]) == before
