"""The files that a path, folder, glob, archive, S3 address or standard input holds."""

import bz2
import fnmatch
import glob
import gzip
import io
import lzma
import os
import re
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any
from urllib.parse import parse_qsl, urlencode

import pyarrow as pa

from srplr.errors import DataError, without_secrets

STANDARD_INPUT = "-"
MOST_BYTES = 4 * 2**30  # of one file, unpacked
MOST_NESTING = 3  # of archives in archives
PARQUET, ZIP = b"PAR1", b"PK\x03\x04"
_UNPACKERS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zX": lzma.open,
    b"\x28\xb5\x2f\xfd": partial(pa.CompressedInputStream, compression="zstd"),
}
_HIDDEN = re.compile(r"(^|/)(\.|~\$|__MACOSX/|_SUCCESS$|Thumbs\.db$|desktop\.ini$)")
_NO_DATA = re.compile(
    r"(^|/)([_~]|(readme|licen[cs]e|manifest)[^/]*$)|\.(md|pdf|docx?|html?|png|jpe?g|sh|py|sql"
    r"|toml|ya?ml|md5|sha\d*|crc|done|lock|tmp|part|partial|filepart|crdownload)$",
    re.IGNORECASE,
)
_UNREADABLE = (
    OSError,
    EOFError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    tarfile.TarError,
    RuntimeError,
)

Opener = Callable[[], IO[bytes]]


@dataclass(frozen=True)
class File:
    name: str
    data: bytes  # unpacked


def files(source: str | os.PathLike[str], notes: list[str]) -> Iterator[File]:
    """Each file in order of name. `notes` gains a line for each that is passed over."""
    name = os.fspath(source)
    try:
        if source == STANDARD_INPUT:
            yield from _unpacked("Standard input", lambda: sys.stdin.buffer, notes)
        elif name.startswith("s3://"):
            yield from _from_s3(name, notes)
        elif re.match(r"[\w+]{2,}://", name):
            raise DataError(
                f"Cannot read {without_secrets(name)}. An address begins with s3://, "
                "postgresql:// or sqlite://."
            )
        else:
            yield from _from_disk(Path(name).expanduser(), notes)
    except (*_UNREADABLE, pa.ArrowInvalid) as error:
        message = without_secrets(f"Cannot read {name}: {error}", name)
        raise DataError(message) from None


def _from_disk(path: Path, notes: list[str]) -> Iterator[File]:
    def opener(file: Path) -> Opener:
        return lambda: file.open("rb")

    if path.is_dir():
        found = (file for file in path.rglob("*") if not file.is_dir())
        entries = {file.relative_to(path).as_posix(): opener(file) for file in found}
        yield from _folder(f"{path}{os.sep}", entries, notes)
    elif path.exists():
        yield from _unpacked(str(path), opener(path), notes)
    elif matches := glob.glob(str(path), recursive=True):  # noqa: PTH207
        entries = {name: opener(Path(name)) for name in matches if not Path(name).is_dir()}
        yield from _folder("", entries, notes, chosen=True)
    elif archive := next((up for up in path.parents if zipfile.is_zipfile(up)), None):
        pattern = path.relative_to(archive).as_posix()
        with zipfile.ZipFile(archive) as opened:
            entries = _matching(_members(opened), pattern, str(path))
            yield from _folder(f"{archive}/", entries, notes, chosen=True)
    else:
        raise DataError(f"Found no file to read at {path}.")


