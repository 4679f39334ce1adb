import numpy as np
import pandas as pd
import pytest
import torch
from support import frame, ring
from torch.onnx._internal.exporter import _onnx_program

from srplr import Recommender
from srplr.data.events import Events
from srplr.data.live import LiveLog
from srplr.errors import SettingsError
from srplr.serving.export import export


def session_in(folder):
    runtime = pytest.importorskip("onnxruntime", reason="ONNX Runtime has no build for 3.15")
    return runtime.InferenceSession(folder / "network.onnx")


@pytest.mark.parametrize("name", ["auto", "sasrec-l", "gru4rec"])
def test_an_export_reproduces_the_network(name, tmp_path):
    times = [[1_700_000_000 + 900 * user + 60 * step for step in range(6)] for user in range(200)]
    titles = pd.DataFrame({"item": range(31), "title": [f"kind{n // 5} toy" for n in range(31)]})
    model = Recommender(name, dim=16, max_history=6, epochs=3, event_context=name == "auto")
    model.fit(frame(ring(), times), titles)
    export(model, tmp_path)
    log, network = model.state.log, model.state.pipeline.signals["network"].network
    assert bool(network.content and network.context) == (name == "auto")

    def scores(histories):
        with torch.no_grad():
            return network.score(histories).numpy()

    users, items = (pd.read_parquet(tmp_path / f"{kind}.parquet") for kind in ("users", "items"))
    assert (users.user.tolist(), items.item.tolist()) == (log.users.ids, log.items.ids)
    products = np.stack(users.vector) @ np.stack(items.vector).T
    asked = LiveLog(log, model.state.pace).histories(np.arange(200))
    np.testing.assert_allclose(products, scores(asked), atol=1e-4)

    if network.context:  # the graph takes no types or times, so it reads the rows for "unknown"
        for table in network.context.parameters():
            table.data[:] = table.data[0].clone()
    session, rng = session_in(tmp_path), np.random.default_rng(0)
    for lengths in map(np.array, ([1], [6], [1, 6, 2, 3, 6, 5, 1])):
        codes = rng.integers(31, size=(len(lengths), 6))
        disliked, real = rng.random(codes.shape) < 0.2, np.arange(6) < lengths[:, None]
        events = Events.of(np.cumsum([0, *lengths]), 31, items=codes[real], liked=~disliked[real])
        inputs = {"items": codes, "lengths": lengths, "disliked": disliked.astype(np.float32)}
        found = session.run(["scores"], inputs)[0]
        np.testing.assert_allclose(found, scores(events.histories()), atol=1e-4)


def test_what_the_network_knows_nothing_of_gets_no_vector(tmp_path):
    model = Recommender(dim=16, max_history=6, epochs=1)
    model.fit(frame(ring()), pd.DataFrame({"item": ["0", "unsold"]}))
    model.observe([{"user": "stranger", "item": "fresh"}, {"user": "newcomer", "item": "3"}])
    export(model, tmp_path, onnx=False)
    users, items = (pd.read_parquet(tmp_path / f"{kind}.parquet") for kind in ("users", "items"))
    assert set(items.item) == set(map(str, range(30)))
    assert items.code.tolist() == model.state.log.items.codes(items.item).tolist()
    assert {"stranger", "newcomer"} & set(users.user) == {"newcomer"}


def test_weights_too_large_for_one_file_lie_beside_the_graph(tmp_path, monkeypatch):
    model = Recommender("sasrec-l", features=False, dim=16, max_history=6, epochs=1).fit(
        frame(ring())
    )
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
        scores.append(session_in(tmp_path).run(["scores"], inputs))
    np.testing.assert_allclose(*scores, atol=1e-6)


def test_a_model_without_vectors_says_so(tmp_path):
    with pytest.raises(SettingsError, match="no vectors"):
        export(Recommender("rules").fit(frame(ring())), tmp_path)
