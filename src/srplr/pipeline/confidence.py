"""The probability that a list holds the next item."""

from dataclasses import dataclass

import numpy as np

from srplr.data.events import Array

LENGTHS = (1, 3, 10, 30)
_IDENTITY = (0.0, 1.0, 0.0)
_LEAST_SPREAD = 0.1
_PRIOR_WEIGHT = 3.0  # with few held-out cases, stay near the model's own chances


@dataclass(frozen=True)
class Calibration:
    """A logistic map from the sum of a list's chances, and from its length."""

    weights: tuple[float, ...] = _IDENTITY

    @classmethod
    def fit(cls, log_chances: Array, is_target: Array) -> Calibration:
        """From held-out lists [cases, k], cut to several lengths."""
        inputs = np.concatenate([_inputs(log_chances[:, :k]) for k in LENGTHS])
        hits = np.concatenate([is_target[:, :k].any(1) for k in LENGTHS])
        return cls(tuple(logistic_fit(inputs, hits, np.array(_IDENTITY)).tolist()))

    def carried_over(self, before: Array, after: Array) -> Calibration:
        """For the model after more training, from the same users' lists before and after it.

        Training sharpens the scores, and no events are left to show that it is right more often.
        So the confidences keep the mean and the spread, in log-odds, that were checked.
        """
        old, new = _inputs(before)[:, 1], _inputs(after)[:, 1]
        constant, slope, by_length = self.weights
        new_slope = slope * (old.std() + _LEAST_SPREAD) / (new.std() + _LEAST_SPREAD)
        constant += slope * old.mean() - new_slope * new.mean()
        return Calibration((float(constant), float(new_slope), by_length))

    def __call__(self, log_chances: Array) -> Array:
        listed = np.isfinite(log_chances).any(1)
        return _sigmoid(_inputs(log_chances) @ self.weights) * listed


def logistic_fit(inputs: Array, hits: Array, prior: Array) -> Array:
    from scipy.optimize import minimize

    def cost(weights: Array) -> tuple[float, Array]:
        logits, offset = inputs @ weights, weights - prior
        loss = (np.logaddexp(0, logits) - hits * logits).sum() + _PRIOR_WEIGHT * offset @ offset / 2
        return loss, (_sigmoid(logits) - hits) @ inputs + _PRIOR_WEIGHT * offset

    return minimize(cost, prior, jac=True, method="L-BFGS-B").x


def _sigmoid(logits: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(logits / 2)


def _inputs(log_chances: Array) -> Array:
    mass = np.minimum(np.exp(np.minimum(log_chances, 5)).sum(1), 20)
    length = np.minimum(np.isfinite(log_chances).sum(1), max(LENGTHS))
    # exp(mass) − 1 is the odds of at least one hit where `mass` are expected.
    odds = np.expm1(np.maximum(mass, 1e-9))
    return np.log([np.full(len(mass), np.e), odds, np.maximum(length, 1) / 10]).T
