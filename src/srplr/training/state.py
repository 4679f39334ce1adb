"""Everything that a fitted recommender knows, and its form on disk."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import safetensors.numpy
import safetensors.torch
import torch

from srplr import __version__
from srplr.data.log import Account, Log
from srplr.data.sequences import Sequences
from srplr.data.vocabulary import Details, Vocabulary
from srplr.errors import StorageError
from srplr.models.base import Model
from srplr.models.fusion import Fusion, Ranker
from srplr.models.popular import Popular
from srplr.models.rules import Rules
from srplr.models.srplr import SRPLR
from srplr.ranking.confidence import Calibration
from srplr.settings import Reading, Settings, validated
from srplr.storage import folder
from srplr.training.loop import Course, seeded
from srplr.training.presets import FUSED, build_network

_ARRAYS = ("items", "offsets", "times", "liked")


@dataclass(frozen=True, eq=False)
class State:
    model: Model
    log: Log
    settings: Settings
    mask_seen: bool
    calibration: Calibration = field(default_factory=Calibration)
    course: Course = field(default_factory=Course)
    check: dict[str, Any] | None = None  # against popularity, on events that no part trained on
    retired: tuple[str, ...] = ()
    forgotten: dict[str, int] = field(default_factory=dict)  # see `merging.merge`
    updates: int = 0

    def save(self, path: Path) -> None:
        log = self.log
        facts = {
            "version": __version__,
            "settings": asdict(self.settings),
            "reading": asdict(log.reading),
            "account": asdict(log.account),
            "timed": log.timed,
            "baskets": log.sequences.baskets,
            "repeats": isinstance(self.model, Fusion) and self.model.repeats,
            "calibration": self.calibration.weights,
            "course": asdict(self.course),
            **{
                k: getattr(self, k)
                for k in ("mask_seen", "check", "retired", "forgotten", "updates")
            },
        }
        ids = {
            "users": [log.users.ids, log.users.from_floats],
            "items": [log.items.ids, log.items.from_floats],
            **vars(log.details),
        }
        weights = {
            name: tensor.cpu().contiguous() for name, tensor in self.model.state_dict().items()
        }
        histories = {name: getattr(log.sequences, name) for name in _ARRAYS}
        folder.write(
            path,
            {
                "settings.json": lambda file: file.write_text(json.dumps(facts, indent=1)),
                "ids.json": lambda file: file.write_text(json.dumps(ids)),
                "weights.safetensors": lambda file: safetensors.torch.save_file(weights, file),
                "histories.safetensors": lambda file: safetensors.numpy.save_file(histories, file),
            },
        )

    @classmethod
    def load(cls, path: Path) -> "State":
        """Load onto the CPU."""
        try:
            return folder.read(path, cls._from_files)
        except KeyError as error:
            raise StorageError(f"The model in {path} is damaged: it lacks {error}.") from None

    @classmethod
    def _from_files(cls, files: dict[str, Path]) -> "State":
        facts, ids = (
            json.loads(files[name].read_bytes()) for name in ("settings.json", "ids.json")
        )
        users, items = Vocabulary(*ids["users"]), Vocabulary(*ids["items"])
        histories = safetensors.numpy.load_file(files["histories.safetensors"])
        log = Log(
            Sequences(**histories, n_items=len(items), baskets=facts["baskets"]),
            users,
            items,
            facts["timed"],
            Details(ids["titles"], ids["categories"]),
            validated(Reading, facts["reading"]),
            Account(**facts["account"]),
        )
        settings = validated(Settings, facts["settings"])
        # Copied out of the mapped file, which may be overwritten while the model serves.
        mapped = safetensors.torch.load_file(files["weights.safetensors"])
        weights = {name: tensor.clone() for name, tensor in mapped.items()}
        with seeded(0):
            model = _skeleton(settings, log, weights, facts["repeats"])
        model.load_state_dict(weights, assign=True)
        return cls(
            model.eval(),
            log,
            settings,
            facts["mask_seen"],
            Calibration(tuple(facts["calibration"])),
            Course(**facts["course"]),
            facts["check"],
            tuple(facts["retired"]),
            facts["forgotten"],
            facts["updates"],
        )


def _skeleton(
    settings: Settings, log: Log, weights: dict[str, torch.Tensor], repeats: bool
) -> Model:
    if settings.model == "popular":
        return Popular(log.sequences.popularity)
    sizes = len(log.items), len(log.users)
    if settings.model not in FUSED:
        return build_network(settings, *sizes)
    network = SRPLR(settings, *sizes) if settings.model == "auto" else None
    table = {k.removeprefix("rules."): v for k, v in weights.items() if k.startswith("rules.")}
    return Fusion(
        network, Rules(**table) if table else None, Ranker(), weights["item_signals"], repeats
    )
