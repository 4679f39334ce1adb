"""Run under torchrun: shared gradients and metrics beside those of the whole batch."""

import atexit
import copy
import json
import sys
import weakref
from pathlib import Path

import numpy as np
import torch

from srplr.data.catalogue import Catalogue
from srplr.data.events import Events
from srplr.data.log import Log
from srplr.data.splits import cases_of, leave_one_out
from srplr.data.vocabulary import Vocabulary
from srplr.nn import cluster, loop
from srplr.nn.batches import Epoch, Examples
from srplr.pipeline.metrics import measure
from srplr.pipeline.pipeline import Pipeline
from srplr.recipes import RECIPES, settings_for
from srplr.recipes.validation import mean_metric

CPU = torch.device("cpu")


def check(chosen):
    rng = np.random.default_rng(0)
    sequences = Events.from_lists([rng.integers(30, size=3 + n % 7) for n in range(21)], 30)
    settings = settings_for(
        chosen
        | dict.fromkeys(("bfloat16", "dropout", "logic_dropout", "look_ahead", "not_operands"), 0)
    )
    signal = RECIPES[settings.model].signals[0](settings)
    with cluster.seeded(0):
        shared = signal.build(30, 21)
    whole, epoch = copy.deepcopy(shared), Epoch(Examples(sequences), settings, [0])
    whole(next(epoch.batches(CPU))).backward()
    batch = next(epoch.batches(CPU, cluster.rank(), cluster.world()))
    loop.backward(cluster.in_parallel(shared), batch)
    grads = [
        torch.cat([p.grad.to_dense().flatten() for p in n.parameters()]) for n in (whole, shared)
    ]
    cases = cases_of(sequences, leave_one_out(sequences))
    signal.network, signal.trained = shared.eval(), np.ones(30, bool)
    users, items = (Vocabulary([*map(str, range(count))]) for count in (21, 30))
    log = Log(sequences, users, Catalogue(items))
    pipeline = Pipeline([signal], None, log)
    return {
        "gradient_gap": float((grads[0] - grads[1]).abs().max()),
        "gradient_size": float(grads[0].abs().max()),
        "cases": len(cases),
        "shared_ndcg": mean_metric(signal, log, cases, True, "ndcg@10"),
        "whole_ndcg": measure(pipeline, cases, [True])[0].metric("ndcg@10").mean(),
    }


if __name__ == "__main__":
    atexit.register(lambda: print("group freed:", group() is None))  # runs after join's handler
    cluster.join(CPU)
    group = weakref.ref(torch.distributed.group.WORLD)
    choices = [
        {"model": "sasrec-l", "logic_weight": 0},
        {"negatives": 10},
        {"negatives": 10, "sparse": True},
    ]
    found = [check(chosen) for chosen in choices]
    if cluster.rank() == 0:
        Path(sys.argv[1]).write_text(json.dumps(found))
