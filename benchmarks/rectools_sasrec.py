"""RecTools' SASRec: accuracy against training time, then its speed of recommending.

    rectools_sasrec.py SEQUENCES.txt LOSS NEGATIVES SECONDS

Runs in RecTools' own environment. Each user's last item is hidden, seen items are masked, and the
network has the paper's size. Time spent on measuring accuracy is not counted.
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pytorch_lightning import Trainer
from rectools.dataset import Dataset
from rectools.models import SASRecModel

STRIDE, PATIENCE = 3, 3  # epochs between measurements; measurements without a gain


def quiet_trainer(**_: Any) -> Trainer:
    off = ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary")
    return Trainer(accelerator="cpu", **dict.fromkeys(off, False))


def main() -> None:
    source, loss, negatives, budget = Path(sys.argv[1]), sys.argv[2], *map(int, sys.argv[3:])
    lines = [list(map(int, line.split())) for line in source.read_text().splitlines()]
    hidden = {user: items[-1] for user, *items in lines}
    rows = [(user, item, n) for user, *items in lines for n, item in enumerate(items[:-1])]
    events = pd.DataFrame(rows, columns=["user_id", "item_id", "datetime"]).assign(weight=1.0)
    dataset = Dataset.construct(events.assign(datetime=pd.to_datetime(events.datetime, unit="D")))
    model = SASRecModel(
        n_factors=64,
        n_heads=2,
        session_max_len=50,
        loss=loss,
        n_negatives=negatives,
        get_trainer_func=quiet_trainer,
    )

    curve, trained, bulk = [], 0.0, np.inf
    stride = STRIDE if budget else 1
    while trained <= budget and len(curve) - np.argmax([0] + [v for _, v in curve]) < PATIENCE:
        started = time.perf_counter()
        model.fit_partial(dataset, min_epochs=stride, max_epochs=stride)
        finished = time.perf_counter()
        lists = model.recommend(list(hidden), dataset, k=10, filter_viewed=True)
        trained, bulk = trained + finished - started, min(bulk, time.perf_counter() - finished)
        ranks = lists["rank"][lists.item_id == lists.user_id.map(hidden)]
        curve.append([trained, (1 / np.log2(ranks + 1)).sum() / len(hidden)])
        print(curve[-1], file=sys.stderr, flush=True)

    singles = []
    for user in list(hidden)[:50]:
        started = time.perf_counter()
        model.recommend([user], dataset, k=10, filter_viewed=True)
        singles.append(time.perf_counter() - started)
    print(
        json.dumps({"curve": curve, "all_users_seconds": bulk, "one_ms": 1e3 * np.median(singles)})
    )


if __name__ == "__main__":
    main()
