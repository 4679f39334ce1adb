"""The errors that a caller can cause and correct. Each message is one clear statement."""

import re
import shlex
from urllib.parse import unquote

_SECRET = re.compile(
    r"(://[^\s:/@]*:)(\S*)(?=@)|([?&]\w*(?:password|secret|token)\w*=)([^&\s]*)", re.I
)


class SrplrError(Exception):
    """Base of every error that srplr raises on purpose."""

    def __reduce__(self) -> tuple[object, ...]:  # so that any can be sent to another process
        return type(self).__new__, (type(self), *self.args), vars(self)


class DataError(SrplrError, ValueError):
    """A file or frame cannot be read as a log, or cannot serve the purpose."""


class AmbiguousData(DataError):
    """The input can be read in several ways. `options` give the likeliest."""

    def __init__(self, problem: str, options: list[str]) -> None:
        super().__init__(problem, options)
        self.problem, self.options = problem, options

    def __str__(self) -> str:
        return f"{self.problem} If this guess is right, add: {shlex.join(self.options)}"

    def joined(self, other: AmbiguousData) -> AmbiguousData:
        return AmbiguousData(f"{self.problem} {other.problem}", self.options + other.options)


class SettingsError(SrplrError, ValueError):
    """A setting is unknown or out of range."""


class RequestError(SrplrError, ValueError):
    """A request for recommendations is wrong in the named field."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


class StorageError(SrplrError):
    """A model folder cannot be read or written."""


class TrainingError(SrplrError):
    """Training could not go on."""


def without_secrets(text: str, address: str = "") -> str:
    """Without the passwords of any address in it, nor that of `address` anywhere in it."""
    text = _SECRET.sub(r"\1\3***", text)
    for found in _SECRET.finditer(address.replace(" ", "%20")):
        secret = found[2] or found[4] or ""
        for part in (secret, unquote(secret), *re.split(r"[@/:?]", secret)):
            text = re.sub(rf"(?<![^\W_]){re.escape(part)}(?![^\W_])", "***", text) if part else text
    return text
