"""Points at which a long request lets a server answer others, or give the request up."""

from collections.abc import Callable
from contextvars import ContextVar

on_pause: ContextVar[Callable[[], None] | None] = ContextVar("on_pause", default=None)


def pause() -> None:
    """Call between passes over the catalogue, with nothing shared left half changed.

    Other requests and new events may be handled before it returns. Outside a server it is free.
    """
    if (hook := on_pause.get()) is not None:
        hook()
