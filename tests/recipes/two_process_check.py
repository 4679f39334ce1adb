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
from srplr.pipeline.ranker_training import RankingExamples
from srplr.recipes import RECIPES, settings_for
from srplr.recipes.validation import mean_metric
from srplr.signals import Training
from srplr.signals.rules import Rules

CPU = torch.device("cpu")


def log_of(lists, n_items):
    users, items = (Vocabulary([*map(str, range(count))]) for count in (len(lists), n_items))
    return Log(Events.from_lists(lists, n_items), users, Catalogue(items))


def check(chosen):
    rng = np.random.default_rng(0)
    log = log_of([rng.integers(30, size=3 + n % 7) for n in range(21)], 30)
    sequences = log.events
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
    pipeline = Pipeline([signal], None, log)
    return {
        "gradient_gap": float((grads[0] - grads[1]).abs().max()),
        "gradient_size": float(grads[0].abs().max()),
        "cases": len(cases),
        "shared_ndcg": mean_metric(signal, log, cases, True, "ndcg@10"),
        "whole_ndcg": measure(pipeline, cases, [True])[0].metric("ndcg@10").mean(),
    }


def check_sharing():
    """Rules and the ranker's cases, which the processes share out, beside one's own whole."""
    lists = np.random.default_rng(0).integers(41, size=(300, 6))
    log, settings = log_of(lists, 41), settings_for({"model": "rules"})
    shared, whole, examples = Rules(settings), Rules(settings), RankingExamples()
    shared.fit(log, Training())
    whole.count(log)
    histories, items = log.events.histories(), np.tile(np.arange(41), (300, 1))
    columns = [rules.view(histories).describe(items) for rules in (shared, whole)]
    cases = cases_of(log.events, leave_one_out(log.events))
    examples.add(Pipeline([shared], None, log), cases, False)
    return {
        "same_rules": bool(np.array_equal(*columns) and columns[0].any()),
        "described": sorted(np.concatenate(examples.users).tolist()),
        "cases": cases.histories.users.tolist(),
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
    found.append(check_sharing())
    if cluster.rank() == 0:
        Path(sys.argv[1]).write_text(json.dumps(found))
