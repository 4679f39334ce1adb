"""Run under torchrun: shared gradients and metrics beside those of the whole batch."""

import atexit
import copy
import json
import sys
import weakref
from pathlib import Path

import numpy as np
import torch

from srplr.data.events import Events
from srplr.data.splits import cases_of, leave_one_out
from srplr.nn.batches import Epoch, Examples
from srplr.pipeline.metrics import measure
from srplr.training import cluster, loop
from srplr.training.presets import build_network, resolve

CPU = torch.device("cpu")


def check(chosen):
    rng = np.random.default_rng(0)
    sequences = Events.from_lists([rng.integers(30, size=3 + n % 7) for n in range(21)], 30)
    settings = resolve(
        chosen | {"bfloat16": False, "dropout": 0, "look_ahead": 0, "not_operands": 0}
    )
    with loop.seeded(0):
        shared = build_network(settings, 30, 21)
    whole, epoch = copy.deepcopy(shared), Epoch(Examples(sequences), settings, [0])
    whole(next(epoch.batches(CPU))).backward()
    batch = next(epoch.batches(CPU, cluster.rank(), cluster.world()))
    loop.backward(loop.in_parallel(shared), batch)
    grads = [
        torch.cat([p.grad.to_dense().flatten() for p in n.parameters()]) for n in (whole, shared)
    ]
    cases = cases_of(sequences, leave_one_out(sequences))
    return {
        "gradient_gap": float((grads[0] - grads[1]).abs().max()),
        "gradient_size": float(grads[0].abs().max()),
        "cases": len(cases),
        "shared_ndcg": loop.validate(shared.eval(), cases, True),
        "whole_ndcg": measure(whole.eval(), cases, [True])[0].metric("ndcg@10").mean(),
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
