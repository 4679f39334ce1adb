"""JSON answers, and refusals that name their cause."""

import asyncio
from collections.abc import Iterable
from typing import Any

from pydantic_core import to_json
from starlette.responses import Response

_HEADERS = {
    401: {"www-authenticate": "Bearer"},
    408: {"connection": "close"},
    429: {"retry-after": "1"},
    503: {"retry-after": "1"},
}


class RefusalError(Exception):
    def __init__(self, status: int, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.status, self.field = status, field

    def response(self) -> Response:
        problem = {"error": str(self), "field": self.field}
        return as_json(problem, self.status, _HEADERS.get(self.status))


def overloaded() -> RefusalError:
    return RefusalError(429, "The server is overloaded. Try again shortly.")


def settle(futures: Iterable[asyncio.Future[Any]], outcomes: Iterable[Any]) -> None:
    """Give each caller who still waits their result, or their exception."""
    for future, outcome in zip(futures, outcomes, strict=True):
        if not future.done():
            (future.set_exception if isinstance(outcome, Exception) else future.set_result)(outcome)


def encoded(value: Any) -> bytes:
    return value if isinstance(value, bytes) else to_json(value, inf_nan_mode="null")


def as_json(value: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(encoded(value), status, headers, "application/json")
