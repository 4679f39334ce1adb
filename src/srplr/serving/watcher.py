"""The model in service: kept level with the journal, and replaced by a sound newer one."""

import copy
import gc
import logging
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import srplr.ingest.updating
import srplr.recipes.updating  # noqa: F401  so that the first changed item does not wait for these
from srplr.errors import RequestError
from srplr.recommender import Recommender
from srplr.storage import catch_up
from srplr.storage.folder import revision
from srplr.storage.journal import Entry, Journal, Kind

POLL_SECONDS, RETRY_SECONDS = 0.25, 2.0
MOST_ENTRIES, MOST_SECONDS = 256, 0.02  # taken in at a time
logger = logging.getLogger("srplr")


class LiveModel:
    """`watch` runs on a thread of its own. All else is for whoever is using the model."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._problems = folder, dict[str, str | None]()
        self.revision, self.model = revision(folder), self._load()
        _rehearse_events(self.model)
        self.generation = 0  # rises when the catalogue changes, or a user goes
        self.position = 0
        self._journal: Journal | None = None
        self._loaded = self.revision
        self._replaced: Callable[[], object] = lambda: None
        self._incoming: list[tuple[str | None, Recommender]] = []

    @property
    def problem(self) -> str | None:
        return " ".join(filter(None, [*self._problems.values()])) or None

    def report(self, topic: str, problem: str | None) -> None:
        if problem and problem != self._problems.get(topic):
            logger.warning("%s", problem)
        self._problems[topic] = problem

    def watch(self, stop: threading.Event) -> None:
        while not stop.wait(RETRY_SECONDS if self._problems.get("model") else POLL_SECONDS):
            if self._replaced() is not None:  # its caches refer to it, so it would linger
                gc.collect()
            try:
                if (latest := revision(self.folder)) != self._loaded and not self._incoming:
                    model = self._load()
                    if revision(self.folder) == latest:  # else the journal may be trimmed past it
                        self._loaded = latest
                        self._incoming.append((latest, model))
                    del model
                self.report("model", None)
            except Exception as error:  # whatever is wrong with it
                self.report("model", f"{error} The earlier model is still in service.")

    def advance(self) -> bool:
        """Take in some new entries, and a newer model once it has them all. True if more wait."""
        if self._journal is None or not self._journal.is_current():
            self._journal = Journal.open(self.folder, write=False)
        behind = self._feed(self.model)
        if self._incoming and not self._feed(self._incoming[0][1]):
            self._replaced = weakref.ref(self.model._engine.pipeline)
            self.revision, self.model = self._incoming.pop()
            self.generation += 1
            logger.info("Now serving revision %s.", self.revision)
        if self._journal:
            self.position = catch_up.position_of(self.model, self._journal)
        self.report("journal", None)
        return behind

    def _feed(self, model: Recommender) -> bool:
        if (journal := self._journal) is None:
            return False
        entries = journal.read(catch_up.position_of(model, journal), MOST_ENTRIES)
        deadline = time.perf_counter() + MOST_SECONDS
        for run in catch_up.runs(entries):
            if time.perf_counter() > deadline:
                return True
            items = len(model._live.catalogue)
            catch_up.apply(model, journal, run, partial(_hide, model, journal))
            self.generation += run[0].kind != Kind.EVENT or len(model._live.catalogue) != items
        return len(entries) == MOST_ENTRIES

    def _load(self) -> Recommender:
        """Load, and use once, so that no request waits for caches to fill."""
        model = Recommender.load(self.folder)
        log = model._live.log
        item, users = log.items.ids[:1], log.users.ids[:2]
        model.recommend_many([{"user": user} for user in users])
        model.search("a")
        for request in ({"history": item}, {"dislikes": item}, {"cart": item}):
            with suppress(RequestError):
                model.recommend(**request, user=users[0], explain=True)
        with suppress(RequestError):
            model.similar_items(item[0])
        return model


def _rehearse_events(model: Recommender) -> None:
    """On copies, so that the first live event does not wait for Numba to compile."""
    events = model._live.histories(np.zeros(1, np.int64)).copied().source
    for signal in model._engine.pipeline.signals.values():
        if signal.observes:
            copy.deepcopy(signal).observe(events, np.ones(len(events), bool))


def _hide(model: Recommender, journal: Journal, deletion: Entry) -> None:
    """Stop serving a user now. Their events leave the counts with the next model."""
    live, name = model._live, deletion.user
    if deletion.kind == Kind.SETTLED:  # it was erased between two looks at the journal
        name = next((user for user in live.users.ids if journal.digest(user) == deletion.body), "")
    until = live.log.deletion_end(live.users.codes([name]), deletion.position * 1000)
    if (code := live.users.code(name)) is not None:
        live.users.hide(code)
    live.log = replace(live.log, deletions=live.log.deletions.adding(filter(None, [name]), until))
