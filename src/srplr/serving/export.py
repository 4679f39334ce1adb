"""The network for other runtimes: vectors for an inner-product index, and an ONNX graph."""

import logging
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import torch
from torch import Tensor, nn

from srplr.data.log import Log
from srplr.errors import SettingsError
from srplr.nn.packing import Packed
from srplr.nn.srplr import SRPLR
from srplr.placements.bulk import write
from srplr.recommender import Recommender
from srplr.storage.files import PARTIAL, replacing

LEFT_OUT = (
    "An export holds the network with its logic. It leaves out the counted rules, the ranker, "
    "filters, queries and confidence, so it is less accurate than `srplr recommend`. "
    "You must remove seen and retired items yourself."
)
USERS_AT_ONCE = 1024


class Portable(nn.Module):
    """The network for plain padded histories, with no user ids."""

    catalogue: Tensor

    def __init__(self, network: SRPLR) -> None:
        super().__init__()
        self.network = network
        self.register_buffer("catalogue", network.catalogue.contiguous().clone())

    def forward(self, items: Tensor, lengths: Tensor, disliked: Tensor) -> tuple[Tensor, Tensor]:
        """items and disliked [B, max_history], oldest first, padded on the right; lengths [B]."""
        rows, width = items.shape
        positions = torch.arange(width).expand(rows, width)
        packed = Packed(items, positions, disliked, torch.zeros_like(items))
        vectors = self.network.encode(packed, torch.arange(rows) * width + lengths - 1)[0]
        return vectors, vectors @ self.catalogue.T


def export(model: Recommender, folder: Path, onnx: bool = True) -> list[Path]:
    state = model.state
    network = getattr(state.pipeline.signals.get("network"), "network", None)
    if not isinstance(network, SRPLR):
        raise SettingsError(f"The model '{state.settings.model}' has no vectors to export.")
    network = network.cpu().eval()
    paths = [folder / "items.parquet", folder / "users.parquet"]
    if onnx:
        paths += _write_onnx(network, folder)
    ids, retired = state.log.items.ids, set(state.retired)
    columns = {
        "item": ids,
        "code": range(len(ids)),
        "vector": _vectors(network.catalogue),
        "title": pa.array(map(state.log.catalogue.title, range(len(ids))), pa.string()),
        "retired": [item in retired for item in ids],
    }
    write(iter([pa.record_batch(columns)]), paths[0])
    write(_user_batches(network, state.log), paths[1])
    return paths


def _user_batches(network: SRPLR, log: Log) -> Iterator[pa.RecordBatch]:
    histories = log.events.histories()
    for start in range(0, len(histories), USERS_AT_ONCE):
        rows = slice(start, start + USERS_AT_ONCE)
        with torch.inference_mode():
            vectors = network.read(histories[rows])[0]
        yield pa.record_batch({"user": log.users.ids[rows], "vector": _vectors(vectors)})


def _vectors(matrix: Tensor) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(matrix.flatten().numpy(), matrix.shape[1])


def _write_onnx(network: SRPLR, folder: Path) -> list[Path]:
    """The graph, and above 1.5 GB the file of weights that PyTorch puts beside it."""
    import onnxscript  # noqa: F401  (so that a missing extra is reported as one)

    if network.encoder and network.settings.encoder == "caser":
        raise SettingsError("ONNX has no running maximum, which Caser needs. Pass --no-onnx.")
    width, rows = network.settings.max_history, torch.export.Dim("batch")
    example = (
        torch.zeros(2, width, dtype=torch.int64),
        torch.tensor([1, width]),
        torch.zeros(2, width),
    )
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            Portable(network).eval(),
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
