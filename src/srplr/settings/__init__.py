"""Every setting, with its default, range and meaning. Plain dataclasses keep --help quick."""

import difflib
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal, TypeVar

from srplr.errors import SettingsError
from srplr.settings.declare import setting
from srplr.settings.reading import Reading

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The model and its training. Defaults are the paper's; a model's name changes some."""

    __pydantic_config__ = {"allow_inf_nan": False}  # noqa: RUF012

    model: str = setting(
        "auto",
        "auto (default), rules, popular, linn, ncr, or sasrec, gru4rec, caser, duorec, "
        "each also with -l for logic.",
    )
    seed: int = setting(0, "Seed of every random choice.", ge=0, lt=2**32)
    epochs: int = setting(50, "Most passes over the log.", ge=1)
    patience: int = setting(5, "Stop after this many validations without a gain.", ge=1)
    validate_every: int = setting(1, "Epochs between validations.", ge=1)
    validation_cases: int = setting(40_000, "Most held-out cases that a validation ranks.", ge=1)
    refit: bool = setting(False, "After validation, learn from the validation events too.")
    seen: Literal["auto", "keep", "mask"] = setting(
        "auto", "Whether items in a history may be recommended. auto: only if the log has repeats."
    )
    device: str = setting("auto", "cpu, cuda, cuda:1, ... auto: a GPU if there is one.")

    batch_size: int = setting(2048, "Targets in a step, over all processes.", ge=1, le=2**20)
    learning_rate: float = setting(0.002, "Adam's rate.", gt=0)
    negatives: int = setting(0, "Sampled negatives in the softmax. 0: all items.", ge=0)
    pairwise: bool = setting(False, "LINN and NCR: their published loss, with one negative.")
    spare_seen: bool = setting(False, "Do not sample a history's own items as its negatives.")
    average: float = setting(0.99, "Decay of the running average of weights. 0: none.", ge=0, lt=1)
    bfloat16: bool = setting(True, "Train in bfloat16 where the hardware has it built in.")
    sparse: bool = setting(False, "Update only the item rows that a step touches.")
    mask_rate: float = setting(0.0, "Chance r of hiding a history event in training.", ge=0, lt=1)
    look_ahead: float = setting(
        0.0, "Chance of training on one of the next few items, not the very next.", ge=0, le=1
    )

    encoder: str = setting("sasrec", "sasrec, gru4rec, caser, or a registered name.")
    features: bool = setting(True, "Use the feature network (the encoder).")
    dim: int = setting(64, "Width d of an item vector.", ge=2, le=2048)
    max_history: int = setting(50, "Newest events that the network reads.", ge=1, le=1000)
    layers: int = setting(2, "Transformer blocks.", ge=1, le=24)
    heads: int = setting(2, "Attention heads.", ge=1)
    inner_ratio: int = setting(4, "A block's inner width, in multiples of d.", ge=1, le=16)
    dropout: float = setting(0.5, "Dropout rate.", ge=0, lt=1)
    positions: Literal["learned", "distance"] = setting(
        "learned", "A table of positions, or a learned penalty on distance in attention."
    )
    cosine: float = setting(0.0, "Score by cosine times this. 0: by dot product.", ge=0)
    contrast_weight: float = setting(0.0, "Weight of DuoRec's contrastive loss.", ge=0)

    logic: Literal["none", "mean", "kl"] = setting(
        "none", "How the logic network scores: by Beta means (the paper), or by KL divergence."
    )
    logic_dim: int = setting(0, "Beta distributions per item. 0: d.", ge=0, le=2048)
    logic_dropout: float = setting(
        0.0, "Dropout of the logic's input. 0: none, or 0.3 with kl.", ge=0, lt=1
    )
    attention: bool = setting(True, "Learn the weights of AND. Off: equal weights.")
    not_operands: int = setting(3, "Sampled NOT operands per target.", ge=0, le=100)
    logic_weight: float = setting(0.5, "Weight λ of the logic loss.", ge=0)
    clamp_offset: float = setting(1.0, "Added to α and β before the clamp at 0.05.", ge=0)
    norm_penalty: float = setting(0.0, "Weight of the norms of M and the logic's layers.", ge=0)

    rules: bool = setting(True, "Give the ranker of auto the counted rules.")


def names(kind: type) -> list[str]:
    return [entry.name for entry in fields(kind)]


def validated(kind: type[T], values: Mapping[str, Any]) -> T:
    """Build `Settings` or `Reading`, refusing unknown keys and values out of range."""
    from pydantic import TypeAdapter, ValidationError

    _refuse_unknown(values, names(kind))
    try:
        return TypeAdapter(kind).validate_python(dict(values))
    except ValidationError as error:
        first = error.errors()[0]
        raise SettingsError(f"{first['loc'][0]} = {first['input']!r}: {first['msg']}") from None


def separate(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Sort options into those of `Settings` and those of `Reading`."""
    _refuse_unknown(options, names(Settings) + names(Reading))
    reading = {key: value for key, value in options.items() if key in names(Reading)}
    return {key: value for key, value in options.items() if key not in reading}, reading


def read_toml(path: Path) -> dict[str, Any]:
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise SettingsError(f"{path} is not valid TOML: {error}") from None
    return {key.replace("-", "_"): value for key, value in table.items()}


def _refuse_unknown(values: Mapping[str, Any], known: list[str]) -> None:
    for key in values:
        if key not in known:
            near = difflib.get_close_matches(key, known, n=1)
            hint = f" Did you mean '{near[0]}'?" if near else ""
            raise SettingsError(f"Unknown setting '{key}'.{hint}")
