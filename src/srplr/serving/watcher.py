"""The model in service, replaced when a sound new one appears in its folder."""

import logging
import threading
from pathlib import Path

from srplr.recommender import Recommender
from srplr.storage.folder import revision

POLL_SECONDS, RETRY_SECONDS = 0.25, 2.0
logger = logging.getLogger("srplr")


class LiveModel:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.problem: str | None = None  # why the folder's newest model is not the one in service
        self.revision, self.model = revision(folder), self._load()

    def watch(self, stop: threading.Event) -> None:
        while not stop.wait(RETRY_SECONDS if self.problem else POLL_SECONDS):
            latest = revision(self._folder)
            try:
                if latest != self.revision:
                    self.model, self.revision = self._load(), latest
                    logger.info("Now serving revision %s.", latest)
                self.problem = None
            except Exception as error:  # whatever is wrong with it, the old model stays
                if str(error) != self.problem:
                    logger.warning("Keeping the model in service. %s", error)
                self.problem = str(error)

    def _load(self) -> Recommender:
        """Load, and use once, so that no request waits for caches to fill."""
        model = Recommender.load(self._folder)
        log = model.state.log
        model.recommend(log.items.ids[:1], user=log.users.ids[0], explain=True)
        model.recommend_many([{"user": user} for user in log.users.ids[:2]])
        model.search("")
        return model
