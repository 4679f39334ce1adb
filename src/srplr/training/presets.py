"""Model names as settings, and the network that settings describe."""

import math
from collections.abc import Mapping
from typing import Any

from srplr.data.events import Events
from srplr.data.log import has_repeats
from srplr.errors import SettingsError
from srplr.nn.base import Network
from srplr.nn.neural_logic import LINN, NCR
from srplr.nn.srplr import SRPLR
from srplr.settings import Settings, validated

_BACKBONES: dict[str, dict[str, Any]] = {
    "gru4rec": {"encoder": "gru4rec", "dropout": 0.3},
    "caser": {"encoder": "caser", "dropout": 0.4},
    "sasrec": {},
    "duorec": {"contrast_weight": 0.1, "batch_size": 512},
}
# Ranking all items costs these two about 128 times a dot product, so they validate sparingly.
_NEURAL_LOGIC = {
    "negatives": 16,
    "batch_size": 512,
    "validate_every": 5,
    "patience": 2,
    "validation_cases": 3000,
}
PAPER_MODELS: dict[str, dict[str, Any]] = {
    **{
        name + suffix: values | logic
        for name, values in _BACKBONES.items()
        for suffix, logic in (("", {}), ("-l", {"logic": "mean"}))
    },
    "linn": _NEURAL_LOGIC | {"max_history": 10},
    "ncr": _NEURAL_LOGIC | {"max_history": 5},
}
# The contrastive loss restrains only the feature network, and the logic would overfit beside it.
PAPER_MODELS["duorec-l"]["logic_dropout"] = 0.5
PRESETS: dict[str, dict[str, Any]] = {
    "auto": {
        "refit": True,
        "epochs": 20,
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
        "logic": "kl",
        "logic_dim": 32,
        "not_operands": 0,
        "logic_weight": 0.0,
    },
    "rules": {"refit": True},
    "popular": {"refit": True},
    **PAPER_MODELS,
}
FUSED = ("auto", "rules")
SPARSE_ITEMS, LARGE_LOG = 50_000, 1_500_000
LONG_HISTORY = 40  # mean steps per user
TARGET_BUDGET = 30_000_000  # over all epochs


def resolve(chosen: Mapping[str, Any], sequences: Events | None = None) -> Settings:
    """The user's choices, over what suits the log (for `auto`), over the model's preset."""
    name = validated(Settings, chosen).model.casefold().replace("_", "-")
    if name not in PRESETS:
        raise SettingsError(f"Unknown model '{chosen['model']}'. Choose from {', '.join(PRESETS)}.")
    suited = (
        _suited_to(sequences, chosen.get("seen", "auto")) if name == "auto" and sequences else {}
    )
    return validated(Settings, {**PRESETS[name], **suited, **chosen, "model": name})


def masks_seen(seen: str, sequences: Events) -> bool:
    """Whether the setting `seen` bars a history's own items on this log."""
    return seen == "mask" or (seen == "auto" and not has_repeats(sequences))


def _suited_to(sequences: Events, seen: str) -> dict[str, Any]:
    events = len(sequences.items)
    suited: dict[str, Any] = {
        "batch_size": min(max(2 ** round(math.log2(max(events, 1) / 64)), 64), 2048),
        "epochs": min(max(TARGET_BUDGET // max(events, 1), 1), PRESETS["auto"]["epochs"]),
    }
    if len(sequences.step_offsets) > LONG_HISTORY * sequences.n_users:
        suited |= {"dim": 64, "layers": 2, "dropout": 0.2}
        suited |= {"spare_seen": masks_seen(seen, sequences)}
    if sequences.n_items < 1000:
        suited |= {"dim": 64}
    if sequences.n_items >= SPARSE_ITEMS:
        suited |= {"sparse": True}
        if events > LARGE_LOG:
            suited |= {"dim": 64, "logic_dim": 16, "dropout": 0.2}
    return suited


def build_network(settings: Settings, n_items: int, n_users: int) -> Network:
    kinds: dict[str, type[LINN | NCR | SRPLR]] = {"linn": LINN, "ncr": NCR}
    return kinds.get(settings.model, SRPLR)(settings, n_items, n_users)
