"""The named kinds of evidence that a model ranks by. Each owns its settings, state and columns."""

from srplr.signals.base import Signal, Training, View
from srplr.signals.pool import Pool

__all__ = ["Pool", "Signal", "Training", "View"]
