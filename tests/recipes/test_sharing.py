"""A log dealt out by user gives the counts of the whole. Threads stand in for processes."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import among_peers, frame, log_of, random_sequences, ring

from srplr.data import events as events_module
from srplr.data.splits import cases_of, leave_one_out
from srplr.errors import RequestError, SettingsError
from srplr.ingest.reader import read_log
from srplr.nn.batches import Examples
from srplr.nn.exposure import Exposure
from srplr.pipeline.pipeline import Pipeline
from srplr.pipeline.ranker_training import RankingExamples
from srplr.recipes import RECIPES, settings_for
from srplr.recipes.baselines import counted, simple_signals
from srplr.recipes.fitting import read_and_fit
from srplr.recipes.sharing import dealt, reunited
from srplr.signals import Training, rules
from srplr.signals.pairs import FAR, SIZE, START


def on_shares(count, log, work):
    return among_peers(count, lambda peers: work(dealt(peers, lambda: (log, None))[0]))


@pytest.fixture(scope="module")
def shop_log(shop_tables):
    log = read_log(shop_tables[0], items=shop_tables[1]).prepared()
    return replace(log, events=replace(log.events, liked=np.arange(len(log.events)) % 9 > 0))


@given(st.integers(0, 99), st.integers(1, 8), st.integers(2, 4), st.integers(3, 60))
def test_each_holds_only_its_own_users_and_all_end_with_the_whole(seed, users, count, block):
    log = log_of(random_sequences(users, seed=seed))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(events_module, "BLOCK", block)
        found = on_shares(count, log, lambda share: (share.events, reunited(share, True).events))
    for rank, (own, whole) in enumerate(found):
        assert own.digest == log.events.select(log.events.owners % count == rank).digest
        assert whole.digest == log.events.digest


def test_every_counted_column_is_that_of_the_whole_log(shop_log):
    settings, events = settings_for({"model": "rules"}, shop_log), shop_log.events
    histories = events.histories(np.arange(50))
    items = np.tile(np.arange(events.n_items), (50, 1))

    def columns(log):
        signals = [kind(settings) for kind in RECIPES["rules"].signals]
        for signal in signals:
            signal.fit(log, Training())
        inputs = Pipeline(signals, None, log).scoring(histories).inputs(items)
        return inputs, Exposure(log.events, log.peers).logits(items[0])

    expected = columns(shop_log)
    for found in on_shares(3, shop_log, columns):
        for ours, theirs in zip(found, expected, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-3)


def test_the_simple_rivals_count_every_share(shop_log):
    def table(log):
        return counted(signals, log).signals["cooccurrence"].tables["all"].toarray()

    signals = simple_signals(shop_log, ())
    np.testing.assert_allclose(on_shares(2, shop_log, table)[1], table(shop_log), rtol=1e-4)


def test_pruned_rules_keep_the_strong_pairs_at_their_full_counts(monkeypatch):
    monkeypatch.setattr(rules, "_keep", lambda n_items: 4)
    log = read_log(frame(ring(users=900, length=8)))

    def strongest(log):
        signal = rules.Rules(settings_for({"model": "rules"}))
        signal.count(log)
        assert signal.rows[SIZE].max() == 4
        pairs = [a + signal.values[a : a + 4, FAR].argmax() for a in signal.rows[START, :30]]
        return signal.partners[pairs], signal.values[pairs, FAR]

    (partners, counts), whole = on_shares(3, log, strongest)[0], strongest(log)
    assert partners.tolist() == whole[0].tolist()
    np.testing.assert_allclose(counts, whole[1], rtol=1e-4)


def test_each_of_the_rankers_cases_is_described_once():
    log = log_of(events_module.Events.from_lists(ring(users=300), 30))
    cases = cases_of(log.events, leave_one_out(log.events)).detached()

    def described(share):
        signal = rules.Rules(settings_for({"model": "rules"}))
        signal.count(share)
        examples = RankingExamples(peers=share.peers)
        examples.add(Pipeline([signal], None, share), cases, False)
        return sorted(np.concatenate(examples.users).tolist())

    assert on_shares(2, log, described) == [list(range(300))] * 2


def fit_among(count, log, **chosen):
    def fit(peers):
        return read_and_fit(lambda: (log, settings_for(chosen, log)), Training(), peers)

    return among_peers(count, fit)


def test_the_checks_rivals_are_chosen_on_the_whole_log():
    rng = np.random.default_rng(0)  # everyone keeps to three items
    log = read_log(frame([rng.choice(rng.permutation(20)[:3], 110) for _ in range(96)])).prepared()
    assert fit_among(12, log, model="popular")[0].check["best_simple"]["name"].startswith("own")


def test_a_made_up_example_keeps_nothing_of_the_real_ones():
    examples, rng = Examples(random_sequences()), np.random.default_rng(0)
    examples.partners(examples.events, rng)
    made_up = examples.made_up()
    assert made_up.partners(made_up.events, rng).tolist() == [1]


def test_the_first_processs_error_is_everyones():
    def fail():
        raise RequestError("k", "Too long.")

    def caught(peers):
        with pytest.raises(RequestError, match="Too long") as error:
            peers.by_first(fail)
        return error.value.field, peers.by_first(lambda: "in step")

    assert among_peers(3, caught) == [("k", "in step")] * 3


def test_a_signal_that_would_count_one_share_alone_is_refused(monkeypatch):
    class Lone(rules.Rules):
        name = "lone"

    monkeypatch.setitem(RECIPES, "with-lone", RECIPES["rules"].adding(Lone))
    with pytest.raises(SettingsError, match="'lone' needs the whole log"):
        fit_among(2, read_log(frame(ring())), model="with-lone")
