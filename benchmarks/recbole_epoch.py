"""Seconds per epoch of a RecBole model at its defaults. Runs in RecBole's own environment.

    recbole_epoch.py SEQUENCES.txt MODEL STEPS DEVICE

Training is timed over STEPS batches and validation over two, after one of each to warm up, and
both are scaled to the whole epoch: every batch has the same padded shape. STEPS = 0 times it all.
"""

import json
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import chdir
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.utils import get_model


def seconds_per_batch(batches: Iterable[Any], work: Callable[[Any], object], count: int) -> float:
    stream = iter(batches)
    work(next(stream))
    started = time.perf_counter()
    done = sum(1 for _ in map(work, islice(stream, count or None)))
    return (time.perf_counter() - started) / done


def main() -> None:
    source, name, steps = Path(sys.argv[1]).resolve(), sys.argv[2], int(sys.argv[3])
    device = sys.argv[4]
    del sys.argv[1:]  # RecBole reads the command line too
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        rows = ["user_id:token\titem_id:token\ttimestamp:float"]
        for user, *items in map(str.split, source.read_text().splitlines()):
            rows += [f"{user}\t{item}\t{place}" for place, item in enumerate(items)]
        Path("log").mkdir()
        Path("log/log.inter").write_text("\n".join(rows))
        options = {
            "data_path": folder,
            "load_col": {"inter": ["user_id", "item_id", "timestamp"]},
            "train_neg_sample_args": None,
            "gpu_id": "" if device == "cpu" else "0",
        }
        config = Config(name, "log", config_dict=options)
        train, valid, _ = data_preparation(config, create_dataset(config))
        model = get_model(name)(config, train.dataset).to(device)
        adam = torch.optim.Adam(model.parameters())

        def step(batch: Any) -> None:
            adam.zero_grad()
            loss = model.calculate_loss(batch.to(device))
            loss.backward()
            adam.step()
            loss.item()  # as RecBole's trainer does; it also waits for a GPU

        training = seconds_per_batch(train, step, steps) * len(train.dataset) / train.step
        with torch.no_grad():
            predict = model.eval().full_sort_predict
            each = seconds_per_batch(
                valid, lambda b: predict(b[0].to(device)).topk(10)[1].cpu(), 2 * bool(steps)
            )
    print(json.dumps({"epoch_seconds": training + each * len(valid.dataset) / valid.step}))


if __name__ == "__main__":
    main()
