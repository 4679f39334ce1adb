"""Names for the dimensions of a Beta embedding, from the popular items at their two ends."""

from collections import Counter
from typing import Any

import numpy as np
import torch

from srplr.data.catalogue import Catalogue
from srplr.data.events import ANONYMOUS
from srplr.pausing import pause
from srplr.recommender import Recommender

PLOTTED_ITEMS, END_ITEMS, NAMED_ITEMS = 300, 12, 5


def label_dimensions(model: Recommender) -> list[dict[str, Any]]:
    popularity, catalogue = model._live.log.events.popularity, model._live.catalogue
    codes = np.argsort(-popularity, kind="stable")[: min(PLOTTED_ITEMS, (popularity > 0).sum())]
    alone = model._live.histories(
        np.full(len(codes), ANONYMOUS), [[(c, None, None)] for c in codes]
    )
    with torch.inference_mode():
        tastes = model._engine.pipeline.taste(alone)
    if tastes is None:
        return []
    usual = _shares(catalogue, codes.tolist())

    def end(nearest: list[int]) -> dict[str, Any]:
        """A category is named if it holds half of these items, and twice its usual share."""
        shares = _shares(catalogue, nearest).items()
        lifts = {c: share / usual[c] for c, share in shares if share >= max(0.5, 2 * usual[c])}
        return {
            "items": [catalogue.label(code) for code in nearest[:NAMED_ITEMS]],
            "category": max(lifts, key=lifts.__getitem__, default=None),
        }

    labels = []
    for values in tastes.mean.cpu().numpy().T:
        pause()
        order = codes[np.argsort(values)].tolist()
        low, high = end(order[:END_ITEMS]), end(order[::-1][:END_ITEMS])
        labels.append({"low": low, "high": high, "middle": float(np.median(values))})
    return labels


def _shares(catalogue: Catalogue, codes: list[int]) -> dict[str, float]:
    counts = Counter(name for code in codes for name in catalogue.categories(code))
    return {name: count / len(codes) for name, count in counts.items()}
