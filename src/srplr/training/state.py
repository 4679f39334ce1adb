"""Everything that a fitted recommender knows, and its form on disk."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from srplr import __version__
from srplr.data.log import Log
from srplr.errors import StorageError
from srplr.models.fusion import Fusion, Ranker
from srplr.models.popular import Popular
from srplr.models.rules import Rules
from srplr.nn.base import Model
from srplr.nn.loop import Course, seeded
from srplr.nn.srplr import SRPLR
from srplr.pipeline.confidence import Calibration
from srplr.settings import Settings, validated
from srplr.storage import folder, log_files
from srplr.training.presets import FUSED, build_network


@dataclass(frozen=True, eq=False)
class State:
    model: Model
    log: Log
    settings: Settings
    mask_seen: bool
    calibration: Calibration = field(default_factory=Calibration)
    course: Course = field(default_factory=Course)
    check: dict[str, Any] | None = None  # against popularity, on events that no part trained on
    updates: int = 0

    @property
    def retired(self) -> list[str]:
        return sorted(self.log.catalogue.retired)

    def save(self, path: Path) -> None:
        log = self.log
        facts = {
            "version": __version__,
            "settings": asdict(self.settings),
            "repeats": isinstance(self.model, Fusion) and self.model.repeats,
            "calibration": self.calibration.weights,
            "course": asdict(self.course),
            **{k: getattr(self, k) for k in ("mask_seen", "check", "updates")},
        }
        weights = {
            name: tensor.cpu().contiguous() for name, tensor in self.model.state_dict().items()
        }
        folder.write(
            path,
            {
                "settings.json": lambda file: file.write_text(json.dumps(facts, indent=1)),
                "weights.safetensors": lambda file: safetensors.torch.save_file(weights, file),
                **log_files.writers(log),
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
        facts, log = json.loads(files["settings.json"].read_bytes()), log_files.read(files)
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
            facts["updates"],
        )


def _skeleton(
    settings: Settings, log: Log, weights: dict[str, torch.Tensor], repeats: bool
) -> Model:
    if settings.model == "popular":
        return Popular(log.events.popularity)
    sizes = len(log.items), len(log.users)
    if settings.model not in FUSED:
        return build_network(settings, *sizes)
    network = SRPLR(settings, *sizes) if settings.model == "auto" else None
    table = {k.removeprefix("rules."): v for k, v in weights.items() if k.startswith("rules.")}
    return Fusion(
        network, Rules(**table) if table else None, Ranker(), weights["item_signals"], repeats
    )
