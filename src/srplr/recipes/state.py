"""Everything that a fitted recommender knows, and its saved form."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from srplr import __version__
from srplr.data.live import Pace
from srplr.data.log import Log
from srplr.errors import StorageError
from srplr.nn.loop import TrainingRecord
from srplr.pipeline.confidence import Calibration
from srplr.pipeline.pipeline import Pipeline
from srplr.pipeline.ranker import Ranker
from srplr.recipes.book import recipe_named
from srplr.recipes.migration import from_format_1
from srplr.settings import Settings
from srplr.storage import folder
from srplr.storage.model_files import SavedModel


@dataclass(frozen=True, eq=False)
class State:
    pipeline: Pipeline
    log: Log
    settings: Settings
    mask_seen: bool
    calibration: Calibration = field(default_factory=Calibration)
    training: TrainingRecord = field(default_factory=TrainingRecord)
    check: dict[str, Any] | None = None  # against counting, on events that no part trained on
    pace: Pace = field(default_factory=Pace)
    fitted_events: int = 0
    updates: int = 0
    defaults: dict[str, Any] = field(default_factory=dict)  # JSON, for requests and the server

    @property
    def retired(self) -> list[str]:
        return sorted(self.log.catalogue.retired)

    def save(self, path: Path, continues: bool = False) -> None:
        ranker = self.pipeline.ranker
        facts = {
            "version": __version__,
            "settings": self.settings.to_dict(),
            "chosen": list(self.settings.chosen),
            "signals": list(self.pipeline.signals),
            "ranker": ranker and ranker.columns,
            "calibration": asdict(self.calibration),
            "training": asdict(self.training),
            "pace": asdict(self.pace),
            **{name: getattr(self, name) for name in _PLAIN},
        }
        owners: dict[str, Any] = self.pipeline.signals | ({"ranker": ranker} if ranker else {})
        arrays = {
            f"{name}/{key}": array
            for name, owner in owners.items()
            for key, array in owner.state().items()
        }
        SavedModel(facts, arrays, self.log).write(path, continues)

    @classmethod
    def load(cls, path: Path) -> State:
        """Load onto the CPU."""
        try:
            saved = folder.read(path, SavedModel.from_files)
            return cls._restore(saved if "signals" in saved.facts else from_format_1(saved))
        except KeyError as error:
            raise StorageError(f"The model in {path} is damaged: it lacks {error}.") from None

    @classmethod
    def _restore(cls, saved: SavedModel) -> State:
        facts, log, values = saved.facts, saved.log, saved.facts["settings"]
        recipe = recipe_named(values["model"])
        settings = Settings(recipe.parts(values), values, dict.fromkeys(facts["chosen"]))
        kinds = {kind.name: kind for kind in recipe.signals}
        signals = [kinds[name](settings) for name in facts["signals"]]
        for signal in signals:
            signal.restore(saved.arrays_of(signal.name), log)
        columns = facts["ranker"]
        ranker = None if columns is None else Ranker.restore(columns, saved.arrays_of("ranker"))
        return cls(
            Pipeline(signals, ranker, log),
            log,
            settings,
            calibration=Calibration(tuple(facts["calibration"]["weights"])),
            training=TrainingRecord(**facts["training"]),
            pace=Pace(**facts["pace"]),
            **{name: facts[name] for name in _PLAIN},
        )


_PLAIN = ("mask_seen", "check", "fitted_events", "updates", "defaults")
