"""The device, and this process's place among those that `torchrun` started."""

import atexit
import importlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cache
from typing import Any

import numpy as np
import torch
import torch.distributed as dist  # empty on some builds, so only several processes may use it
from torch import nn

from srplr.data.events import Array
from srplr.data.peers import ALONE, Peers
from srplr.errors import SettingsError

CPU = torch.device("cpu")
PATIENCE = timedelta(days=1)  # the others wait while the first process reads and encodes


def rank() -> int:
    return _from_torchrun("RANK", 0)


def world() -> int:
    return _from_torchrun("WORLD_SIZE", 1)


def _from_torchrun(name: str, alone: int) -> int:
    return int(os.environ.get(name, alone)) if "TORCHELASTIC_RUN_ID" in os.environ else alone


def pick_device(name: str) -> torch.device:
    """A device that has run a kernel. `cuda` is this process's own card; `auto` may be the CPU."""
    if name == "auto" and torch.cuda.is_available():
        with suppress(SettingsError):
            return pick_device("cuda")
    if name in ("auto", "cpu"):
        return CPU
    if not re.fullmatch(r"cuda(:\d+)?", name):  # Apple's mps, for one, has no float64
        raise SettingsError(f"device = '{name}' is not supported. Choose auto, cpu or cuda:N.")
    card = f"cuda:{_from_torchrun('LOCAL_RANK', 0)}" if name == "cuda" else name
    try:  # memory can be had even on a card that this build has no kernels for
        torch.ones(1, device=card).exp().item()
    except (RuntimeError, AssertionError, torch.cuda.DeferredCudaCallError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise SettingsError(f"device = '{name}' is not usable: {cause}") from None
    return torch.device(card)


@contextmanager
def seeded(*seed: int, device: torch.device = CPU) -> Iterator[None]:
    """Seed the CPU and `device` within the block, and leave the caller's random state as it was.

    `torch.manual_seed` and `fork_rng` reach every card, and fail on one that cannot be used.
    """
    generators = [torch.default_generator]
    if device.type == "cuda":
        generators.append(torch.cuda.default_generators[device.index])
    states = [generator.get_state() for generator in generators]
    for generator in generators:
        generator.manual_seed(int(np.random.SeedSequence(seed).generate_state(1)[0]))
    try:
        yield
    finally:
        for generator, state in zip(generators, states, strict=True):
            generator.set_state(state)


class _Group(Peers):
    def __init__(self) -> None:
        self.rank, self.count = rank(), world()
        # A group that the caller has started may have no backend for the CPU's memory.
        self._backend = None if "cpu:" in dist.get_backend_config() else "gloo"

    @property
    def _group(self) -> Any:
        return self._backend and _new_group(self._backend)

    def sent[T](self, value: T, source: int = 0) -> T:
        box = [value]
        dist.broadcast_object_list(box, source, self._group)
        return box[0]

    def total(self, array: Array) -> Array:
        summed = torch.tensor(array)
        dist.all_reduce(summed, group=self._group)
        return summed.numpy()


def join(device: torch.device) -> Peers:
    """Enter the process group, if there is one."""
    if world() == 1:
        return ALONE
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if dist.is_initialized():
        return _Group()
    # Imported later, as DDP does, this holds the group in default arguments. The group's threads
    # then outlive the interpreter, and now and then abort a process that has finished its work.
    importlib.import_module("torch.distributed.nn")
    # A restarted worker must not read the addresses that its predecessors left in the store.
    store, _, _ = next(dist.rendezvous("env://"))
    attempt = dist.PrefixStore(os.environ.get("TORCHELASTIC_RESTART_COUNT", "0"), store)
    dist.init_process_group("gloo", None, PATIENCE, world(), rank(), attempt)
    atexit.register(dist.destroy_process_group)
    atexit.register(_new_group.cache_clear)
    return _Group()


def in_parallel(network: nn.Module, peers: Peers) -> nn.Module:
    """The module whose backward pass leaves the mean of all processes' gradients in `network`.

    They travel by NCCL where every process has a card of its own, unless they are sparse: only
    Gloo sums those.
    """
    if peers.count == 1:
        return network
    sparse = any(getattr(module, "sparse", False) for module in network.modules())
    device = next(network.parameters()).device
    by_nccl = device.type == "cuda" and dist.is_nccl_available() and not sparse
    cards = peers.gather(str(torch.cuda.get_device_properties(device).uuid) if by_nccl else None)
    group = _new_group("nccl") if len(set(cards) - {None}) == peers.count else None
    return nn.parallel.DistributedDataParallel(network, process_group=group)


@cache
def _new_group(backend: str) -> Any:
    return dist.new_group(backend=backend, timeout=PATIENCE)
