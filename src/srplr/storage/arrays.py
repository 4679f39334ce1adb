"""Named arrays in a safetensors file."""

import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import safetensors.numpy
import safetensors.torch

from srplr.data.events import Array

MAPPED_BYTES = 32_000_000


def is_large(file: Path) -> bool:
    return file.stat().st_size > MAPPED_BYTES


def write_arrays(arrays: Mapping[str, Array], file: Path) -> None:
    safetensors.numpy.save_file({k: np.asarray(v, order="C") for k, v in arrays.items()}, file)


def read_arrays(file: Path) -> dict[str, Array]:
    """Writable arrays. A large file is mapped: it is read as needed, and is never written to.

    Windows could not delete a mapped file, and with it the histories of deleted users.
    """
    mapped = is_large(file) and os.name != "nt"
    tensors = safetensors.torch.load_file(file)
    return {name: (t if mapped else t.clone()).numpy() for name, t in tensors.items()}
