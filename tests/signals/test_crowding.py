import numpy as np
import pandas as pd
import pytest
from support import frame, ring

from srplr import Recommender
from srplr.data.terms import terms
from srplr.ingest.reader import read_log
from srplr.recipes import settings_for
from srplr.signals import Training
from srplr.signals.content import Content


def test_likeness_over_all_terms_and_crowding_against_dense_cosines():
    rng = np.random.default_rng(0)
    titles = [" ".join(f"w{word}" for word in rng.integers(25, size=3)) for _ in range(60)]
    items = pd.DataFrame({"item_id": range(60), "title": titles, "category": [*"abc"] * 20})
    log = read_log(frame(ring(items=60)), items=items)
    signal, every = Content(settings_for({})), np.arange(60)
    signal.fit(log, Training())
    found = terms(log.catalogue, every, signal.weights.bits)
    found = found[:, np.flatnonzero(found.sum(0) > 1)].toarray()
    vectors = found * np.log(61 / found.sum(0))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    cosines = vectors @ vectors.T
    nearest = -np.sort(np.eye(60) - cosines)
    last = log.events.items[log.events.offsets[1] - 1]

    for _ in range(2):  # and the same when items are read again
        [rows] = signal.view(log.events.histories(np.arange(1))).describe(every[None])
        columns = dict(zip(signal.columns, rows.T, strict=True))
        others = every != last
        np.testing.assert_allclose(columns["terms_last"][others] ** 2, cosines[last, others], 1e-4)
        for rank in (5, 30):
            np.testing.assert_allclose(columns[f"crowding_{rank}"], nearest[:, rank - 1], atol=1e-5)
            assert set(columns[f"last_crowding_{rank}"]) == {columns[f"crowding_{rank}"][last]}
        signal.read_items(log.catalogue, every[::2])


def test_a_word_that_only_later_items_share_counts_in_their_length():
    old = pd.DataFrame({"item_id": range(30), "title": [f"toy w{n % 7}" for n in range(30)]})
    new = pd.DataFrame({"item_id": range(30, 38), "title": [f"zorbo w{n}" for n in range(8)]})
    model = Recommender("rules").fit(frame(ring()), old)
    model.update(items=new)
    code, signal = model.state.log.items.code(30), model.state.pipeline.signals["content"]
    brand, word, other = np.log(31 / np.array([1, 5, 4]))  # by the counts of the fit: w0; w2 to w6
    assert signal.crowding[code, 0] == pytest.approx(
        brand**2 / np.hypot(brand, word) / np.hypot(brand, other), rel=1e-4
    )
