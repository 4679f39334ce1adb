"""What every request passes first: host, key, load and size."""

import asyncio
import ipaddress
import json
import secrets
import time
from typing import Any
from urllib.parse import urlsplit

from prometheus_client import CollectorRegistry, Counter, Histogram
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from srplr.serving.schema import MOST_BODY_BYTES

MOST_IN_FLIGHT = 256
BODY_SECONDS = 10
PROBES = ("/health", "/ready")
PUBLIC = ("/", "/docs", "/openapi.json", *PROBES)  # these, and /static, hold nothing of the model
_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    ),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]
_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)


class RefusalError(Exception):
    def __init__(self, status: int, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.status, self.field = status, field

    def response(self) -> Response:
        headers = {401: {"www-authenticate": "Bearer"}, 429: {"retry-after": "1"}}.get(self.status)
        return as_json({"error": str(self), "field": self.field}, self.status, headers)


def as_json(value: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(json.dumps(value), status, headers, "application/json")


def is_loopback(host: str) -> bool:
    try:
        return host.casefold() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class Guard:
    def __init__(
        self, app: ASGIApp, local: bool, api_key: str | None, registry: CollectorRegistry
    ) -> None:
        self._app, self._local, self._key = app, local, api_key and api_key.encode()
        self._in_flight = 0
        self._count = Counter("srplr_requests", "Requests.", ["path", "status"], registry=registry)
        self._seconds = Histogram(
            "srplr_request_seconds",
            "Time to answer.",
            ["path"],
            buckets=_BUCKETS,
            registry=registry,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status = time.perf_counter(), 500

        async def reply(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, message["headers"] = message["status"], [*message["headers"], *_HEADERS]
            await send(message)

        self._in_flight += 1
        try:
            self._admit(scope)
            await self._app(scope, await _whole_body(receive), reply)
        except RefusalError as refusal:
            await refusal.response()(scope, receive, reply)
        finally:
            self._in_flight -= 1
            path = getattr(scope.get("route"), "path", "other")  # never a caller's own text
            self._count.labels(path, status).inc()
            self._seconds.labels(path).observe(time.perf_counter() - started)

    def _admit(self, scope: Scope) -> None:
        headers, path = dict(scope["headers"]), scope["path"]
        # A page elsewhere can point its own name at 127.0.0.1, but cannot forge this header.
        if self._local and not is_loopback(_hostname(headers.get(b"host", b""))):
            raise RefusalError(400, "This server answers only to a loopback name.", "Host")
        if self._key and path not in PUBLIC and not path.startswith("/static/"):
            given = (
                headers.get(b"x-api-key") or headers.get(b"authorization", b"").partition(b" ")[2]
            )
            if not secrets.compare_digest(given, self._key):
                raise RefusalError(401, "Send the API key as a Bearer token.", "Authorization")
        if self._in_flight > MOST_IN_FLIGHT and path not in PROBES:
            raise overloaded()
        if int(headers.get(b"content-length", 0)) > MOST_BODY_BYTES:
            raise _too_large()


def overloaded() -> RefusalError:
    return RefusalError(429, "The server is overloaded. Try again shortly.")


def _too_large() -> RefusalError:
    return RefusalError(413, f"A body may have {MOST_BODY_BYTES:,} bytes at most.", "body")


def _hostname(header: bytes) -> str:
    try:
        return urlsplit("//" + header.decode("latin-1")).hostname or ""
    except ValueError:
        return ""


async def _whole_body(receive: Receive) -> Receive:
    """Read the body within the limits, and return a channel that delivers it again."""
    body, more = bytearray(), True
    try:
        async with asyncio.timeout(BODY_SECONDS):
            while more:
                message = await receive()
                body += message.get("body", b"")
                more = message.get("more_body", False)
                if len(body) > MOST_BODY_BYTES:
                    raise _too_large()
    except TimeoutError:
        raise RefusalError(408, f"The body did not arrive in {BODY_SECONDS} s.", "body") from None
    pending = [{"type": "http.request", "body": bytes(body)}]

    async def replay() -> Message:
        return pending.pop() if pending else await receive()

    return replay
