import math

import numpy as np
import pytest
from scipy import stats
from support import fixed_pipeline, random_sequences

from srplr.data.events import Events
from srplr.data.splits import cases_of, leave_one_out
from srplr.pipeline.metrics import Outcomes, measure
from srplr.pipeline.statistics import estimate


def last_events(sequences):
    return cases_of(sequences, leave_one_out(sequences))


def test_metrics_by_hand():
    hits = np.zeros((3, 10), bool)
    hits[0, 2] = hits[1, 1] = hits[1, 6] = True
    outcomes = Outcomes(hits, np.array([1, 3, 1]), np.arange(3), 0)
    basket = (1 / math.log2(3) + 1 / 3) / (1 + 1 / math.log2(3) + 1 / 2)
    assert outcomes.metric("ndcg@10") == pytest.approx([0.5, basket, 0])
    assert outcomes.metric("mrr@10") == pytest.approx([1 / 3, 1 / 2, 0])
    assert outcomes.metric("hit@5").tolist() == [1, 1, 0]
    assert outcomes.metric("recall@5") == pytest.approx([1, 1 / 3, 0])


@pytest.mark.parametrize("n_items", [6, 11, 40])
def test_a_rank_counts_every_item_that_scores_at_least_as_well(n_items):
    counts = np.random.default_rng(0).integers(8, size=n_items)
    sequences = random_sequences(users=200, items=n_items)
    cases = last_events(sequences)
    kept, masked = measure(fixed_pipeline(sequences, lambda _: counts), cases, [False, True])
    for case, target in enumerate(cases.targets):
        seen = set(sequences.items[cases.histories.starts[case] : cases.histories.ends[case]])
        ahead = set(np.flatnonzero(counts >= counts[target]))
        for outcomes, rank in (
            (kept, len(ahead)),
            (masked, 99 if target in seen else len(ahead - seen)),
        ):
            assert outcomes.metric("mrr@10")[case] == pytest.approx((rank <= 10) / rank)


def test_a_constant_model_is_no_better_than_chance_and_a_random_one_is_at_it():
    events, rng = random_sequences(users=4000, items=100), np.random.default_rng(0)
    constant = fixed_pipeline(events, lambda _: 1)
    random = fixed_pipeline(events, lambda rows: rng.random((rows, 100)))
    assert measure(constant, last_events(events), [False])[0].metric("hit@10").mean() == 0
    assert measure(random, last_events(events), [False])[0].metric(
        "hit@10"
    ).mean() == pytest.approx(0.1, abs=0.015)


def test_leave_one_out_takes_the_last_event_of_users_with_three():
    cases = last_events(Events.from_lists([[0, 1, 2, 3], [4, 5], [5, 6, 7]], 8))
    assert (cases.targets.tolist(), cases.histories.lengths.tolist()) == ([3, 7], [3, 2])


def test_intervals_are_t_intervals_over_users():
    values = np.random.default_rng(0).random(25)
    expected = stats.t.interval(0.95, 24, values.mean(), stats.sem(values))
    assert estimate(values, np.arange(25))[1:] == pytest.approx(expected)
    assert estimate(values.repeat(4), np.arange(25).repeat(4))[1:] == pytest.approx(expected)
