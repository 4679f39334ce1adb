"""AND and NOT at request time: from closeness in [0, 1] to amounts added to a log-chance."""

import numpy as np

from srplr.data.events import Array
from srplr.jit import kernel

PULL, PUSH, TWIN = 20.0, 28.0, 4.0  # in nats
FLOOR = 0.1  # the closeness that every item is granted, so that AND still ranks what fits one side
FOCUS = 2.0  # a power of closeness: a dislike bears mostly on its nearest items
HOLD = 0.4  # of a query's pull, with which the likes keep their hold against a close dislike
POPULARITY = 2.0  # times the log of an item's likes, taken out of the model's score


@kernel
def require(bias: Array, passes: Array) -> None:
    """Bar the items that fail a test, in place."""
    for item in range(len(bias)):
        bias[item] = bias[item] if passes[item] else np.float32(-np.inf)


def pull(closeness: Array) -> Array:
    """0 for the nearest items, and negative for the rest. AND is the mean over its operands."""
    return PULL * np.log((closeness + FLOOR) / (1 + FLOOR))


def without_popularity(likes: Array, usual: float) -> Array:
    """Someone who names what they want is not asking for bestsellers. Rare items gain nothing."""
    return -POPULARITY * np.log1p(likes / usual, dtype=np.float32)


def push(to_unwanted: Array, to_liked: Array) -> Array:
    """NOT lowers only what is closer to the unwanted item than to the liked ones."""
    return PUSH * np.maximum(to_unwanted**FOCUS - to_liked**FOCUS, 0)


def push_against_pull(to_unwanted: Array, to_liked: Array) -> Array:
    """In `A AND NOT B`, A keeps the list near itself, so what is like both can be lowered too."""
    return push(to_unwanted, to_liked) + push_set(to_unwanted) / 2


def hold(to_liked: Array, unpopularity: Array, conflict: Array) -> Array:
    """A dislike that is close to the likes would leave only bestsellers, so the likes pull.

    `conflict` is the disliked item's own closeness to the liked ones.
    """
    return conflict * (HOLD * pull(to_liked) + unpopularity)


def push_set(to_unwanted: Array) -> Array:
    """NOT of a word or a value lowers the items that are as typical of it as those that have it."""
    return PUSH * to_unwanted**FOCUS


def twin_cost(to_listed: Array) -> Array:
    """What an item loses, at a variety of 1, for being like one higher in the list."""
    return TWIN * to_listed**3
