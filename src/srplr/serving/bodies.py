"""Reading and checking a JSON body, at a cost to other callers that is bounded."""

import asyncio
from codecs import BOM_UTF8
from collections.abc import Callable, Coroutine, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from fastapi import Request as Call
from fastapi.responses import Response
from fastapi.routing import APIRoute
from pydantic import BaseModel, ValidationError
from pydantic_core import from_json

from srplr.errors import RequestError
from srplr.serving.answers import RefusalError, overloaded

MOST_BODY_BYTES, BODY_SECONDS = 2**20, 10
SMALL_BYTES = 2**14  # such a body is checked at once, and is never refused for want of room
MOST_HELD_BYTES = 2**25  # of the larger ones, together
_HINT = "Send a JSON object, with Content-Type: application/json."
_checker = ThreadPoolExecutor(1)
_large: dict[int, int] = {}  # the bytes so far of each large body in hand


class Route(APIRoute):
    """Hands an endpoint `(body, call)` its body. FastAPI would check it on the event loop."""

    def get_route_handler(self) -> Callable[[Call], Coroutine[Any, Any, Response]]:
        kind = self.endpoint.__annotations__.get("body")
        return super().get_route_handler() if kind is None else partial(self._answer, kind)

    async def _answer(self, kind: type[BaseModel], call: Call) -> Response:
        try:
            data = await _read(call)
            if len(data) <= SMALL_BYTES:
                return await self.endpoint(_checked(kind, data), call)
            body = await asyncio.wrap_future(_checker.submit(_checked, kind, data))
            return await self.endpoint(body, call)
        finally:
            _large.pop(id(call), None)


def invalid(error: Mapping[str, Any], place: tuple[Any, ...]) -> RefusalError:
    """The refusal for one of pydantic's errors."""
    if isinstance(cause := error.get("ctx", {}).get("error"), RequestError):
        place = (*place, cause.field)
    field = ".".join(map(str, place))[:100] or "body"
    message = f"{field}: {error['msg'].removeprefix('Value error, ').rstrip('.')}."
    return RefusalError(422, message if place else f"{message} {_HINT}", field)


async def _read(call: Call) -> bytes:
    headers, data = call.headers, bytearray()
    if int(headers.get("content-length", 0)) > MOST_BODY_BYTES:
        raise _too_large()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            while True:
                message = await call.receive()
                data += message.get("body", b"")
                if len(data) > MOST_BODY_BYTES:
                    raise _too_large()
                if len(data) > SMALL_BYTES:
                    _large[id(call)] = len(data)
                    if sum(_large.values()) > MOST_HELD_BYTES:
                        raise overloaded()
                if not message.get("more_body"):
                    break
    except TimeoutError:
        raise RefusalError(408, f"The body did not arrive in {BODY_SECONDS} s.", "body") from None
    if message["type"] == "http.disconnect":
        raise RefusalError(400, "The body was cut off.", "body")
    # A page of another site can send other types without its browser asking us first.
    media = headers.get("content-type", "").partition(";")[0].strip().lower()
    if not (media.startswith("application/") and media.endswith(("/json", "+json"))):
        raise RefusalError(422, _HINT, "body")
    return bytes(data)


def _checked(kind: type[BaseModel], data: bytes) -> BaseModel:
    try:
        return kind.model_validate(from_json(data.removeprefix(BOM_UTF8)))
    except ValidationError as error:
        first = error.errors(include_url=False, include_input=False)[0]
        raise invalid(first, first["loc"]) from None
    except ValueError as error:
        raise RefusalError(422, f"body: {error}. {_HINT}", "body") from None


def _too_large() -> RefusalError:
    return RefusalError(413, f"A body may have {MOST_BODY_BYTES:,} bytes at most.", "body")
