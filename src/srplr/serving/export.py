"""The network for other runtimes: vectors for an inner-product index, and an ONNX graph."""

import copy
import logging
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor, nn

from srplr.data.live import LiveLog
from srplr.errors import SettingsError
from srplr.nn.packing import Packed
from srplr.placements.list_files import write
from srplr.recommender import Recommender
from srplr.signals.network_kinds import SRPLRSignal
from srplr.storage.files import PARTIAL, replacing

LEFT_OUT = (
    "An export holds the network with its logic. It leaves out the counted signals, the ranker, "
    "filters, queries and confidence, so it is less accurate than `srplr recommend`. "
    "You must remove seen and retired items yourself."
)
USERS_AT_ONCE = 1024


class Portable(nn.Module):
    """The network for plain padded histories, with no user ids, event types or times."""

    catalogue: Tensor
    barred: Tensor

    def __init__(self, signal: SRPLRSignal) -> None:
        super().__init__()
        network = self.network = signal.network
        self.register_buffer("catalogue", network.catalogue.contiguous().clone())
        self.register_buffer("barred", torch.zeros(network.n_items))
        self.barred[signal.blank] = -torch.inf
        if network.content:  # each item's content is added to its row once and for all
            self.network = copy.deepcopy(network)
            self.network.table = nn.Embedding.from_pretrained(network.for_all_items(lambda x: x))
            self.network.content = None

    def forward(self, items: Tensor, lengths: Tensor, disliked: Tensor) -> tuple[Tensor, Tensor]:
        """items and disliked [B, max_history], oldest first, padded on the right; lengths [B]."""
        rows, width = items.shape
        positions = torch.arange(width).expand(rows, width)
        packed = Packed(items, positions, disliked, torch.zeros_like(items))
        vectors = self.network.encode(packed, torch.arange(rows) * width + lengths - 1)[0]
        return vectors, vectors @ self.catalogue.T + self.barred


def export(model: Recommender, folder: Path, onnx: bool = True) -> list[Path]:
    """Items that the network knows nothing of, and users who have only those, get no vector."""
    state = model.state
    offered = (own.as_vectors() for own in state.pipeline.signals.values())
    signal, catalogue = next(filter(None, offered), None), state.log.catalogue
    if signal is None:
        raise SettingsError(f"The model '{state.settings.model}' has no vectors to export.")
    network = signal.network.cpu().eval()
    paths = [folder / "items.parquet", folder / "users.parquet"]
    if onnx:
        paths += _write_onnx(signal, folder)
    codes = np.delete(np.arange(network.n_items), signal.blank)
    ids = [catalogue.ids[code] for code in codes.tolist()]
    columns = {
        "item": ids,
        "code": codes,
        "vector": _vectors(network.catalogue[codes]),
        "title": pa.array(map(catalogue.title, codes.tolist()), pa.string()),
        "retired": [item in catalogue.retired for item in ids],
    }
    write(iter([pa.record_batch(columns)]), paths[0])
    write(_user_batches(signal, LiveLog(state.log, state.pace)), paths[1])
    return paths


def _user_batches(signal: SRPLRSignal, live: LiveLog) -> Iterator[pa.RecordBatch]:
    """Each user's vector for a request without `at`."""
    for start in range(0, len(live.users), USERS_AT_ONCE):
        users = np.arange(start, min(start + USERS_AT_ONCE, len(live.users)))
        histories = signal.readable(live.histories(users))
        if (readable := histories.lengths > 0).any():
            with torch.inference_mode():
                vectors = signal.network.read(histories[readable])[0]
            names = [live.users.ids[user] for user in users[readable]]
            yield pa.record_batch({"user": names, "vector": _vectors(vectors)})


def _vectors(matrix: Tensor) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(matrix.flatten().numpy(), matrix.shape[1])


def _write_onnx(signal: SRPLRSignal, folder: Path) -> list[Path]:
    """The graph, and above 1.5 GB the file of weights that PyTorch puts beside it."""
    import onnxscript  # noqa: F401  (so that a missing extra is reported as one)

    network = signal.network
    if network.encoder and network.encoder.onnx_lacks:
        raise SettingsError(f"{network.encoder.onnx_lacks} Pass --no-onnx.")
    width, rows = network.settings.max_history, torch.export.Dim("batch")
    example = (
        torch.zeros(2, width, dtype=torch.int64),
        torch.tensor([1, width]),
        torch.zeros(2, width),
    )
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            Portable(signal).eval(),
            example,
            input_names=["items", "lengths", "disliked"],
            output_names=["vectors", "scores"],
            dynamic_shapes=[{0: rows}] * 3,
            verbose=False,
        )
    assert program
    graph, weights = folder / "network.onnx", folder / "network.onnx.data"
    folder.mkdir(parents=True, exist_ok=True)
    # The graph names its file of weights after itself, so both are written under their real names.
    with tempfile.TemporaryDirectory(PARTIAL, ".", folder) as scratch:
        program.save(Path(scratch, graph.name), external_data=False)
        written = [path for path in (weights, graph) if Path(scratch, path.name).exists()]
        if weights in written:  # an older graph must never meet these weights
            graph.unlink(missing_ok=True)
        for path in written:
            with replacing(path) as partial:
                Path(scratch, path.name).replace(partial)
    if weights not in written:
        weights.unlink(missing_ok=True)
    return written
