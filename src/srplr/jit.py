"""Compiled loops."""

from collections.abc import Callable
from typing import Any

from numba import njit

# NumPy's rule for division by zero needs no test, which would keep a loop from being vectorised.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}


def kernel[Function: Callable](function: Function) -> Function:
    """Compile with Numba, without the GIL, and keep the code on disk where that can be written.

    On a read-only install with no home, each process compiles for itself. The shared temporary
    folder is no place for the cache, which holds pickles.
    """
    return _compiled(function)


def summing_kernel[Function: Callable](function: Function) -> Function:
    """A `kernel` that may add in any order, so that its sums can be vectorised."""
    return _compiled(function, fastmath={"reassoc", "contract", "nsz"})


def _compiled[Function: Callable](function: Function, **options: Any) -> Function:
    try:
        return njit(cache=True, **_OPTIONS, **options)(function)
    except RuntimeError:  # Numba found no folder that it can write
        return njit(**_OPTIONS, **options)(function)
