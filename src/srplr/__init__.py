"""A next-item recommender: a sequence network beside a logic of Beta distributions."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from srplr.errors import SrplrError

if TYPE_CHECKING:
    from srplr.evaluation.backtest.run import backtest
    from srplr.evaluation.compare import compare
    from srplr.evaluation.evaluate import evaluate
    from srplr.ingest.inspection import inspect
    from srplr.logic import Category, Item, Text
    from srplr.placements.request import Recommendations, Request
    from srplr.recommender import Recommender

__version__ = "0.1.0"
__all__ = [
    "Category",
    "Item",
    "Recommendations",
    "Recommender",
    "Request",
    "SrplrError",
    "Text",
    "backtest",
    "compare",
    "evaluate",
    "inspect",
]

# Imported on first use, so that `srplr --help` does not wait for PyTorch.
_HOMES = {
    "Category": "logic",
    "Item": "logic",
    "Recommendations": "placements.request",
    "Recommender": "recommender",
    "Request": "placements.request",
    "Text": "logic",
    "backtest": "evaluation.backtest.run",
    "compare": "evaluation.compare",
    "evaluate": "evaluation.evaluate",
    "inspect": "ingest.inspection",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'srplr' has no attribute '{name}'")
    return getattr(import_module(f"srplr.{_HOMES[name]}"), name)
