"""What the benchmarks share: child processes with their time and peak memory, and set-up."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

if TYPE_CHECKING:  # children inherit their parent's peak memory, so it imports PyTorch late
    from srplr import Recommender

HERE = Path(__file__).parent
WORK = Path(os.environ.get("SRPLR_BENCHMARK_WORK", HERE / ".work"))
SRPLR = [sys.executable, "-m", "srplr"]
RIVALS_PYTHON = os.environ.get("SRPLR_RIVALS_PYTHON", "python3.11")  # for their NumPy 1 and pandas
RIVALS = {
    "recbole": ["recbole==1.2.1", "numpy<2", "pandas<2.2", "scipy<1.13", "setuptools<80"],
    "rectools": ["rectools[torch]==0.19.*"],
}


@dataclass
class Finished:
    output: str
    seconds: float
    peak_gb: float


def timed(*command: object) -> Finished:
    started = time.perf_counter()
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as child:
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"Failed: {' '.join(map(str, command))}")
    unit = 1 if sys.platform == "darwin" else 1024
    return Finished(output, time.perf_counter() - started, usage.ru_maxrss * unit / 1e9)


def clock(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def median_ms(answer: Callable[[dict], object], requests: Iterable[dict]) -> float:
    return 1e3 * statistics.median(clock(lambda r=r: answer(r)) for r in requests)


def user_ms(model: Recommender, count: int) -> float:
    """The median time of one recommendation, in process, over the first users."""
    users = model.state.log.users.ids[:count]
    return median_ms(lambda request: model.recommend(**request), ({"user": u} for u in users))


@contextmanager
def server(folder: Path) -> Iterator[tuple[int, int]]:
    """Serve a model on loopback. Yields the port and the process id."""
    command = [*SRPLR, "serve", str(folder), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        try:
            yield urlsplit(child.stdout.readline().split()[2]).port, child.pid
        finally:
            child.terminate()


def rival_python(name: str) -> Path:
    """The interpreter of a rival's own environment, with the same PyTorch as ours."""
    import torch

    folder = WORK / name
    if not (folder / "ready").exists():
        subprocess.run([RIVALS_PYTHON, "-m", "venv", folder], check=True)
        wanted = [f"torch=={torch.__version__.split('+')[0]}", *RIVALS[name]]
        subprocess.run([folder / "bin/pip", "install", "-q", *wanted], check=True)
        (folder / "ready").touch()
    return folder / "bin/python"


def toys_model() -> Path:
    folder = WORK / "toys-auto"
    if not (folder / "model.json").exists():
        timed(*SRPLR, "fit", "toys", "--out", folder)
    return folder
