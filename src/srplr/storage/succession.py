"""What a model owes to the one whose folder it takes over."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from srplr.data.log import Log
from srplr.errors import DataError, StorageError
from srplr.storage import folder, log_files


class Lineage:
    """The revisions that a model in memory descends from, by folder."""

    def __init__(self) -> None:
        self._revisions: dict[Path, str | None] = {}

    def __bool__(self) -> bool:
        return bool(self._revisions)

    def __contains__(self, path: Path) -> bool:
        return path.resolve() in self._revisions

    def record(self, path: Path) -> None:
        self._revisions[path.resolve()] = folder.revision(path)

    def require_current(self, path: Path) -> None:
        """Refuse to write over what another writer has saved since."""
        if path in self and folder.revision(path) not in (None, self._revisions[path.resolve()]):
            raise StorageError(
                f"The model in {path} has changed since this one was loaded or saved, and saving "
                "would undo that. Load it again, and repeat the change."
            )


def inheriting(log: Log, path: Path, *, retired: bool = True, fitted: bool = False) -> Log:
    """The log without the events that were deleted from the folder, and with its retired items.

    The items of a log that is already `fitted` keep their codes.
    """
    # Found by name, so that they outlive damage to the folder's other files.
    found = [*path.glob(f"removals-{'?' * 16}.json")] or [*path.glob(f"settings-{'?' * 16}.json")]
    for file in found:
        try:
            deletions, items = log_files.read_removals({f"{file.name.split('-')[0]}.json": file})
        except ValueError, KeyError, TypeError:
            raise StorageError(
                f"{file}, which lists deleted users, is damaged. Restore it, or delete it to go on "
                "without that list."
            ) from None
        deleted = log.deleted(deletions)
        if fitted and deleted.any():
            log = log.select(~deleted, np.ones(len(log.items), bool))
        elif not fitted:
            log = log.without(deleted, "user was deleted")
        log = replace(log, deletions=log.deletions | deletions)
        if retired and items - log.catalogue.retired:
            log = log.with_catalogue(replace(log.catalogue, retired=log.catalogue.retired | items))
    if not len(log.events):
        raise DataError(f"Every event is of a user who was deleted from {path}.")
    return log
