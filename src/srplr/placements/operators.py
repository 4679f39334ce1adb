"""AND and NOT at request time, from closeness in [0, 1] to amounts added to a log-chance."""

import numpy as np

from srplr.data.events import Array

PULL, PUSH, TWIN = 6.0, 10.0, 4.0  # in nats
RAISE = 0.5
FLOOR = 0.1  # the closeness that every item is granted, so that AND still ranks what fits one side


def pull(closeness: Array) -> Array:
    """0 for the nearest items, and negative for the rest. AND is the mean over its operands."""
    return PULL * np.log((closeness + FLOOR) / (1 + FLOOR))


def push(to_unwanted: Array, to_liked: Array, conflict: Array | float) -> Array:
    """NOT lowers only what is closer to the unwanted item than to the liked ones.

    `conflict` is the unwanted item's own closeness to the liked ones. Where it is high, little is
    lowered, so what sets the likes apart from it is raised.
    """
    excess = to_unwanted - to_liked
    return PUSH * np.where(excess > 0, excess, RAISE * conflict * excess)


def push_set(to_unwanted: Array) -> Array:
    """NOT of a word or a value lowers the items that are as typical of it as those that have it."""
    return PUSH * to_unwanted**2


def twin_cost(to_listed: Array) -> Array:
    """What an item loses, at a variety of 1, for being like one higher in the list."""
    return TWIN * to_listed**3
