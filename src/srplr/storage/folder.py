"""A model folder: files that never change, and a manifest that names the current ones.

Replacing the manifest is the one step that switches to a new model, and it is atomic.
"""

import hashlib
import json
import re
import secrets
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TypeVar

from filelock import FileLock, Timeout
from safetensors import SafetensorError

from srplr.errors import StorageError
from srplr.storage.files import replacing, write_text

FORMAT, FORMAT_VERSION = "srplr-model", 2
MANIFEST, LOCK, CHECKPOINTS = "model.json", ".srplr-lock", ".srplr-checkpoints"
QUEUE = ".srplr-queue"  # held by a server's own writer, whom others wait for
JOURNAL_FILES = ("journal.sqlite", "journal.sqlite-wal", "journal.sqlite-shm", QUEUE)
_OURS = re.compile(r"\.?(\w+-[0-9a-f]{16}\.\w+|model\.json(?=\.))(\.[0-9a-f]{8}\.partial)?")
_READ_ATTEMPTS = 5
T = TypeVar("T")


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    """Be the folder's only writer. Refuses a folder that holds anything but a model."""
    existed = folder.exists()
    if existed and not _is_ours(folder):
        raise StorageError(f"{folder} exists and is not a model folder, so it was left alone.")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with ExitStack() as held:
            with waited_for(folder):
                held.enter_context(FileLock(folder.resolve() / LOCK, timeout=0, is_singleton=True))
            yield
    except Timeout:
        existed = True
        raise StorageError(f"Another process is writing to {folder}. Try again later.") from None
    finally:
        if not existed and {path.name for path in folder.iterdir()} <= {LOCK}:
            shutil.rmtree(folder)


def waited_for(folder: Path) -> AbstractContextManager[object]:
    """While this is held on a served folder, other writers wait. Otherwise they are refused."""
    served = (folder / JOURNAL_FILES[0]).exists()
    return FileLock(folder.resolve() / QUEUE, is_singleton=True) if served else nullcontext()


def write(folder: Path, parts: Mapping[str, Callable[[Path], object]]) -> None:
    """Write each part, named like `weights.safetensors`, and then switch to them."""
    token, files = secrets.token_hex(8), {}
    with writing(folder):
        try:
            for name, writer in parts.items():
                path = folder / name.replace(".", f"-{token}.")
                with replacing(path) as partial:
                    writer(partial)
                files[name] = {"name": path.name, "sha256": _digest(path)}
            manifest = {"format": FORMAT, "format_version": FORMAT_VERSION, "files": files}
            write_text(folder / MANIFEST, json.dumps(manifest, indent=1))
        except (OSError, SafetensorError) as error:
            _remove(folder, lambda name: token in name)
            raise StorageError(f"Cannot save to {folder}, which is unchanged: {error}") from None
        _remove(folder, lambda name: token not in name)


def read(folder: Path, reader: Callable[[dict[str, Path]], T]) -> T:
    """Call `reader` with the checked files. If a writer replaces them meanwhile, start again."""
    for _ in range(_READ_ATTEMPTS):
        stamp = revision(folder)
        try:
            return reader(_checked_files(folder))
        except (FileNotFoundError, RuntimeError) as error:
            if revision(folder) == stamp:
                raise StorageError(f"The model in {folder} is damaged: {error}") from None
    raise StorageError(f"{folder} keeps changing while it is read.")


def revision(folder: Path) -> str | None:
    """A name for the folder's current model, which changes with every save."""
    try:
        return _digest(folder / MANIFEST)[:16]
    except OSError:
        return None


def require_model(folder: Path) -> None:
    if not (folder / MANIFEST).is_file():
        raise StorageError(f"There is no model in {folder}. Make one with `srplr fit`.")


def discard_checkpoints(folder: Path) -> None:
    shutil.rmtree(folder / CHECKPOINTS, ignore_errors=True)


def _checked_files(folder: Path) -> dict[str, Path]:
    require_model(folder)
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["format_version"] > FORMAT_VERSION:
            raise StorageError(
                f"The model in {folder} has format {manifest['format_version']}, newer than this "
                f"srplr's {FORMAT_VERSION}. Upgrade srplr."
            )
        entries = {k: (Path(v["name"]).name, v["sha256"]) for k, v in manifest["files"].items()}
    except (ValueError, KeyError, TypeError, AttributeError):
        raise StorageError(f"The model in {folder} is damaged: {MANIFEST} is unreadable.") from None
    for name, digest in entries.values():
        if _digest(folder / name) != digest:
            raise StorageError(f"The model in {folder} is damaged: {name} fails its checksum.")
    return {part: folder / name for part, (name, _) in entries.items()}


def _is_ours(folder: Path) -> bool:
    if not folder.is_dir():
        return False
    with suppress(OSError, ValueError, AttributeError):
        return json.loads((folder / MANIFEST).read_bytes()).get("format") == FORMAT
    names = {path.name for path in folder.iterdir()} - {LOCK, CHECKPOINTS, *JOURNAL_FILES}
    parts = {name for name in names if _OURS.fullmatch(name)}
    return names == parts or (bool(parts) and names - parts == {MANIFEST})


def _remove(folder: Path, chosen: Callable[[str], bool]) -> None:
    for path in folder.iterdir():
        if _OURS.fullmatch(path.name) and chosen(path.name):
            with suppress(OSError):  # on Windows a reader may hold it; the next save tries again
                path.unlink()


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
