"""Many independent tiles of ranking, one to a core."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import torch

MOST_THREADS = 8  # beyond this they would wait for the interpreter's lock


def for_each[T](work: Callable[[T], None], tiles: Sequence[T]) -> None:
    """Much of a tile's work runs on one core, so this beats sharing out each operation."""
    cores = torch.get_num_threads()
    threads = min(cores, MOST_THREADS)
    if threads == 1 or len(tiles) < 4 * threads:
        for tile in tiles:
            work(tile)
        return
    work(tiles[0])  # fills the model's caches once
    try:
        share = (cores // threads,)
        with ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=share) as pool:
            list(pool.map(work, tiles[1:]))
    finally:
        torch.set_num_threads(cores)
