"""What every request passes first: host, key and origin. It is also counted here."""

import ipaddress
import secrets
import time
from dataclasses import dataclass
from functools import cache, lru_cache
from urllib.parse import urlsplit

from prometheus_client import CollectorRegistry, Counter, Histogram
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from srplr.serving.answers import RefusalError

PUBLIC = frozenset({"/", "/docs", "/openapi.json", "/health", "/ready"})  # nothing of the model
FILES = ("/static/", "/viewer/")
LISTS = frozenset({"/recommend", "/recommend/batch", "/similar", "/trending", "/new", "/items"})
_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    ),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]
_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)


@dataclass(frozen=True)
class Access:
    local: bool = True  # listening on loopback only
    api_key: str | None = None
    lists_key: str | None = None


def is_loopback(host: str) -> bool:
    try:
        return host.casefold() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def is_write(method: str, path: str) -> bool:
    return method in ("PUT", "DELETE") or path == "/events"


def asks_for_a_list(method: str, path: str) -> bool:
    return path in LISTS and not is_write(method, path)


class Guard:
    def __init__(self, app: ASGIApp, access: Access, registry: CollectorRegistry) -> None:
        self._app, self._access = app, access
        count = Counter("srplr_requests", "Requests.", ["path", "status"], registry=registry)
        seconds = Histogram(
            "srplr_request_seconds",
            "Time to answer.",
            ["path"],
            buckets=_BUCKETS,
            registry=registry,
        )
        self._count, self._seconds = cache(count.labels), cache(seconds.labels)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status = time.perf_counter(), 500

        async def reply(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, message["headers"] = message["status"], [*message["headers"], *_HEADERS]
            await send(message)

        try:
            self._admit(scope["method"], scope["path"], dict(scope["headers"]))
            await self._app(scope, receive, reply)
        except RefusalError as refusal:
            await refusal.response()(scope, receive, reply)
        finally:
            path = getattr(scope.get("route"), "path_format", "other")  # never a caller's text
            self._count(path, status).inc()
            self._seconds(path).observe(time.perf_counter() - started)

    def _admit(self, method: str, path: str, headers: dict[bytes, bytes]) -> None:
        access = self._access
        # A page elsewhere can point its own name at 127.0.0.1, but cannot forge this header.
        if access.local and not _names_loopback(headers.get(b"host", b"")):
            raise RefusalError(400, "This server answers only to a loopback name.", "Host")
        if not access.api_key:
            if is_write(method, path) and _is_cross_origin(headers):
                raise RefusalError(403, "A page of another site may not write here.", "Origin")
            return
        if path in PUBLIC or path.startswith(FILES):
            return
        given = headers.get(b"x-api-key") or headers.get(b"authorization", b"").partition(b" ")[2]
        if secrets.compare_digest(given, access.api_key.encode()):
            return
        if not (access.lists_key and secrets.compare_digest(given, access.lists_key.encode())):
            message = "Wrong key." if given else "Send the API key as a Bearer token."
            raise RefusalError(401, message, "Authorization")
        if not asks_for_a_list(method, path):
            raise RefusalError(403, "This key can only ask for lists.", "Authorization")


@lru_cache(16)
def _names_loopback(host: bytes) -> bool:
    try:
        return is_loopback(urlsplit("//" + host.decode("latin-1")).hostname or "")
    except ValueError:
        return False


def _is_cross_origin(headers: dict[bytes, bytes]) -> bool:
    """Browsers set these headers themselves, and other programs send neither."""
    if headers.get(b"sec-fetch-site", b"none") not in (b"same-origin", b"none"):
        return True
    origin = headers.get(b"origin")
    return origin is not None and origin.partition(b"://")[2] != headers.get(b"host")
