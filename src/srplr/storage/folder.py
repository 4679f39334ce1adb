"""A model folder: files that never change, and a manifest that names the current ones.

Replacing the manifest is the one step that switches to a new model, and it is atomic.
"""

import hashlib
import json
import re
import secrets
import shutil
import zlib
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from safetensors import SafetensorError

from srplr.errors import StorageError
from srplr.storage.files import PARTIAL, PRIVATE, remove_abandoned, replacing

FORMAT, FORMAT_VERSION = "srplr-model", 3
MANIFEST, LOCK, CHECKPOINTS = "model.json", ".srplr-lock", ".srplr-checkpoints"
QUEUE = ".srplr-queue"  # held by a server's own writer, whom others wait for
JOURNAL_FILES = ("journal.sqlite", "journal.sqlite-wal", "journal.sqlite-shm", QUEUE)
_PART = re.compile(r"(\w+)-[0-9a-f]{16}\.(json|safetensors|arrow)")
# Ours, and those that safetensors left beside models of format 1.
_TEMPORARY = re.compile(rf"\.({_PART.pattern}|model\.json)\.\w+\{PARTIAL}|\.tmp[0-9A-Za-z]{{6}}")
_READ_ATTEMPTS = 5
Part = Callable[[Path], object] | Path  # what writes a file, or a current file that stays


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
                lock = FileLock(folder.resolve() / LOCK, timeout=0, is_singleton=True)
                held.enter_context(lock)
            if lock.lock_counter == 1:
                _sweep(folder)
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


def write(folder: Path, parts: Mapping[str, Part]) -> None:
    """Write each part, named like `weights.safetensors`, and then switch to them."""
    token = secrets.token_hex(8)
    with writing(folder):
        # A new model is private. Permissions that its owner has since given it are kept.
        before = {m[1]: path for path in folder.iterdir() if (m := _PART.fullmatch(path.name))}

        def write_part(name: str) -> dict[str, str]:
            if isinstance(part := parts[name], Path):
                return json.loads((folder / MANIFEST).read_bytes())["files"][name]
            path = folder / name.replace(".", f"-{token}.")
            like = before.get(name.partition(".")[0], before.get("histories"))
            with replacing(path, like, PRIVATE) as partial:
                part(partial)
                return {"name": path.name, "sha256": _digest(partial), "crc32": _crc(partial)}

        try:
            with ThreadPoolExecutor() as pool:  # one is hashed while another waits for the disk
                files = dict(zip(parts, pool.map(write_part, parts), strict=True))
            manifest = {"format": FORMAT, "format_version": FORMAT_VERSION, "files": files}
            with replacing(folder / MANIFEST, mode=PRIVATE) as partial:
                partial.write_text(json.dumps(manifest, indent=1), encoding="utf-8")
        except (OSError, SafetensorError) as error:
            _remove(folder, lambda name: token in name)
            raise StorageError(f"Cannot save to {folder}, which is unchanged: {error}") from None
        _remove(folder, lambda name: all(name != file["name"] for file in files.values()))


def read[T](folder: Path, reader: Callable[[dict[str, Path]], T]) -> T:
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
        entries = manifest["files"].values()
        paths = [folder / Path(entry["name"]).name for entry in entries]
        # A CRC finds damage as surely, at over twice the speed. Formats 1 and 2 have none.
        checks = [(_crc, e["crc32"]) if "crc32" in e else (_digest, e["sha256"]) for e in entries]
    except ValueError, KeyError, TypeError, AttributeError:
        raise StorageError(f"The model in {folder} is damaged: {MANIFEST} is unreadable.") from None
    with ThreadPoolExecutor() as pool:
        found = pool.map(lambda check, path: check[0](path) == check[1], checks, paths)
    for path, intact in zip(paths, found, strict=True):
        if not intact:
            raise StorageError(f"The model in {folder} is damaged: {path.name} fails its checksum.")
    return dict(zip(manifest["files"], paths, strict=True))


def _is_ours(folder: Path) -> bool:
    if not folder.is_dir():
        return False
    with suppress(OSError, ValueError, AttributeError):
        return json.loads((folder / MANIFEST).read_bytes()).get("format") == FORMAT
    names = {path.name for path in folder.iterdir()} - {LOCK, CHECKPOINTS, *JOURNAL_FILES}
    parts = {name for name in names if _PART.fullmatch(name) or _TEMPORARY.fullmatch(name)}
    return names == parts or (bool(parts) and names - parts == {MANIFEST})


def _sweep(folder: Path) -> None:
    """Remove what a killed writer left, which may hold histories."""
    remove_abandoned(path for path in folder.iterdir() if _TEMPORARY.fullmatch(path.name))
    remove_abandoned(folder.glob(f"{CHECKPOINTS}/.*"))
    with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):  # a damaged manifest
        named = {
            entry["name"]
            for entry in json.loads((folder / MANIFEST).read_bytes())["files"].values()
        }
        if all((folder / name).exists() for name in named):
            _remove(folder, lambda name: name not in named)


def _remove(folder: Path, chosen: Callable[[str], bool]) -> None:
    for path in folder.iterdir():
        if _PART.fullmatch(path.name) and chosen(path.name):
            with suppress(OSError):  # on Windows a reader may hold it; the next save tries again
                path.unlink()


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _crc(path: Path) -> str:
    crc = 0
    with path.open("rb", buffering=0) as file:
        while block := file.read(2**18):
            crc = zlib.crc32(block, crc)
    return f"{crc:08x}"
