"""The named models: their signals, their defaults, and the settings that follow from a log."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from srplr.data.log import Log, has_repeats
from srplr.data.splits import suits_replay
from srplr.errors import SettingsError
from srplr.settings import PARTS, Settings, names, refuse_unknown
from srplr.settings.parts import FitSettings, RankerSettings
from srplr.signals import Signal
from srplr.signals.content import Content
from srplr.signals.discoveries import Discoveries
from srplr.signals.dislikes import Dislikes
from srplr.signals.network_kinds import LINNSignal, NCRSignal, SRPLRSignal
from srplr.signals.popularity import Popularity
from srplr.signals.repeats import Repeats
from srplr.signals.rules import Rules
from srplr.signals.trend import Trend
from srplr.signals.visit import Visit

SPARSE_ITEMS, LARGE_LOG = 50_000, 1_500_000
LONG_HISTORY = 40  # mean steps per user
MOST_EPOCHS, TARGET_BUDGET = 20, 30_000_000  # targets over all epochs
REPLAY_EPOCHS = 10  # before a replay, which trains on
Values = Mapping[str, Any]


@dataclass(frozen=True)
class Recipe:
    signals: tuple[type[Signal], ...]
    defaults: Values = field(default_factory=dict)
    ranked: bool = False  # whether a ranker joins the signals
    suited: Callable[[Log, Values], Values] = lambda log, chosen: {}

    def adding(self, *signals: type[Signal]) -> Self:
        return replace(self, signals=self.signals + signals)

    def parts(self, values: Values) -> list[type]:
        own = (part for kind in self._kept(values) for part in kind.parts(values))
        return [FitSettings, *[RankerSettings] * self.ranked, *own]

    def build(self, settings: Settings, log: Log) -> list[Signal]:
        """The signals that this log has a use for, not yet fitted."""
        kinds = self._kept(settings.to_dict())
        return [kind(settings) for kind in kinds if kind.applies(log, settings)]

    def _kept(self, values: Values) -> list[type[Signal]]:
        without = values.get("without", ()) if self.ranked else ()
        without = without.split(",") if isinstance(without, str) else without
        optional = [kind.name for kind in self.signals if kind is not Popularity]
        if unknown := [name for name in without if name not in optional]:
            raise SettingsError(f"without = '{unknown[0]}': choose from {', '.join(optional)}.")
        return [kind for kind in self.signals if kind.name not in without]


def _suited_to_ranker(log: Log, chosen: Values) -> dict[str, Any]:
    return {"replay": suits_replay(log)}


def _suited_to_auto(log: Log, chosen: Values) -> Values:
    events, without = log.events, chosen.get("without", ())
    suited = _suited_to_ranker(log, chosen) | {
        "batch_size": min(max(2 ** round(math.log2(max(len(events), 1) / 64)), 64), 2048),
        "epochs": min(max(TARGET_BUDGET // max(len(events), 1), 1), MOST_EPOCHS),
    }
    if chosen.get("replay", suited["replay"]):
        suited |= {"event_context": True, "exposure": True, "patience": 2}
        suited["epochs"] = min(suited["epochs"], REPLAY_EPOCHS)
    if len(events.step_offsets) > LONG_HISTORY * events.n_users:
        suited |= {"dim": 64, "layers": 2, "dropout": 0.2}
        suited |= {"unseen_negatives": masks_seen(chosen.get("seen", "auto"), log)}
    if events.n_items < 1000:
        suited |= {"dim": 64}
    if events.n_items < 100:  # among so few, two layers can collapse to one answer for everyone
        suited |= {"layers": 1}
    if events.n_items >= SPARSE_ITEMS:
        suited |= {"sparse": True}
        if len(events) > LARGE_LOG:
            suited |= {"dim": 64, "logic_dim": 16, "dropout": 0.2}
    if "content" in without:
        suited |= {"network_content": "none"}
    return suited | ({"popularity_power": 0.3} if "network" in without else {})


_COUNTED = (Rules, Repeats, Discoveries, Popularity, Trend, Visit, Content, Dislikes)
_AUTO = {
    "refit": True,
    "epochs": MOST_EPOCHS,
    "validate_every": 2,
    "patience": 3,
    "learning_rate": 0.004,
    "negatives": 1024,
    "look_ahead": 0.5,
    "dim": 128,
    "layers": 1,
    "inner_ratio": 2,
    "positions": "distance",
    "cosine": 10.0,
    "network_content": "both",
    "logic": "kl",
    "logic_dim": 32,
    "logic_dropout": 0.3,
    "not_operands": 0,
    "logic_weight": 0.0,
}
_BACKBONES: dict[str, dict[str, Any]] = {
    "gru4rec": {"encoder": "gru4rec", "dropout": 0.3},
    "caser": {"encoder": "caser", "dropout": 0.4},
    "sasrec": {},
    # The contrastive loss restrains only the feature network, and a logic would overfit beside it.
    "duorec": {"encoder": "duorec", "batch_size": 512, "logic_dropout": 0.5},
}
# Ranking all items costs these two about 128 times a dot product, so they validate sparingly.
_NEURAL_LOGIC = {
    "negatives": 16,
    "batch_size": 512,
    "validate_every": 5,
    "patience": 2,
    "validation_cases": 3000,
}
# Beside a network alone, popularity only serves an empty history.
RECIPES: dict[str, Recipe] = {
    "auto": Recipe((SRPLRSignal, *_COUNTED), _AUTO, True, _suited_to_auto),
    "rules": Recipe(_COUNTED, {"refit": True, "popularity_power": 0.3}, True, _suited_to_ranker),
    "popular": Recipe((Popularity,), {"refit": True, "popularity_power": 1.0}),
    **{
        name + suffix: Recipe((SRPLRSignal, Popularity), values | logic)
        for name, values in _BACKBONES.items()
        for suffix, logic in (("", {}), ("-l", {"logic": "mean"}))
    },
    "linn": Recipe((LINNSignal, Popularity), _NEURAL_LOGIC | {"max_history": 10}),
    "ncr": Recipe((NCRSignal, Popularity), _NEURAL_LOGIC | {"max_history": 5}),
}


def register_recipe(name: str, recipe: Recipe) -> None:
    """Make a model available by name. Do so before loading one, too."""
    RECIPES[_key(name)] = recipe


def recipe_named(name: object) -> Recipe:
    if _key(name) not in RECIPES:
        raise SettingsError(f"Unknown model '{name}'. Choose from {', '.join(RECIPES)}.")
    return RECIPES[_key(name)]


def applicable(chosen: Values) -> dict[str, Any]:
    """Those of the settings that a part of their model takes. An unknown one is an error."""
    recipe = recipe_named(chosen.get("model", "auto"))
    known = names(*recipe.parts({**recipe.defaults, **chosen}))
    refuse_unknown(chosen, known + names(*PARTS))
    return {key: value for key, value in chosen.items() if key in known}


def settings_for(chosen: Values, log: Log | None = None) -> Settings:
    """The user's choices, over what suits the log, over the recipe's defaults."""
    name = _key(chosen.get("model", "auto"))
    recipe, chosen = recipe_named(name), {**chosen, "model": name}
    for key in chosen.keys() - applicable(chosen).keys():
        raise SettingsError(f"The setting '{key}' does not apply to this '{name}' model.")
    values = {**recipe.defaults, **chosen}
    settings = Settings(recipe.parts(values), values, chosen)
    if log is None:
        return settings
    values = {**recipe.defaults, **recipe.suited(log, settings.chosen), **chosen}
    return Settings(recipe.parts(values), values, chosen)


def masks_seen(seen: str, log: Log) -> bool:
    """Whether the setting `seen` bars a history's own items on this log."""
    return seen == "mask" or (seen == "auto" and not has_repeats(log.events))


def _key(name: object) -> str:
    return str(name).casefold().replace("_", "-")
