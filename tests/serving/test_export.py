from dataclasses import replace

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from support import frame, ring
from torch.onnx._internal.exporter import _onnx_program

from srplr import Recommender
from srplr.data.events import Events
from srplr.errors import SettingsError
from srplr.serving.export import export


@pytest.mark.parametrize("name", ["auto", "sasrec-l", "gru4rec"])
def test_an_export_reproduces_the_network(name, tmp_path):
    model = Recommender(name, dim=16, max_history=6, epochs=3, device="cpu").fit(frame(ring()))
    export(model, tmp_path)
    network = model.state.pipeline.signals["network"].network

    def scores(histories):
        with torch.no_grad():
            return network.score(histories).numpy()

    users, items = (pd.read_parquet(tmp_path / f"{kind}.parquet") for kind in ("users", "items"))
    assert (users.user.tolist(), items.item.tolist()) == (
        model.state.log.users.ids,
        model.state.log.items.ids,
    )
    products = np.stack(users.vector) @ np.stack(items.vector).T
    np.testing.assert_allclose(products, scores(model.state.log.events.histories()), atol=1e-4)

    session, rng = onnxruntime.InferenceSession(tmp_path / "network.onnx"), np.random.default_rng(0)
    for lengths in map(np.array, ([1], [6], [1, 6, 2, 3, 6, 5, 1])):
        codes, disliked = (
            rng.integers(30, size=(len(lengths), 6)),
            rng.random((len(lengths), 6)) < 0.2,
        )
        real = np.arange(6) < lengths[:, None]
        lists = [row[keep] for row, keep in zip(codes, real, strict=True)]
        histories = replace(Events.from_lists(lists, 30), liked=~disliked[real]).histories()
        inputs = {"items": codes, "lengths": lengths, "disliked": disliked.astype(np.float32)}
        np.testing.assert_allclose(session.run(["scores"], inputs)[0], scores(histories), atol=1e-4)


def test_weights_too_large_for_one_file_lie_beside_the_graph(tmp_path, monkeypatch):
    model = Recommender("sasrec", dim=16, max_history=6, layers=1, epochs=1).fit(frame(ring()))
    inputs = {"items": [[3] * 6], "lengths": [2], "disliked": np.zeros((1, 6), np.float32)}
    scores = []
    for limit, beside in ((0, {"network.onnx.data"}), (2**30, set())):
        monkeypatch.setattr(_onnx_program, "_LARGE_MODEL_THRESHOLD", limit)
        written = export(model, tmp_path)
        assert set(written) == set(tmp_path.iterdir())
        assert {p.name for p in written} == {
            "items.parquet",
            "users.parquet",
            "network.onnx",
            *beside,
        }
        scores.append(
            onnxruntime.InferenceSession(tmp_path / "network.onnx").run(["scores"], inputs)
        )
    np.testing.assert_allclose(*scores, atol=1e-6)


def test_a_model_without_vectors_says_so(tmp_path):
    with pytest.raises(SettingsError, match="no vectors"):
        export(Recommender("rules").fit(frame(ring())), tmp_path)
