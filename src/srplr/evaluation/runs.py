"""One model trained and scored under one protocol, and its record on disk."""

import base64
import json
import os
import platform
import threading
import time
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import torch

from srplr import __version__
from srplr.data.events import Array
from srplr.errors import TrainingError
from srplr.evaluation.protocol import Protocol
from srplr.nn import cluster
from srplr.pipeline.metrics import DEPTH, METRICS, Outcomes, measure
from srplr.pipeline.pipeline import Pipeline
from srplr.pipeline.statistics import Estimate, estimate
from srplr.progress import SILENT, Reporter
from srplr.recipes import applicable, settings_for
from srplr.recipes.fitting import fit
from srplr.storage.files import write_text

VIEWS = {"seen_kept": False, "seen_masked": True}


@dataclass(frozen=True, eq=False)
class Run:
    facts: dict[str, Any]  # settings, protocol, version, hardware, costs and the learning curve
    outcomes: dict[str, Outcomes]  # by view

    @property
    def seed(self) -> int:
        return self.facts["settings"]["seed"]

    def metric(self, view: str, name: str) -> Array:
        return self.outcomes[view].metric(name)

    def save(self, path: Path) -> None:
        """A small JSON record. It keeps each case's hits, for paired intervals later."""
        record = self.facts | {
            view: means(outcomes) | {"hits": _squeeze(np.packbits(outcomes.hits))}
            for view, outcomes in self.outcomes.items()
        }
        lines = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in record.items())
        write_text(path, "{\n" + ",\n".join(lines) + "\n}\n")

    @classmethod
    def load(cls, path: Path) -> Run:
        """Read the record of a leave-one-out run, which has one user and one target per case."""
        facts = json.loads(path.read_text(encoding="utf-8"))
        count, outcomes = facts["protocol"]["cases"], {}
        for view in VIEWS:
            saved = facts.pop(view)
            bits = np.frombuffer(zlib.decompress(base64.b64decode(saved["hits"])), np.uint8)
            hits = np.unpackbits(bits, count=count * DEPTH).reshape(count, DEPTH).astype(bool)
            outcomes[view] = Outcomes(
                hits, np.ones(count, int), np.arange(count), saved["coverage"]
            )
        return cls(facts, outcomes)


def run(
    protocol: Protocol,
    chosen: Mapping[str, Any],
    checkpoints: Path | None = None,
    reporter: Reporter = SILENT,
) -> Run:
    described = protocol.description
    # A ranker that has learned from the end of the log suits only cases that lie after it.
    if (
        described["split"] == "leave-one-out"
        or described.get("before_end_of_training", 0) > described["cases"] / 2
    ):
        chosen = applicable({"replay": False, **chosen})
    settings = settings_for(chosen, protocol.visible)
    started, cpu_started = time.perf_counter(), time.process_time()
    with _peak_memory() as peak:
        trained = fit(protocol.visible, settings, checkpoints, reporter)
        if trained.training.fault:
            raise TrainingError(trained.training.fault)
        seconds, cpu_seconds = time.perf_counter() - started, time.process_time() - cpu_started
        outcomes = score(trained.pipeline, protocol)
    epochs = trained.training.epochs
    facts = {
        "settings": settings.to_dict(),
        "protocol": protocol.description
        | {
            "trained_on_validation_events": settings.refit,
            "served": "seen_masked" if trained.mask_seen else "seen_kept",
        },
        "version": __version__,
        "hardware": hardware(settings.device),
        "fit_seconds": round(seconds, 2),
        "fit_cpu_seconds": round(cpu_seconds, 2),
        "peak_memory_mb": round(peak[0] / 1e6),
        "best_epoch": trained.training.best_epoch,
        "curve": {
            key: [None if epoch[key] is None else round(epoch[key], 5) for epoch in epochs]
            for key in ("loss", settings.get("select_on", "ndcg@10"), "seconds")
        },
    }
    return Run(facts, outcomes)


def score(pipeline: Pipeline, protocol: Protocol) -> dict[str, Outcomes]:
    results = measure(pipeline, protocol.cases, list(VIEWS.values()))
    return {v: replace(r, users=protocol.people) for v, r in zip(VIEWS, results, strict=True)}


def over_seeds(runs: Sequence[Run], view: str, name: str) -> Array:
    """Each case's metric, averaged over runs that differ in their seed."""
    return np.mean([one.metric(view, name) for one in runs], axis=0)


def paired(ours: Sequence[Run], theirs: Sequence[Run], view: str, name: str) -> Estimate:
    difference = over_seeds(ours, view, name) - over_seeds(theirs, view, name)
    return estimate(difference, ours[0].outcomes[view].users)


def seed_spread(runs: Sequence[Run], view: str, name: str) -> float | None:
    """The standard deviation of the mean over seeds."""
    values = [one.metric(view, name).mean() for one in runs]
    return float(np.std(values, ddof=1)) if len(runs) > 1 else None


def metric_names(outcomes: Outcomes) -> tuple[str, ...]:
    return METRICS + (("recall@5", "recall@10") if outcomes.sizes.max() > 1 else ())


def means(outcomes: Outcomes) -> dict[str, float]:
    values = {name: float(outcomes.metric(name).mean()) for name in metric_names(outcomes)}
    return values | {"coverage": outcomes.coverage}


def hardware(device_name: str) -> dict[str, Any]:
    device = cluster.pick_device(device_name)
    return {
        "processor": torch.cpu.get_capabilities().get("cpu_name") or platform.machine(),
        "cores": os.cpu_count(),
        "threads": torch.get_num_threads(),
        "gpu": torch.cuda.get_device_name(device) if device.type == "cuda" else None,
        "torch": torch.__version__,
    }


def _squeeze(array: Array) -> str:
    return base64.b64encode(zlib.compress(array.tobytes(), 9)).decode()


@contextmanager
def _peak_memory() -> Iterator[list[int]]:
    """Yield a cell with the process's largest resident size in the block, sampled."""
    process, done = psutil.Process(), threading.Event()
    peak = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.1):
            peak[0] = max(peak[0], process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield peak
    finally:
        done.set()
