"""The training loop of every network: epochs, validation, early stopping and resuming."""

import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from srplr.errors import TrainingError
from srplr.nn import cluster
from srplr.nn.base import Network
from srplr.nn.batches import Batch, Epoch, Examples
from srplr.nn.optimiser import Optimiser
from srplr.progress import SILENT, Reporter
from srplr.storage.checkpoints import Checkpoint

FEWEST_STEPS_WITHOUT_GAIN = 100  # on a small log, a few epochs are too few steps to judge by
CHECKPOINT_SECONDS = 1.0
# Once glibc has freed so large a block, it keeps a step's temporaries and does not map them anew.
HEAP_BYTES = 33_000_000
METRIC_NAMES = {"ndcg@10": "NDCG@10", "hit@10": "Hit@10"}


@dataclass
class TrainingRecord:
    """How one stage of training went."""

    epochs: list[dict[str, Any]] = field(default_factory=list)  # loss, the metric, seconds
    best_epoch: int = 0
    best_score: float = -1.0
    finished: bool = False
    fault: str | None = None


def train(
    network: Network,
    examples: Examples,
    epochs: int,
    validate: Callable[[], float] | None = None,
    *,
    optimiser: Optimiser | None = None,
    stage: int = 0,
    checkpoints: Path | None = None,
    reporter: Reporter = SILENT,
) -> TrainingRecord:
    """Train in place, and leave the network with its best weights (without validation, its last).

    Each epoch's randomness depends only on the seed, the stage and its number, so a run that
    resumes from a checkpoint ends with the same weights as one that was never stopped.
    """
    settings, optimiser, record = (
        network.settings,
        optimiser or Optimiser(network),
        TrainingRecord(),
    )
    peers = examples.peers
    network.prepare(examples)
    torch.empty(HEAP_BYTES, dtype=torch.uint8)
    best: dict[str, Tensor] = {}
    checkpoint = None
    if checkpoints:
        data = " ".join(peers.gather(f"{examples.source.digest} {len(examples)}"))
        key = f"{settings} {data} {epochs} {peers.count} {list(optimiser.state())}"
        checkpoint = Checkpoint(checkpoints / f"stage-{stage}.safetensors", key)
        if saved := checkpoint.load():
            network.load_state_dict(_part(saved[0], "network"))
            optimiser.restore(_part(saved[0], "optimiser"))
            best, record = _part(saved[0], "best"), TrainingRecord(**saved[1])
            reporter.say(f"Resuming after epoch {len(record.epochs)}.")
        if len(set(peers.gather(len(record.epochs)))) > 1:
            raise TrainingError(f"To resume, every process must see the same {checkpoints}.")

    step_module = cluster.in_parallel(network, peers)
    last_save = -math.inf
    while not record.finished:
        started, number = time.perf_counter(), len(record.epochs) + 1
        epoch = Epoch(examples, settings, [settings.seed, stage, number])
        with cluster.seeded(settings.seed, stage, number, peers.rank, device=network.device):
            loss = _run_epoch(network, step_module, optimiser, epoch, f"Epoch {number}", reporter)
        if not (math.isfinite(loss) and all(p.sum().isfinite() for p in network.parameters())):
            record.fault = (
                f"The loss or the weights stopped being finite in epoch {number}. "
                f"Try a learning_rate below {settings.learning_rate}."
            )
            break

        score = None
        with optimiser.averaged():
            if validate and (number % settings.validate_every == 0 or number == epochs):
                network.eval()
                score = validate()
            if not validate or (score is not None and score > record.best_score):
                record.best_epoch, record.best_score = number, score or 0.0
                best = {k: v.to("cpu", copy=True) for k, v in network.state_dict().items()}
        waited = number - record.best_epoch
        record.finished = number >= epochs or (
            waited >= settings.patience * settings.validate_every
            and waited * len(epoch) >= FEWEST_STEPS_WITHOUT_GAIN
        )
        seconds = time.perf_counter() - started
        record.epochs.append({"loss": loss, settings.select_on: score, "seconds": seconds})
        judged = (
            "" if score is None else f", validation {METRIC_NAMES[settings.select_on]} {score:.4f}"
        )
        reporter.say(f"Epoch {number}: loss {loss:.3f}{judged} ({seconds:.1f} s)")

        due = record.finished or time.perf_counter() - last_save > CHECKPOINT_SECONDS
        if checkpoint and due and peers.rank == 0:
            parts = {"network": network.state_dict(), "optimiser": optimiser.state(), "best": best}
            tensors = {f"{part}/{k}": v for part, state in parts.items() for k, v in state.items()}
            checkpoint.save(tensors, asdict(record))
            last_save = time.perf_counter()

    if not best:
        raise TrainingError(record.fault)
    network.load_state_dict(best)
    network.eval()
    return record


def backward(step_module: nn.Module, batch: Batch) -> Tensor:
    """Compute the step's gradients. Returns this process's share of its loss."""
    loss = step_module(batch) * batch.share
    (loss * batch.examples.peers.count).backward()  # DDP averages over processes
    return loss.detach()


def _run_epoch(
    network: Network,
    step_module: nn.Module,
    optimiser: Optimiser,
    epoch: Epoch,
    label: str,
    reporter: Reporter,
) -> float:
    network.train()
    total = torch.zeros((), device=network.device)  # read once, so that a GPU need not wait
    with reporter.bar(label, len(epoch)) as advance:
        for batch in epoch.batches(network.device):
            total += backward(step_module, batch)
            optimiser.step()
            advance(1)
    return sum(epoch.peers.gather(float(total))) / max(len(epoch), 1)


def _part(tensors: dict[str, Tensor], part: str) -> dict[str, Tensor]:
    return {k.split("/", 1)[1]: v for k, v in tensors.items() if k.startswith(f"{part}/")}
