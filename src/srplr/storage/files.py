"""Files that appear whole or not at all."""

import glob
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

PARTIAL = ".partial"
PRIVATE = 0o600
_IN_USE = ".in-use"


@contextmanager
def replacing(path: Path, like: Path | None = None, mode: int | None = None) -> Iterator[Path]:
    """Yield a temporary path, which takes the place of `path` once it is safely on disk.

    The file gets the permissions and owner of the one it replaces, or of `like`, or else `mode`.
    It is written in a private folder, which also catches a writer's own temporary files.
    """
    if path.exists() and not path.is_file() and not path.is_dir():  # a pipe or a device
        yield path
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    remove_abandoned(path.parent.glob(f".{glob.escape(path.name)}.*{PARTIAL}"))
    scratch = Path(tempfile.mkdtemp(PARTIAL, f".{path.name}.", path.parent))
    try:
        with FileLock(scratch / _IN_USE):
            partial = scratch / path.name
            partial.touch(0o666 if mode is None else mode)
            usual = partial.stat()
            yield partial
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
            before = next((old.stat() for old in (path, like) if old and old.is_file()), usual)
            for owner in (-1, before.st_uid):  # only root may give a file away
                with suppress(OSError, AttributeError):
                    os.chown(partial, owner, before.st_gid)
            partial.chmod(before.st_mode)
            partial.replace(path)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def remove_abandoned(paths: Iterable[Path]) -> None:
    """Remove what killed writers left of `replacing`."""
    for path in list(paths):
        with suppress(OSError):  # a Timeout is one: its writer is alive
            if path.is_dir():
                with FileLock(path / _IN_USE, timeout=0):
                    pass
                shutil.rmtree(path)
            else:
                path.unlink()


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")
