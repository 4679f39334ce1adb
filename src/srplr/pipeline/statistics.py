"""Means with 95% intervals, where the user is the independent unit."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from srplr.data.events import Array


class Estimate(NamedTuple):
    mean: float
    low: float
    high: float

    @property
    def sign(self) -> int:
        """1 or -1 where the whole interval is on that side of zero, and otherwise 0."""
        return (self.low > 0) - (self.high < 0)


def estimate(values: Array, users: Array) -> Estimate:
    """The mean over cases, with a t interval whose variance is clustered by user.

    For a paired comparison, pass the differences between two models on the same cases.
    With a single user the interval is the widest that a metric or a difference allows.
    """
    mean = float(values.mean())
    residuals = np.bincount(np.unique(users, return_inverse=True)[1], values - mean)
    count = len(residuals)
    if count < 2:
        return Estimate(mean, -1.0, 1.0)
    error = np.sqrt((residuals**2).sum() * count / (count - 1)) / len(values)
    half = float(stdtrit(count - 1, 0.975) * error)
    return Estimate(mean, mean - half, mean + half)
