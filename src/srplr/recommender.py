"""The public object."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from srplr.data.log import Log
from srplr.data.vocabulary import Id
from srplr.errors import SrplrError, TrainingError
from srplr.nn import cluster
from srplr.placements.api import Placements
from srplr.placements.engine import Engine
from srplr.placements.request import Request
from srplr.placements.steering import resolve
from srplr.progress import Reporter
from srplr.settings import Reading, Settings, separate, validated
from srplr.storage import folder
from srplr.training import presets
from srplr.training.state import State

if TYPE_CHECKING:
    from srplr.ingest.tables import Source

Folder = str | os.PathLike[str]


class Recommender(Placements):
    """Learns from a log of who touched what and when, and recommends in the log's own ids.

    `options` are the fields of `Settings` and `Reading`. Reading and training are imported
    where they are used, so that loading a model and asking it starts quickly.
    """

    def __init__(self, model: str = "auto", *, progress: bool = False, **options: Any) -> None:
        self._chosen, self._reading = separate({"model": model, **options})
        presets.resolve(self._chosen)
        validated(Reading, self._reading)
        self._reporter = Reporter(progress and cluster.rank() == 0)
        self._fitted: tuple[State, Engine] | None = None

    def fit(
        self,
        events: "Source",
        items: "Source | None" = None,
        *,
        out: Folder | None = None,
        **options: Any,
    ) -> Self:
        """Train on a path, dataset name or frame. `items` gives titles and categories.

        With `out`, the model is saved there, and a run that was killed resumes from its last epoch.
        """
        from srplr.ingest.inspection import describe, short_form
        from srplr.ingest.reader import read_log
        from srplr.training.stages import fit

        chosen, reading = separate(options)
        with self._saving_to(out) as checkpoints:
            log = read_log(events, validated(Reading, self._reading | reading), items).prepared()
            self._reporter.say(short_form(describe(log)))
            settings = presets.resolve(self._chosen | chosen, log.events)
            self._adopt(fit(log, settings, checkpoints, self._reporter))
            fault = self.state.course.fault
            if fault and out and folder.revision(Path(out)):
                raise TrainingError(f"{fault} The earlier model in {out} was kept.")
        if fault:
            raise TrainingError(f"{fault} The best weights before that were kept.")
        return self

    def update(
        self,
        events: "Source | None" = None,
        items: "Source | None" = None,
        *,
        retire: Iterable[Id] = (),
        restore: Iterable[Id] = (),
        out: Folder | None = None,
        **reading: Any,
    ) -> dict[str, Any]:
        """Learn from new events, users and items, and stop or resume recommending some items.

        Events that the model already has are not counted again. Returns what changed.
        """
        from srplr.ingest.updating import take_in
        from srplr.training.update import update

        state, old = self.state, self.state.log
        with self._saving_to(out) as checkpoints:
            events = None if _is_empty_folder(events) else events
            log, is_new, account = take_in(old, events, items, **reading)
            state = (
                update(state, log, is_new, checkpoints, self._reporter)
                if is_new.any()
                else replace(state, log=log)
            )
            (retired, unknown), (restored, also_unknown) = (
                _ids(log, names) for names in (retire, restore)
            )
            kept = frozenset({*state.retired, *retired} - {*restored})
            log = replace(state.log, catalogue=replace(state.log.catalogue, retired=kept))
            self._adopt(replace(state, log=log))
        return {
            "new_events": int(is_new.sum()),
            "new_users": len(log.users) - len(old.users),
            "new_items": len(log.items) - len(old.items),
            "retired": len(self.state.retired),
            "left_out": account.left_out,
            "ignored": unknown + also_unknown,
        }

    def forget(self, *users: Id) -> list[str]:
        """Delete users' stored histories. Returns those who were not known. Save afterwards."""
        from srplr.training.update import forget

        codes = self.state.log.users.codes(users)
        if (codes >= 0).any():
            self._adopt(forget(self.state, codes[codes >= 0].tolist()))
        return [str(user) for user, code in zip(users, codes, strict=True) if code < 0]

    def info(self) -> dict[str, Any]:
        state, sequences = self.state, self.state.log.events
        return {
            "model": state.settings.model,
            "users": sequences.n_users,
            "items": sequences.n_items,
            "events": len(sequences.items),
            "logic": state.settings.logic != "none",
            "baskets": sequences.baskets,
            "seen": "mask" if state.mask_seen else "keep",
            "retired": len(state.retired),
            "updates": state.updates,
            "best_epoch": state.course.best_epoch,
            "check": state.check,
            "settings": asdict(state.settings),
        }

    def save(self, path: Folder) -> None:
        """Write the model folder atomically. A folder that is not a model is never replaced."""
        self.state.save(Path(path).expanduser())

    @classmethod
    def load(cls, path: Folder, *, progress: bool = False) -> Self:
        state = State.load(Path(path).expanduser())
        loaded = cls(progress=progress, **asdict(state.settings), **asdict(state.log.reading))
        loaded._adopt(state)
        return loaded

    @property
    def settings(self) -> Settings:
        return self._fitted[0].settings if self._fitted else presets.resolve(self._chosen)

    @property
    def state(self) -> State:
        return self._require_fitted()[0]

    @property
    def _engine(self) -> Engine:
        return self._require_fitted()[1]

    @property
    def _model_name(self) -> str:
        return self.settings.model

    def _require_fitted(self) -> tuple[State, Engine]:
        if self._fitted is None:
            raise SrplrError("This recommender has not been fitted. Call fit or load first.")
        return self._fitted

    def _adopt(self, state: State) -> None:
        engine = Engine(state.model, state.log, state.mask_seen, state.calibration, state.retired)
        self._fitted = state, engine

    @contextmanager
    def _saving_to(self, out: Folder | None) -> Iterator[Path | None]:
        """Hold the folder during the block, yield its place for checkpoints, and save after it."""
        if out is None:
            yield None
            return
        path, writes = Path(out).expanduser(), cluster.rank() == 0
        with folder.writing(path) if writes else nullcontext():
            yield path / folder.CHECKPOINTS
            if writes:
                self.save(path)
                folder.discard_checkpoints(path)


def _is_empty_folder(source: object) -> bool:
    path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
    return path is not None and path.is_dir() and not any(path.iterdir())


def _ids(log: Log, names: Iterable[Id]) -> tuple[list[str], list[str]]:
    from srplr.placements.lookup import Lookup

    codes, unknown = resolve(Lookup(log), Request.of({"exclude": names}).exclude, every_match=True)
    return [log.items.ids[code] for code in codes], unknown
