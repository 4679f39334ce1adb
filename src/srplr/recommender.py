"""The public object."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch

from srplr.data.log import Log
from srplr.data.vocabulary import Id
from srplr.errors import RequestError, SrplrError, TrainingError
from srplr.logic import Beta
from srplr.progress import Reporter
from srplr.ranking.engine import Engine
from srplr.ranking.messages import Recommendations, Request
from srplr.ranking.steering import resolve
from srplr.settings import Reading, Settings, separate, validated
from srplr.storage import folder
from srplr.training import cluster, presets
from srplr.training.state import State

if TYPE_CHECKING:
    import pyarrow as pa

    from srplr.data.tables import Source

Folder = str | os.PathLike[str]


class Recommender:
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
        from srplr.data.inspection import describe, short_form
        from srplr.data.reader import read_log
        from srplr.training.stages import fit

        chosen, reading = separate(options)
        with self._saving_to(out) as checkpoints:
            log = read_log(events, validated(Reading, self._reading | reading), items).prepared()
            self._reporter.say(short_form(describe(log)))
            settings = presets.resolve(self._chosen | chosen, log.sequences)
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
        from srplr.data.details import read_details
        from srplr.data.merging import merge
        from srplr.data.reader import read_log
        from srplr.training.update import update

        state, old = self.state, self.state.log
        log, is_new, account = old, np.zeros(0, bool), replace(old.account, left_out={})
        with self._saving_to(out) as checkpoints:
            if events is not None and not _is_empty_folder(events):
                how = validated(Reading, asdict(old.reading) | reading)
                log, is_new, account = merge(
                    old, read_log(events, how, items, old.account), state.forgotten
                )
            elif items is not None:
                log = replace(
                    old, details=old.details | read_details(items, old.account.columns["item"])
                )
            state = (
                update(state, log, is_new, checkpoints, self._reporter)
                if is_new.any()
                else replace(state, log=log)
            )
            (retired, unknown), (restored, also_unknown) = (
                _ids(log, names) for names in (retire, restore)
            )
            self._adopt(
                replace(state, retired=tuple(sorted({*state.retired, *retired} - {*restored})))
            )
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

    def recommend(self, history: Iterable[Id] = (), **request: Any) -> Recommendations:
        """A list for a history (oldest first), for a stored `user`, or for a `query`.

        `request` takes the fields of `Request`: user, k, exclude, dislikes, query, allow,
        categories, max_per_category, candidates, seen and explain.
        """
        return self.recommend_many([{"history": history, **request}])[0]

    def recommend_many(
        self, requests: Iterable[Request | Mapping[str, Any]]
    ) -> list[Recommendations]:
        """Answer several requests at once, which is faster than one by one."""
        return self._engine.answer([Request.of(request) for request in requests])

    def recommend_all(
        self, users: Iterable[Id] | None = None, *, confidence: bool = False, **request: Any
    ) -> "pa.Table":
        """One table of lists for the given users, or for all: user, rank, item, score."""
        import pyarrow as pa

        return pa.Table.from_batches(self.stream(users, confidence=confidence, **request))

    def stream(
        self, users: Iterable[Id] | None = None, *, confidence: bool = False, **request: Any
    ) -> "Iterator[pa.RecordBatch]":
        """`recommend_all` a batch at a time, in constant memory."""
        from srplr.ranking.bulk import batches

        names = None if users is None else Request.of({"history": users}).history
        return batches(self._engine, names, Request.of(request), confidence)

    def ignored(self, **request: Any) -> list[str]:
        """The item names in a request that the model does not know."""
        asked = Request.of(request)
        return self._engine.histories([asked])[1][0] + self._engine.steering(asked).ignored

    @torch.inference_mode()
    def similar_items(self, item: Id, k: int = 10) -> Recommendations:
        """The items most like one item. With logic, those whose Beta embeddings are nearest."""
        engine, request = self._engine, Request.of({"history": [item], "k": k})
        codes, unknown = resolve(engine.catalogue, request.history)
        if unknown:
            hint = engine.catalogue.suggestion(unknown[0])
            raise RequestError("item", f"No single item is called '{unknown[0]}'.{hint}")
        affinity = engine.model.affinity(np.array(codes))
        if affinity is None:
            raise RequestError(
                "item", f"The model '{self.settings.model}' has no notion of likeness."
            )
        affinity[codes + engine.retired] = -torch.inf
        scores, items = affinity.cpu().topk(min(request.length, int(affinity.isfinite().sum())))
        return Recommendations(engine.entries(items.tolist(), scores.numpy()))

    def search(self, text: str, k: int = 10) -> list[dict[str, Any]]:
        """Items whose title or id has every word of the text, most popular first."""
        catalogue = self._engine.catalogue
        return [
            {
                "item": catalogue.ids[c],
                "title": catalogue.title(c),
                "categories": [*catalogue.categories(c)],
            }
            for c in catalogue.search(text, k)
        ]

    @torch.inference_mode()
    def taste(
        self, history: Iterable[Id] = (), *, user: Id | None = None, dislikes: Iterable[Id] = ()
    ) -> Beta:
        """The AND of the history and of NOT each dislike. See its `mean` and `concentration`."""
        request = Request.of({"history": history, "user": user, "dislikes": dislikes})
        engine = self._engine
        negated = resolve(engine.catalogue, request.dislikes)[0]
        histories = engine.histories([request])[0].followed_by([negated], liked=False)
        if not histories.lengths[0]:
            raise RequestError("history", "A taste needs at least one known item.")
        taste = engine.model.taste(histories)
        if taste is None:
            raise RequestError("history", f"The model '{self.settings.model}' has no Beta logic.")
        return Beta(taste.alpha[0].cpu(), taste.beta[0].cpu())

    def info(self) -> dict[str, Any]:
        state, sequences = self.state, self.state.log.sequences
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
    from srplr.data.catalogue import Catalogue

    codes, unknown = resolve(
        Catalogue(log), Request.of({"exclude": names}).exclude, every_match=True
    )
    return [log.items.ids[code] for code in codes], unknown
