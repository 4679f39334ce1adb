"""The public object."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from srplr.data.live import LiveLog
from srplr.data.log import Log
from srplr.data.peers import ALONE, Peers
from srplr.data.vocabulary import Id, id_text
from srplr.errors import SrplrError, TrainingError
from srplr.ingest.observed import observed_events
from srplr.nn import cluster
from srplr.placements.api import Placements
from srplr.placements.conditions import Conditions
from srplr.placements.context import DEFAULT_WHERE
from srplr.placements.engine import Engine
from srplr.placements.lookup import Lookup
from srplr.placements.request import Request
from srplr.progress import Reporter
from srplr.recipes import applicable, settings_for
from srplr.recipes.state import State
from srplr.settings import Reading, Settings, separate, validated
from srplr.signals import Training
from srplr.storage import catch_up, folder
from srplr.storage.succession import Lineage, inheriting

if TYPE_CHECKING:
    from srplr.ingest.tables import Source

Folder = str | os.PathLike[str]


class Recommender(Placements):
    """Learns from a log of who touched what and when, and recommends in the log's own ids.

    `options` are the settings of the model's parts, and those of `Reading`. Reading and training
    are imported where they are used, so that loading a model and asking it starts quickly.
    """

    def __init__(self, model: str = "auto", *, progress: bool = False, **options: Any) -> None:
        self._chosen, self._reading = separate({"model": model, **options})
        settings_for(self._chosen)
        validated(Reading, self._reading)
        self._reporter = Reporter(progress and cluster.rank() == 0)
        self._fitted: tuple[State, LiveLog] | None = None
        self._forgotten: set[str] = set()  # since the last save, which tells the journal
        self._lineage = Lineage()

    def fit(
        self,
        events: "Source",
        items: "Source | None" = None,
        *,
        out: Folder | None = None,
        **options: Any,
    ) -> Self:
        """Train on a path, dataset name or frame. `items` is a table of their attributes.

        With `out`, the model is saved there, and a run that was killed resumes from its last epoch.
        Users deleted from that folder stay deleted, and its retired items stay retired.
        """
        from srplr.ingest.inspection import describe, short_form
        from srplr.ingest.reader import read_log
        from srplr.recipes.fitting import read_and_fit

        given, reading = separate(options)
        switched = {key: given[key] for key in ("model", "encoder", "logic") if key in given}
        chosen = applicable(self._chosen | switched) | given
        device, path = settings_for(chosen).device, None if out is None else Path(out).expanduser()

        def read() -> tuple[Log, Settings]:
            log = read_log(events, validated(Reading, self._reading | reading), items)
            log = (inheriting(log, path) if path else log).prepared()
            self._reporter.say(short_form(describe(log)))
            return log, settings_for(chosen, log)

        peers = cluster.join(cluster.pick_device(device))
        with self._saving_to(out, peers, afresh=True) as checkpoints:
            training = Training(0, device, checkpoints, self._reporter)
            self._adopt(read_and_fit(read, training, peers, everywhere=path is None))
            self._lineage, fault = Lineage(), self.state.training.fault
            if fault and path and peers.sent(folder.revision(path)):
                raise TrainingError(f"{fault} The earlier model in {out} was kept.")
        if path and peers.count > 1:
            self._follow_first(path, peers)
        if fault:
            raise TrainingError(f"{fault} The best weights before that were kept.")
        return self

    def observe(self, events: "Source | Sequence[Mapping[str, Any]]") -> dict[str, Any]:
        """Take events in at once, without training: histories and counts change in place.

        `events` is a frame, a path, or dicts of user, item, and perhaps time (now) and type.
        One that the model already has is not counted again. A later `update` learns from them.
        """
        state, live = self._require_fitted()
        users, items, added = len(live.users), len(live.catalogue), live.added
        new, left_out = observed_events(events, live)
        if new:
            state.pipeline.observe(*live.add(new))
        if known := len(new) - (live.added - added):
            left_out["already in the model"] = known
        return {
            "new_events": live.added - added,
            "new_users": len(live.users) - users,
            "new_items": len(live.catalogue) - items,
            "left_out": left_out,
        }

    def update(
        self,
        events: "Source | None" = None,
        items: "Source | None" = None,
        *,
        retire: Iterable[Id] = (),
        restore: Iterable[Id] = (),
        out: Folder | None = None,
        device: str = "auto",
        encode_text: bool = True,
        **reading: Any,
    ) -> dict[str, Any]:
        """Learn from new and observed events; add or change items; retire or restore some.

        Events that the model already has are not counted again. Items alone need no training.
        Without `encode_text`, their text waits for a later update. Returns what changed.
        """
        from srplr.ingest.updating import take_in
        from srplr.recipes import updating
        from srplr.recipes.text_model import with_text_vectors

        retire, restore = (Request.of({"exclude": names}).exclude for names in (retire, restore))
        learns = events is not None or (items is None and not retire and not restore)
        with self._saving_to(out) as checkpoints:
            if out is not None:
                catch_up.catch_up(self, Path(out).expanduser())
            state, live = self.state if learns else self._require_fitted()[0], self._live
            old = live.log
            log, is_new, summary = take_in(old, events, items, **reading)
            if name := state.settings.get("text_model"):
                encoder, before = name if encode_text else None, old.catalogue
                log = log.with_catalogue(
                    with_text_vectors(log.catalogue, encoder, before, self._reporter)
                )
            (retired, unknown), (restored, also_unknown) = _ids(log, retire), _ids(log, restore)
            kept = frozenset({*log.catalogue.retired, *retired} - {*restored, *restore})
            log = log.with_catalogue(replace(log.catalogue, retired=kept))
            if learns and (is_new.any() or log.events.pending.any()):
                training = Training(0, device, checkpoints, self._reporter)
                self._adopt(updating.update(state, log, is_new, training))
            else:
                updating.read_items(state.pipeline, log.catalogue, old.catalogue)
                live.log = log
                self._adopt(replace(state, log=log), live)
        return {
            "new_events": int(is_new.sum()),
            "live_events": int(old.events.pending.sum()) if learns else 0,
            "new_users": len(log.users) - len(old.users),
            "new_items": len(log.items) - len(old.items),
            "changed_items": len(log.catalogue.changes_since(old.catalogue)[1]),
            "retired": len(kept),
            "left_out": summary.left_out,
            "notes": summary.notes + updating.item_notes(self._require_fitted()[0], old),
            "ignored": unknown + also_unknown,
        }

    def forget(self, *users: Id, at: int | None = None) -> list[str]:
        """Delete users' histories, and any of their events up to now that are still to come.

        `at` is another moment, in nanoseconds. Returns those who were not known. Save afterwards.
        """
        from srplr.recipes.updating import forget

        state = self.state
        codes = state.log.users.codes(users)
        self._adopt(forget(state, state.log.forgetting(users, at)))
        if at is None:
            stored = (state.log.users.ids[code] for code in codes[codes >= 0])
            self._forgotten |= {*map(id_text, users), *stored}
        return [str(user) for user, code in zip(users, codes, strict=True) if code < 0]

    def set_default_where(self, where: str | None) -> None:
        """Store a filter that every list must pass, or with None remove it. Save afterwards."""
        state, live = self._require_fitted()
        defaults = {key: value for key, value in state.defaults.items() if key != DEFAULT_WHERE}
        if where:
            Conditions(live.catalogue).matching(where, "where")
            defaults[DEFAULT_WHERE] = where
        self._adopt(replace(state, defaults=defaults), live)

    def info(self) -> dict[str, Any]:
        state, live = self._require_fitted()
        return {
            "model": state.settings.model,
            "users": len(live.users),
            "items": len(live.catalogue),
            "events": len(live.log.events) + live.added,
            "logic": state.settings.get("logic", "none") != "none",
            "signals": list(state.pipeline.signals),
            "baskets": live.log.events.baskets,
            "seen": "mask" if state.mask_seen else "keep",
            "retired": len(live.catalogue.retired),
            "default_where": state.defaults.get(DEFAULT_WHERE),
            "updates": state.updates,
            "best_epoch": state.training.best_epoch,
            "check": state.check,
            "settings": state.settings.to_dict(),
        }

    def save(self, path: Folder) -> None:
        """Write the model folder atomically. A folder that is not a model is never replaced.

        Nor is one that has changed since this model was loaded from it. If servers keep a journal
        there, the model takes it in first.
        """
        self._save(Path(path).expanduser(), trim=False)

    @classmethod
    def load(cls, path: Folder, *, progress: bool = False) -> Self:
        """The saved model, with what servers on its folder have been told since."""
        lineage = Lineage()
        lineage.record(Path(path).expanduser())
        state = State.load(Path(path).expanduser())
        loaded = cls(progress=progress, **state.settings.chosen, **asdict(state.log.reading))
        loaded._adopt(state)
        loaded._lineage = lineage
        catch_up.catch_up(loaded, Path(path).expanduser())
        return loaded

    @property
    def settings(self) -> Settings:
        return self._fitted[0].settings if self._fitted else settings_for(self._chosen)

    @property
    def state(self) -> State:
        """All that the model knows. After `observe`, this takes a pass over all events."""
        state, live = self._require_fitted()
        if live.added or len(live.users) > live.log.events.n_users:
            self._adopt(replace(state, log=live.merged()))
        return self._require_fitted()[0]

    @property
    def defaults(self) -> dict[str, Any]:
        """JSON that is saved with the model, for requests and the server."""
        return self._require_fitted()[0].defaults

    @property
    def _live(self) -> LiveLog:
        return self._require_fitted()[1]

    @cached_property
    def _engine(self) -> Engine:
        return Engine(*self._require_fitted(), self.__dict__.pop("_earlier_engine", None))

    @property
    def _model_name(self) -> str:
        return self.settings.model

    def _require_fitted(self) -> tuple[State, LiveLog]:
        if self._fitted is None:
            raise SrplrError("This recommender has not been fitted. Call fit or load first.")
        return self._fitted

    def _adopt(self, state: State, live: LiveLog | None = None) -> None:
        self._fitted = state, live or LiveLog(state.log, state.pace)
        earlier = self.__dict__.pop("_engine", self.__dict__.pop("_earlier_engine", None))
        self._earlier_engine = earlier if live else None  # the same events: its indexes still hold

    def _save(self, path: Path, trim: bool, updated: bool = False) -> None:
        from srplr.recipes.updating import forget

        state = self.state
        with folder.writing(path):
            self._lineage.require_current(path)
            if path not in self._lineage and folder.revision(path):
                log = inheriting(state.log, path, retired=not self._lineage, fitted=True)
                self._adopt(forget(state, log))
            with catch_up.saving(self, path, self._forgotten, trim):
                self.state.save(path, continues=updated and path in self._lineage)
                self._lineage.record(path)
        self._forgotten = set()

    def _follow_first(self, path: Path, peers: Peers) -> None:
        """The other processes have only their shares. They open the saved model if they see it."""
        saved = peers.sent(folder.revision(path))
        if peers.rank:
            self._fitted = None
            if saved == folder.revision(path):
                self._lineage.record(path)
                self._adopt(State.load(path))

    @contextmanager
    def _saving_to(
        self, out: Folder | None, peers: Peers = ALONE, afresh: bool = False
    ) -> Iterator[Path | None]:
        """Hold the folder during the block, yield its place for checkpoints, and save after it."""
        if out is None:
            yield None
            return
        path = Path(out).expanduser()

        def hold() -> None:
            held.enter_context(folder.writing(path))
            if not afresh:
                self._lineage.require_current(path)

        def save() -> None:
            self._save(path, trim=True, updated=not afresh)
            folder.discard_checkpoints(path)

        with ExitStack() as held:
            peers.by_first(hold)
            yield path / folder.CHECKPOINTS
            peers.by_first(save)


def _ids(log: Log, names: Sequence[str]) -> tuple[list[str], list[str]]:
    """By id or by exact title only, since nothing should be retired on a guess."""
    matches = dict(zip(names, map(Lookup(log).exactly, names), strict=True))
    ids = [log.items.ids[code] for codes in matches.values() for code in codes]
    return ids, [name for name, codes in matches.items() if not codes]
