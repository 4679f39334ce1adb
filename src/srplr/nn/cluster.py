"""The device, and this process's place among those that `torchrun` started."""

import atexit
import importlib
import os
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from srplr.errors import SettingsError

T = TypeVar("T")


def rank() -> int:
    return int(os.environ.get("RANK", 0)) if dist.is_torchelastic_launched() else 0


def world() -> int:
    return int(os.environ.get("WORLD_SIZE", 1)) if dist.is_torchelastic_launched() else 1


def pick_device(name: str) -> torch.device:
    if name == "auto":
        name = f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if torch.cuda.is_available() else "cpu"
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise SettingsError(f"device = '{name}' is not usable: {error}") from None


def join(device: torch.device) -> None:
    """Enter the process group, if there is one."""
    if world() == 1 or dist.is_initialized():
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)
    # Imported later, as DDP does, this holds the group in default arguments. The group's threads
    # then outlive the interpreter, and now and then abort a process that has finished its work.
    importlib.import_module("torch.distributed.nn")
    # A restarted worker must not read the addresses that its predecessors left in the store.
    store, _, _ = next(dist.rendezvous("env://"))
    attempt = dist.PrefixStore(os.environ.get("TORCHELASTIC_RESTART_COUNT", "0"), store)
    backend = "nccl" if device.type == "cuda" else "gloo"
    dist.init_process_group(backend, store=attempt, rank=rank(), world_size=world())
    atexit.register(dist.destroy_process_group)


def gather(value: T) -> list[T]:
    """Every process's value, in order of rank."""
    if world() == 1:
        return [value]
    values: list[Any] = [None] * world()
    dist.all_gather_object(values, value)
    return values
