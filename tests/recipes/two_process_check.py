"""Run under torchrun: shared gradients and metrics beside those of the whole batch."""

import atexit
import copy
import hashlib
import json
import sys
import weakref
from pathlib import Path

import numpy as np
import torch

from srplr import Recommender
from srplr.data.catalogue import Catalogue
from srplr.data.events import Events
from srplr.data.log import Log
from srplr.data.splits import cases_of, leave_one_out
from srplr.data.synthetic import shop
from srplr.data.vocabulary import Vocabulary
from srplr.errors import DataError, StorageError
from srplr.nn import cluster, loop
from srplr.nn.batches import Epoch, Examples
from srplr.pipeline.metrics import measure
from srplr.pipeline.pipeline import Pipeline
from srplr.recipes import RECIPES, settings_for
from srplr.recipes.sharing import dealt
from srplr.recipes.validation import mean_metric

CPU = torch.device("cpu")


def log_of(lists, n_items):
    users, items = (Vocabulary([*map(str, range(count))]) for count in (len(lists), n_items))
    return Log(Events.from_lists(lists, n_items), users, Catalogue(items))


def check(chosen, peers):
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
    whole, (share, _) = copy.deepcopy(shared), dealt(peers, lambda: (log, None))
    whole(next(Epoch(Examples(sequences), settings, [0]).batches(CPU))).backward()
    (batch,) = Epoch(Examples(share.events, peers=peers), settings, [0]).batches(CPU)
    loop.backward(cluster.in_parallel(shared, peers), batch)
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
        "shared_ndcg": mean_metric(signal, share, cases, True, "ndcg@10"),
        "whole_ndcg": measure(pipeline, cases, [True])[0].metric("ndcg@10").mean(),
    }


def check_fits(peers):
    """Whole fits, of which only the first process has the data."""

    def fitted(*tables, **options):
        model = Recommender(dim=16, epochs=2, device="cpu")
        state = model.fit(*([None] if peers.rank else tables), **options).state
        owners = *state.pipeline.signals.values(), state.pipeline.ranker
        arrays = (array for owner in owners for array in owner.state().values())
        return {
            "weights": hashlib.sha256(b"".join(map(np.ndarray.tobytes, arrays))).hexdigest(),
            "events": state.log.events.digest,
            "replay": state.settings.replay,
            "check": state.check,
            "list": model.recommend(user=state.log.users.ids[-1]).ids,
        }

    found, folder = {}, Path(sys.argv[1]).parent
    try:
        fitted(*shop(users=10), out=folder / "other")
    except StorageError as error:
        found["refusal"] = str(error)
    found["shop"] = fitted(*shop(users=800), out=folder / "model")
    found["one user"] = fitted(
        [{"user": "u", "item": n % 7, "time": n} for n in range(40)], epochs=60, look_ahead=0
    )
    try:
        fitted("no-such-file.csv")
    except DataError as error:
        found["error"] = str(error)
    return found


if __name__ == "__main__":
    atexit.register(lambda: print("group freed:", group() is None))  # runs after join's handler
    peers = cluster.join(CPU)
    group = weakref.ref(torch.distributed.group.WORLD)
    choices = [
        {"model": "sasrec-l", "logic_weight": 0},
        {"negatives": 10},
        {"negatives": 10, "sparse": True},
    ]
    found = [check(chosen, peers) for chosen in choices]
    found.append(peers.gather(check_fits(peers)))
    if cluster.rank() == 0:
        Path(sys.argv[1]).write_text(json.dumps(found))
