"""The settings of each part of a model. Defaults are the paper's; a recipe changes some."""

from dataclasses import dataclass
from typing import Literal

from srplr.settings.declare import setting


@dataclass(frozen=True, kw_only=True)
class FitSettings:
    """What every model has."""

    model: str = setting(
        "auto",
        "auto (default), rules, popular, linn, ncr, or sasrec, gru4rec, caser, duorec, "
        "each also with -l for logic.",
    )
    seed: int = setting(0, "Seed of every random choice.", ge=0, lt=2**32)
    validation_cases: int = setting(40_000, "Most held-out cases that a fit ranks.", ge=1)
    refit: bool = setting(False, "After validation, learn from the validation events too.")
    seen: Literal["auto", "keep", "mask"] = setting(
        "auto", "Whether items in a history may be recommended. auto: only if the log has repeats."
    )
    device: str = setting("auto", "cpu, cuda, cuda:1, ... auto: a GPU if there is one.")


@dataclass(frozen=True, kw_only=True)
class RankerSettings:
    replay: bool = setting(
        False, "Train the ranker on a replay in time. Default: where the log has real times."
    )
    target_events: tuple[str, ...] = setting(
        (), "Event types to predict and to score. The others stay evidence."
    )
    without: tuple[str, ...] = setting((), "Signals to leave out, such as trend,content.")
    rules: bool = setting(True, "Off: the same as --without rules.")


@dataclass(frozen=True, kw_only=True)
class PopularitySettings:
    popularity_power: float = setting(
        0.0, "Power of an item's count in its prior score. An empty history always has 1.", ge=0
    )


@dataclass(frozen=True, kw_only=True)
class DislikeSettings:
    dislike_cost: float = setting(6.0, "How far the risk of a dislike lowers a score.", ge=0)


@dataclass(frozen=True, kw_only=True)
class ContentSettings:
    text_model: str | None = setting(
        None, "A sentence-transformers name or folder that encodes items' text (extra 'text')."
    )


@dataclass(frozen=True, kw_only=True)
class TrainingSettings:
    epochs: int = setting(50, "Most passes over the log.", ge=1)
    patience: int = setting(5, "Stop after this many validations without a gain.", ge=1)
    validate_every: int = setting(1, "Epochs between validations.", ge=1)
    select_on: Literal["ndcg@10", "hit@10"] = setting(
        "ndcg@10", "The validation metric that picks the best epoch."
    )
    batch_size: int = setting(2048, "Targets in a step, over all processes.", ge=1, le=2**20)
    shared_windows: bool = setting(
        True, "Train a user's targets in one step. Off: shuffle single targets, which is slower."
    )
    learning_rate: float = setting(0.002, "Adam's rate.", gt=0)
    negatives: int = setting(0, "Sampled negatives in the softmax. 0: all items.", ge=0)
    average: float = setting(0.99, "Decay of the running average of weights. 0: none.", ge=0, lt=1)
    bfloat16: bool = setting(True, "Train in bfloat16 where the hardware has it built in.")
    sparse: bool = setting(False, "Update only the item rows that a step touches.")
    mask_rate: float = setting(0.0, "Chance r of hiding an event in training.", ge=0, lt=1)
    mask_mode: Literal["history", "remove"] = setting(
        "history", "Hide events from histories, afresh each epoch; or remove them for good."
    )
    look_ahead: float = setting(
        0.0, "Chance of training on one of the next few items, not the very next.", ge=0, le=1
    )


@dataclass(frozen=True, kw_only=True)
class NetworkSettings:
    dim: int = setting(64, "Width d of an item vector.", ge=2, le=2048)
    max_history: int = setting(50, "Newest events that the network reads.", ge=1, le=1000)
    dropout: float = setting(0.5, "Dropout rate.", ge=0, lt=1)


@dataclass(frozen=True, kw_only=True)
class NeuralLogicSettings:
    pairwise: bool = setting(False, "LINN and NCR: their published loss, with one negative.")


@dataclass(frozen=True, kw_only=True)
class SRPLRSettings:
    encoder: str = setting("sasrec", "sasrec, gru4rec, caser, duorec, or a registered name.")
    features: bool = setting(True, "Use the feature network (the encoder).")
    logic: Literal["none", "mean", "kl"] = setting(
        "none", "How the logic network scores: by Beta means (the paper), or by KL divergence."
    )
    cosine: float = setting(0.0, "Score by cosine times this. 0: by dot product.", ge=0)
    unseen_negatives: bool = setting(False, "Never sample a history's own items as its negatives.")
    norm_penalty: float = setting(0.0, "Weight of the norms of M and the logic's layers.", ge=0)
    event_context: bool = setting(False, "Give the encoder each event's type and time gap.")
    exposure: bool = setting(False, "Add each item's popularity at the time to its logit.")
    network_content: Literal["none", "features", "both"] = setting(
        "none", "Who reads items' attributes: the feature network, or it and the logic."
    )


@dataclass(frozen=True, kw_only=True)
class TransformerSettings:
    layers: int = setting(2, "Transformer blocks.", ge=1, le=24)
    heads: int = setting(2, "Attention heads.", ge=1)
    inner_ratio: int = setting(4, "A block's inner width, in multiples of d.", ge=1, le=16)
    positions: Literal["learned", "distance"] = setting(
        "learned", "A table of positions, or a learned penalty on distance in attention."
    )


@dataclass(frozen=True, kw_only=True)
class DuoRecSettings:
    contrast_weight: float = setting(0.1, "Weight of DuoRec's contrastive loss.", ge=0)


@dataclass(frozen=True, kw_only=True)
class LogicSettings:
    logic_dim: int | None = setting(None, "Beta distributions per item. Default: d.", ge=1, le=2048)
    logic_dropout: float = setting(0.0, "Dropout of the logic's input.", ge=0, lt=1)
    attention: bool = setting(True, "Learn the weights of AND. Off: equal weights.")
    not_operands: int = setting(3, "Sampled NOT operands per target.", ge=0, le=100)
    logic_weight: float = setting(0.5, "Weight λ of the logic loss.", ge=0)
    transfer_init: Literal["xavier", "normal"] = setting(
        "xavier", "How W_α and W_β start: Xavier's uniform, or the authors' N(0, 0.02²)."
    )


@dataclass(frozen=True, kw_only=True)
class ClampSettings:
    clamp_offset: float = setting(1.0, "Added to α and β before the clamp at 0.05.", ge=0)
    padded_and: bool = setting(False, "Give padding the weight in AND that the authors' code does.")


PARTS: tuple[type, ...] = (
    FitSettings,
    RankerSettings,
    PopularitySettings,
    DislikeSettings,
    ContentSettings,
    TrainingSettings,
    NetworkSettings,
    NeuralLogicSettings,
    SRPLRSettings,
    TransformerSettings,
    DuoRecSettings,
    LogicSettings,
    ClampSettings,
)
