"""Small logs with planted patterns, and other things that tests share."""

import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier, BrokenBarrierError

import numpy as np
import pyarrow as pa
import pytest
import torch

from srplr.data.catalogue import Catalogue
from srplr.data.events import Events
from srplr.data.log import Log
from srplr.data.peers import Peers
from srplr.data.vocabulary import Vocabulary
from srplr.pipeline.pipeline import Pipeline
from srplr.recipes import RECIPES, settings_for
from srplr.signals import Signal, View

SRPLR = [sys.executable, "-m", "srplr"]
TORCHRUN = [
    sys.executable,
    "-m",
    "torch.distributed.run",
    "--nproc-per-node=2",
    "--rdzv-backend=c10d",
    "--rdzv-endpoint=127.0.0.1:0",
    "--local-addr=127.0.0.1",
]
TINY = {"dim": 32, "max_history": 12, "device": "cpu"}
NEEDS_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA card")
DEVICES = ["cpu", pytest.param("cuda", marks=NEEDS_GPU)]


def frame(lists, times=None):
    """A log from each user's items, oldest first."""
    rows = [
        {"user": f"u{user}", "item": str(item), "time": times[user][place] if times else place}
        for user, items in enumerate(lists)
        for place, item in enumerate(items)
    ]
    return pa.Table.from_pylist(rows)


def ring(users=200, items=30, length=6, seed=0):
    """Everyone walks along a ring of items, so i is always followed by i + 1."""
    starts = np.random.default_rng(seed).integers(items, size=users)
    return [[int(start + step) % items for step in range(length)] for start in starts]


def random_sequences(users=12, items=20, longest=15, seed=0):
    rng = np.random.default_rng(seed)
    lists = [rng.integers(items, size=rng.integers(1, longest + 1)) for _ in range(users)]
    return Events.from_lists(lists, items)


def events_of(log):
    """A log as {user: [items, oldest first]}."""
    sequences = log.events
    return {
        user: [log.items.ids[code] for code in sequences.items[start:end]]
        for user, start, end in zip(
            log.users.ids, sequences.offsets[:-1], sequences.offsets[1:], strict=True
        )
    }


def log_of(events, timed=False):
    users, items = (Vocabulary([*map(str, range(n))]) for n in (events.n_users, events.n_items))
    return Log(events, users, Catalogue(items), timed)


class ThreadPeers(Peers):
    def __init__(self, rank, barrier, box):
        self.rank, self.count, self._barrier, self._box = rank, barrier.parties, barrier, box

    def sent(self, value, source=0):
        if source == self.rank:
            self._box[:] = [pickle.dumps(value)]
        self._barrier.wait()
        received = pickle.loads(self._box[0])
        self._barrier.wait()
        return received

    def total(self, array):
        return sum(self.gather(array))


def among_peers(count, work):
    """What `work(peers)` gives in each of `count` threads, which stand in for processes."""
    barrier, box = Barrier(count, timeout=120), []

    def run(rank):
        try:
            return work(ThreadPeers(rank, barrier, box))
        except BrokenBarrierError:  # by another thread, whose error is the one to show
            return None
        except BaseException:
            barrier.abort()
            raise

    with ThreadPoolExecutor(count) as threads:
        results = list(threads.map(run, range(count)))
    assert not barrier.broken
    return results


class FixedScores(Signal):
    """Its prior is what a function makes of the number of histories."""

    name = "fixed"

    def __init__(self, scores):
        self.scores = scores

    def view(self, histories):
        view = View(self, histories)
        view.add_prior = lambda prior: np.add(prior, self.scores(len(prior)), out=prior)
        return view


def fixed_pipeline(events, scores):
    return Pipeline([FixedScores(scores)], None, log_of(events))


def new_network(chosen, events):
    settings = settings_for(chosen)
    signal = RECIPES[settings.model].signals[0](settings)
    return signal.build(events.n_items, events.n_users)


def weights_of(model):
    pipeline = model.state.pipeline
    owners = pipeline.signals | ({"ranker": pipeline.ranker} if pipeline.ranker else {})
    return {(name, k): v for name, owner in owners.items() for k, v in owner.state().items()}


def same_weights(first, second):
    a, b = weights_of(first), weights_of(second)
    return a.keys() == b.keys() and all(np.array_equal(a[name], b[name]) for name in a)
