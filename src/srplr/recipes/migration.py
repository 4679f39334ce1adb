"""From format 1. Networks and the ranker keep their weights; counts are taken again."""

from dataclasses import asdict
from typing import Any

import numpy as np

from srplr.data.events import Array
from srplr.data.live import Pace
from srplr.data.log import Log
from srplr.recipes.book import applicable, recipe_named, settings_for
from srplr.storage.model_files import SavedModel

# The inputs of format 1's ranker, by their place.
_COLUMNS = (
    *("prior", "network.log_chance", "history_length", "best_prior"),
    *(
        f"rules.{value}_{way}"
        for way in ("last", "earlier", "all")
        for value in ("near", "far", "back", "affinity")
    ),
    *("rules.strongest", "rules.support", "rules.against", "rules.era", "rules.era_ahead"),
    *("popularity.count", "trend.lift_0.1", "trend.lift_0.02", "popularity.lateness"),
    *("popularity.repeats", "dislikes.rate"),
    *("repeats.count", "repeats.faded", "repeats.recency", "repeats.rate"),
)
_FIXED = {
    "dislike_cost": 3.0,
    "replay": False,
    "event_context": False,
    "exposure": False,
    "network_content": "none",
}


def from_format_1(saved: SavedModel) -> SavedModel:
    old, log = saved.facts, saved.log
    values = _settings(old["settings"])
    ranked, signals, arrays = recipe_named(values["model"]).ranked, ["popularity"], {}
    prefix = "network." if ranked else ""
    if f"{prefix}table.weight" in saved.arrays:
        signals.insert(0, "network")
        arrays = {
            f"network/weights.{name.removeprefix(prefix)}": array
            for name, array in saved.arrays.items()
            if name.startswith(prefix)
        }
        arrays["network/trained"] = np.ones(len(log.catalogue), bool)
    columns = None
    if ranked:
        had = {
            "rules": "rules.items" in saved.arrays,
            "repeats": old["repeats"],
            "trend": log.timed,
            "dislikes": not log.events.liked.all(),
        }
        signals += [name for name, there in had.items() if there]
        columns, weights = _ranker(saved.arrays, signals)
        arrays |= {f"ranker/{name}": array for name, array in weights.items()}
    facts = {
        "settings": values | _FIXED,
        "chosen": _chosen(values, log),
        "signals": signals,
        "ranker": columns,
        "calibration": {"weights": old["calibration"]},
        "training": old["course"],
        "pace": asdict(Pace.of(log)),
        "fitted_events": len(log.events),
        "defaults": {},
        **{name: old[name] for name in ("mask_seen", "check", "updates")},
    }
    return SavedModel(facts, arrays, log)


def _settings(old: dict[str, Any]) -> dict[str, Any]:
    values = dict(recipe_named(old["model"]).defaults) | old
    values["unseen_negatives"] = values.pop("spare_seen", False)
    values["logic_dim"] = old["logic_dim"] or None
    if old["contrast_weight"] and old["encoder"] == "sasrec":
        values["encoder"] = "duorec"
    if old["logic"] == "kl" and old["dropout"] and not old.get("logic_dropout"):
        values["logic_dropout"] = 0.3
    return applicable(values)


def _chosen(values: dict[str, Any], log: Log) -> list[str]:
    """Format 1 did not tell chosen settings from derived ones: take those that are not usual."""
    usual = settings_for({"model": values["model"]} | _ranker_only(values), log).to_dict()
    return ["model", *(k for k, v in values.items() if k not in _FIXED and usual.get(k) != v)]


def _ranker_only(values: dict[str, Any]) -> dict[str, Any]:
    return {"replay": False} if recipe_named(values["model"]).ranked else {}


def _ranker(old: dict[str, Array], signals: list[str]) -> tuple[list[str], dict[str, Array]]:
    names = list(_COLUMNS)
    if "network" not in signals:
        names[1] = "popularity.prior"
    spread = old["ranker.spread"]  # infinite for an input that was switched off
    used = np.isfinite(spread) & ["." not in n or n.split(".")[0] in signals for n in names]
    direct = old["ranker.direct"].copy()  # the prior was added to the output, and is now an input
    spread[0] = spread[0] if np.isfinite(spread[0]) else 1
    direct[0], used[0] = direct[0] + spread[0], True
    unbounded = np.full(len(names), np.inf, np.float32)
    weights = {
        "scales": np.stack([-unbounded, unbounded, old["ranker.centre"], spread])[:, used],
        "direct": direct[used],
        "0.weight": old["ranker.hidden.weight"][:, used],
        "0.bias": old["ranker.hidden.bias"],
        "1.weight": old["ranker.output.weight"],
        "1.bias": old["ranker.output.bias"] + old["ranker.centre"][0],
    }
    return [name for name, kept in zip(names, used, strict=True) if kept], weights
