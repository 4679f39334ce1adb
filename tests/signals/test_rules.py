import math
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import log_of

from srplr.data.events import Events
from srplr.recipes import settings_for
from srplr.signals import pairs as table_of
from srplr.signals import rules


def counted(events):
    signal = rules.Rules(settings_for({"model": "rules"}))
    signal.count(log_of(events))
    return signal


def pairs(table, column):
    return {
        (a, int(table.partners[pair])): math.expm1(table.values[pair, column])
        for a, (start, size, _) in enumerate(table.rows.T)
        for pair in range(start, start + size)
        if table.values[pair, column]
    }


@given(
    st.lists(
        st.lists(st.integers(0, 39), unique=True, min_size=1, max_size=40), min_size=1, max_size=5
    )
)
def test_counts_match_a_plain_loop(lists):
    near, far = Counter(), Counter()
    for row in lists:
        for i, a in enumerate(row):
            for distance, b in enumerate(row[i + 1 : i + 31], 1):
                far[a, b] += 0.43 / math.log10(distance + 1.7)
                near[a, b] += 0.5 ** (distance - 1) * (distance <= 5)
    table = counted(Events.from_lists(lists, 40))
    assert pairs(table, table_of.NEAR) == pytest.approx(+near, rel=1e-4)
    assert pairs(table, table_of.FAR) == pytest.approx(far, rel=1e-4)
    assert pairs(table, table_of.BACK) == pytest.approx(
        {k[::-1]: v for k, v in far.items()}, rel=1e-4
    )


def test_a_basket_and_a_dislike_make_no_rules():
    sequences = replace(
        Events.from_lists([[0, 1, 2, 3]], 4),
        times=np.array([1, 1, 2, 2]),
        liked=np.array([1, 1, 1, 0], bool),
        baskets=True,
    )
    assert pairs(counted(sequences), table_of.FAR).keys() == {(0, 2), (1, 2)}


def test_a_dislike_in_a_history_is_no_positive_evidence():
    table = counted(Events.from_lists([[0, 1]] * 3, 2))
    history = replace(Events.from_lists([[0]], 2), liked=np.array([False])).histories()
    evidence = table.view(history).describe(np.array([[1]]))[0, 0, : rules.ERA]
    assert np.flatnonzero(evidence).tolist() == [rules.AGAINST]


def test_pruning_keeps_the_strongest_pairs(monkeypatch):
    monkeypatch.setattr(rules, "MOST_PER_ITEM", 2)
    monkeypatch.setattr(rules, "FEWEST_PER_ITEM", 2)
    table = counted(Events.from_lists([[0, 1], [0, 2], [0, 3], [0, 4]] + [[0, 2], [0, 4]] * 3, 5))
    assert {b for a, b in pairs(table, table_of.FAR) if a == 0} == {2, 4}


def test_eras_order_items_that_no_one_took_together():
    chain = [[first, first + 1] for first in range(4)] * 30
    eras = counted(Events.from_lists(chain, 6)).eras
    assert (np.diff(eras[:5]) > 0.3).all()
    assert eras[5] == 0
