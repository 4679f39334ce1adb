"""Whole commands on machines unlike ours, through stand-ins for what differs there."""

import io
import sys
from types import SimpleNamespace

import pyarrow as pa
import pytest
import torch
from pyarrow.csv import write_csv
from support import frame, ring

from srplr import Recommender
from srplr.cli import main
from srplr.nn import cluster


def test_output_in_a_western_encoding_escapes_what_it_lacks(monkeypatch, tmp_path):
    titles = pa.table({"item": ["1"], "title": ["Café 東京"]})
    Recommender("popular").fit(frame([[0, 1], [2, 1]]), titles, out=tmp_path / "model")
    pipe = io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True)
    monkeypatch.setattr(sys, "stdout", pipe)
    for words in (["fit", "--help"], ["recommend", str(tmp_path / "model"), "0"]):
        with pytest.raises(SystemExit) as stop:
            main(words)
        assert not stop.value.code
    text = pipe.buffer.getvalue().decode("cp1252")
    assert r"\u03bb" in text and r"Café \u6771\u4eac" in text


def old_driver(monkeypatch):
    """The card is counted, and starting CUDA fails."""

    def fail():
        raise RuntimeError("The NVIDIA driver on your system is too old")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "_lazy_init", fail)
    monkeypatch.setattr(torch.cuda.random, "_lazy_init", fail)


def no_distributed(monkeypatch):
    monkeypatch.setattr(cluster, "dist", SimpleNamespace(is_available=lambda: False))


@pytest.mark.parametrize("machine", [old_driver, no_distributed])
def test_a_model_is_fitted_loaded_and_updated(machine, monkeypatch, tmp_path):
    machine(monkeypatch)
    Recommender(dim=16, epochs=3).fit(frame(ring()), out=tmp_path / "model")
    model = Recommender.load(tmp_path / "model")
    assert model.update(frame([[3, 4, 5]], [[10, 11, 12]]))["new_events"] == 3
    assert "8" in model.recommend(["7"], k=3).ids


def test_a_model_from_a_card_is_updated_without_one(cli, monkeypatch, tmp_path):
    with monkeypatch.context() as there:
        there.setattr(cluster, "pick_device", lambda name: cluster.CPU)
        Recommender(dim=16, epochs=1, device="cuda:7").fit(frame(ring()), out=tmp_path / "model")
    write_csv(frame([[3, 4, 5]], [[10, 11, 12]]), tmp_path / "new.csv")
    words = ["update", tmp_path / "model", tmp_path / "new.csv"]
    assert "'cuda:7' is not usable" in cli(*words, "--device", "cuda:7")[2]
    assert "Added 3 events" in cli(*words)[1]


@pytest.mark.parametrize("name", ["caser", "caser-l", "gru4rec-l", "duorec-l", "linn", "ncr"])
def test_every_network_trains_with_sparse_gradients(name):
    model = Recommender(name, dim=8, max_history=4, epochs=8, learning_rate=0.02, sparse=True)
    losses = [epoch["loss"] for epoch in model.fit(frame(ring())).state.training.epochs]
    assert losses[-1] < losses[0]
