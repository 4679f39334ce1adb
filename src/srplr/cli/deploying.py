"""Commands that put a model to work elsewhere."""

import os
from pathlib import Path
from typing import Annotated

from typer import Option

import srplr
from srplr.cli.options import ModelFolder


def serve(
    folder: ModelFolder,
    host: Annotated[str, Option(help="Beyond loopback, SRPLR_API_KEY must be set.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free port.")] = 8000,
    read_only: Annotated[bool, Option("--read-only", help="Refuse every write.")] = False,
) -> None:
    """Serve the HTTP API and the explorer page, and take live events."""
    from srplr.serving.server import serve as run_server

    api_key, lists_key = (os.environ.get(f"SRPLR_{name}_KEY") or None for name in ("API", "LISTS"))
    run_server(folder, host, port, api_key, lists_key=lists_key, read_only=read_only)


def export(
    folder: ModelFolder,
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write to.")] = Path("export"),
    onnx: Annotated[bool, Option(help="Also write the network as ONNX (extra 'onnx').")] = True,
) -> None:
    """Write item and user vectors as Parquet, and the network as ONNX."""
    from srplr.serving.export import LEFT_OUT
    from srplr.serving.export import export as write

    model = srplr.Recommender.load(folder)
    for path in write(model, out, onnx):
        print(f"Wrote {path}")
    if model.state.pipeline.ranker:
        print(LEFT_OUT)