def _from_s3(address: str, notes: list[str]) -> Iterator[File]:
    from pyarrow import fs

    place, _, query = address.removeprefix("s3://").partition("?")
    keys, place = re.fullmatch(r"([^/@]*:[^@]*@)?(.*)", place, re.DOTALL).groups("")  # type: ignore[union-attr]
    variable = os.environ.get
    options = {
        "endpoint_override": variable("AWS_ENDPOINT_URL_S3") or variable("AWS_ENDPOINT_URL"),
        "region": variable("AWS_REGION") or variable("AWS_DEFAULT_REGION"),
    } | dict(parse_qsl(query))
    query = urlencode({name: value for name, value in options.items() if value})
    system, _ = fs.FileSystem.from_uri(f"s3://{keys}{place.partition('/')[0]}?{query}")
    place = place.rstrip("/")
    folder = str(PurePosixPath(re.split(r"[*[]", place)[0] + "x").parent)
    globbed = bool(re.search(r"[*[]", place))
    if not globbed and system.get_file_info(place).is_file:
        yield from _unpacked(f"s3://{place}", partial(system.open_input_file, place), notes)
        return
    folder = folder if globbed else place
    entries: dict[str, Opener] = {
        info.path.removeprefix(f"{folder}/"): partial(system.open_input_file, info.path)
        for info in system.get_file_info(fs.FileSelector(folder, recursive=True))
        if info.is_file
    }
    if globbed:
        entries = _matching(entries, place.removeprefix(f"{folder}/"), f"s3://{place}")
    yield from _folder(f"s3://{folder}/", entries, notes, chosen=globbed)


def _matching(entries: Mapping[str, Opener], pattern: str, place: str) -> dict[str, Opener]:
    if not (names := fnmatch.filter(entries, pattern)):
        raise DataError(f"Found no file to read at {place}.")
    return {name: entries[name] for name in names}


def _members(archive: zipfile.ZipFile) -> dict[str, Opener]:
    return {m.filename: partial(archive.open, m) for m in archive.infolist() if not m.is_dir()}


def _folder(
    prefix: str,
    entries: Mapping[str, Opener],
    notes: list[str],
    depth: int = 0,
    chosen: bool = False,
) -> Iterator[File]:
    # Numbers sort by value, so that day2 comes before day10.
    for name in sorted(entries, key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(20), name)):
        own = PurePosixPath(name).name if chosen else name
        if _HIDDEN.search(own):
            continue
        if _NO_DATA.search(own):
            notes.append(f"Passed over {prefix}{name}, which is no data file by its name.")
            continue
        for file in _unpacked(prefix + name, entries[name], notes, depth):
            if file.data and not file.data.isspace():
                yield file
            else:
                notes.append(f"Passed over {file.name}, which is empty.")


def _unpacked(name: str, opener: Opener, notes: list[str], depth: int = 0) -> Iterator[File]:
    if depth > MOST_NESTING:
        raise DataError(f"{name} is packed more than {MOST_NESTING} times over. Unpack it.")
    try:
        with opener() as stream:
            data = _read(name, stream)
        archive = zipfile.ZipFile(io.BytesIO(data)) if data.startswith(ZIP) else None
    except _UNREADABLE as error:
        raise DataError(f"Cannot read {name}: {error}") from None
    unpack = _UNPACKERS.get(data[:2]) or _UNPACKERS.get(data[:4])
    if unpack:
        yield from _unpacked(name, partial(unpack, io.BytesIO(data)), notes, depth + 1)
    elif archive and not {"xl/workbook.xml", "mimetype"} & {*archive.namelist()}:
        yield from _folder(f"{name}/", _members(archive), notes, depth + 1)
    elif data[257:262] == b"ustar":
        with tarfile.open(fileobj=io.BytesIO(data)) as tar:
            members: dict[str, Any] = {
                m.name.removeprefix("./"): partial(tar.extractfile, m) for m in tar if m.isfile()
            }
            yield from _folder(f"{name}/", members, notes, depth + 1)
    else:
        yield File(name, data)


def _read(name: str, stream: IO[bytes]) -> bytes:
    data = io.BytesIO()
    while block := stream.read(2**22):
        data.write(block)
        if data.tell() > MOST_BYTES:
            raise DataError(f"{name} holds over 4 GiB. Split it into a folder of files.")
    return data.getvalue()
