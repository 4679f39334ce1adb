"""The errors that a caller can cause and correct. Each message is one clear statement."""


class SrplrError(Exception):
    """Base of every error that srplr raises on purpose."""


class DataError(SrplrError, ValueError):
    """A file or frame cannot be read as a log, or cannot serve the purpose."""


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
