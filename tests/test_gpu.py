"""On a real NVIDIA card. Without one these are skipped."""

import copy
import subprocess

import numpy as np
import pyarrow as pa
import pytest
import torch
from pyarrow.csv import write_csv
from support import NEEDS_GPU, TINY, TORCHRUN, frame, new_network, random_sequences, ring

from srplr import Recommender
from srplr.nn import index
from srplr.nn.batches import Epoch, Examples
from srplr.paper.grid import MODELS

pytestmark = NEEDS_GPU
CARD = "cuda:0"
ON_CARD = TINY | {"device": CARD}


def gradient(network, sequences, device):
    network = copy.deepcopy(network).to(device)
    (batch,) = Epoch(Examples(sequences), network.settings, [0]).batches(torch.device(device))
    network(batch).backward()
    parts = (p.grad.to_dense().flatten() for p in network.parameters() if p.grad is not None)
    return torch.cat(list(parts)).cpu()


@pytest.mark.parametrize("name", ["auto", "sasrec-l", "gru4rec-l", "caser-l", "duorec-l"])
def test_gradients_equal_the_cpus(name):
    sequences = random_sequences()
    network = new_network({"model": name, "dim": 8, "max_history": 10}, sequences).eval()
    expected, found = (gradient(network, sequences, device) for device in ("cpu", CARD))
    assert (found - expected).norm() < 1e-3 * expected.norm()


@pytest.mark.parametrize("name", ["auto", *MODELS])
def test_each_model_learns_on_the_card_and_serves_the_same_without(name, tmp_path):
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.max_memory_allocated()
    options = ON_CARD | {"epochs": 30, "batch_size": 64, "learning_rate": 0.01, "dropout": 0.1}
    model = Recommender(name, **options).fit(frame(ring()), out=tmp_path / "model")
    assert torch.cuda.max_memory_allocated() > before
    loaded = Recommender.load(tmp_path / "model")
    histories = [[item, item + 1, item + 2] for item in range(25)]
    lists = [model.recommend(history, k=3).ids for history in histories]
    assert np.mean([str(h[-1] + 1) in ids for h, ids in zip(histories, lists, strict=True)]) > 0.8
    assert lists == [loaded.recommend(history, k=3).ids for history in histories]


@pytest.mark.parametrize("sparse", [False, True])
def test_the_default_with_content_and_time_is_fitted_and_updated(shop_tables, sparse):
    model = Recommender(**ON_CARD, epochs=4, sparse=sparse).fit(*shop_tables)
    known, newest = model.recommend(k=2).ids, max(shop_tables[0]["timestamp"].to_pylist())
    events = [
        {"user": f"new{user}", "item": item, "time": newest + day * 86_400}
        for user in range(200)
        for day, item in enumerate([*known, "launch"], 1)
    ]
    model.update(pa.Table.from_pylist(events), device=CARD)
    assert "launch" in model.recommend(known, k=3).ids


def test_a_large_catalogue_trained_on_the_card_gets_its_index(monkeypatch):
    monkeypatch.setattr(index, "LARGE_CATALOGUE", 200)
    model = Recommender(**ON_CARD, epochs=10, sparse=True).fit(frame(ring(2000, 400)))
    assert model.state.pipeline.signals["network"].network.index
    assert model.recommend([3, 4]).ids[0] == "5"


@pytest.mark.parametrize("sparse", ["--sparse", "--no-sparse"])
def test_two_processes_share_a_card(sparse, tmp_path):
    write_csv(frame(ring()), tmp_path / "events.csv")
    words = ["fit", tmp_path / "events.csv", "--out", tmp_path / "model", "--device", CARD, sparse]
    done = subprocess.run([*TORCHRUN, "-m", "srplr", *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert Recommender.load(tmp_path / "model").recommend([3, 4]).ids[0] == "5"
