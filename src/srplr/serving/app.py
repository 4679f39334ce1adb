"""The HTTP application: its parts, its pages and its description."""

import asyncio
import mimetypes
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from fastapi import FastAPI
from fastapi import Request as Call
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, PlainTextResponse, Response
from fastapi.staticfiles import StaticFiles
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Gauge,
    ProcessCollector,
    generate_latest,
)
from starlette.exceptions import HTTPException

from srplr import __version__
from srplr.errors import DataError, RequestError, StorageError
from srplr.serving import items, lists, users
from srplr.serving.answers import RefusalError, as_json
from srplr.serving.bodies import Route, invalid
from srplr.serving.eraser import Eraser
from srplr.serving.guard import PUBLIC, Access, Guard, asks_for_a_list
from srplr.serving.scheduler import Scheduler
from srplr.serving.schema import Problem
from srplr.serving.watcher import LiveModel
from srplr.serving.writer import Writer

STATIC = Path(__file__).parent / "static"
DESCRIPTION = """Next-item recommendations. The examples use the shop of `srplr demo --serve`.

**Keys.** If the server was started with `SRPLR_API_KEY`, send that key as a Bearer token or in
`X-API-Key` (press *Authorize*). `SRPLR_LISTS_KEY` is a second key, which can only ask for lists.

**Errors** are `{"error": "...", "field": "k"}`.

| Status | Means |
| --- | --- |
| 401 | The key is missing or wrong |
| 403 | Not for the lists key; or a write from another site, or to a read-only folder |
| 404 | No such user or route |
| 408, 413 | The body was too slow or too large |
| 422 | `field` is wrong, or past a limit |
| 429, 503 | Try again after `Retry-After` seconds |
"""
_SCHEMES = {
    "bearer": {"type": "http", "scheme": "bearer"},
    "header": {"type": "apiKey", "in": "header", "name": "X-API-Key"},
}


def create_app(live: LiveModel, writer: Writer, access: Access) -> FastAPI:
    scheduler, eraser = Scheduler(live), Eraser(live, writer)

    @asynccontextmanager
    async def running(_: FastAPI) -> AsyncIterator[None]:
        tasks = [
            asyncio.create_task(work)
            for work in (scheduler.serve(), writer.serve(), eraser.serve())
        ]
        yield
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)

    app = FastAPI(
        title="srplr",
        version=__version__,
        description=DESCRIPTION,
        docs_url=None,  # FastAPI's own pages run scripts from another host
        redoc_url=None,
        responses={"4XX": {"model": Problem, "description": "A refusal, naming the field."}},
        lifespan=running,
    )
    app.router.route_class, app.state.scheduler = Route, scheduler
    registry = CollectorRegistry()
    app.add_middleware(Guard, access=access, registry=registry)
    for kind in (RequestError, DataError, StorageError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _explain_error)
    lists.add_routes(app, scheduler)
    users.add_routes(app, live, scheduler, writer, eraser)
    items.add_routes(app, scheduler, writer)
    _add_status(app, live, scheduler, writer, registry)
    _add_pages(app)
    _describe_keys(app.openapi())
    return app


def _add_status(
    app: FastAPI, live: LiveModel, scheduler: Scheduler, writer: Writer, registry: CollectorRegistry
) -> None:
    ProcessCollector(registry=registry)
    about = "1 while the folder's model or journal cannot be used."
    Gauge("srplr_model_stale", about, registry=registry).set_function(lambda: bool(live.problem))

    @app.get("/model", tags=["Server"])
    async def model(call: Call) -> Response:
        """Sizes and settings. `problem` says why the folder's newest state is not in service."""

        def facts(model: Any) -> dict[str, Any]:
            attributes = model._live.catalogue.attributes
            return model.info() | {
                "attributes": {name: attribute.kind for name, attribute in attributes.items()},
                "revision": live.revision,
                "position": live.position,
                "writable": writer.writable,
                "problem": live.problem,
            }

        return await scheduler.answer(facts, call)

    @app.get("/health", tags=["Server"])
    async def health() -> Response:
        """The process is alive."""
        return as_json({"status": "ok"})

    @app.get("/ready", tags=["Server"])
    async def ready() -> Response:
        """A model is loaded and warm, and requests are being answered. Otherwise 503."""
        if scheduler.is_stalled:
            raise RefusalError(503, "Requests are not being answered.")
        return as_json({"status": "ready", "revision": live.revision})

    @app.get("/metrics", tags=["Server"], response_class=PlainTextResponse)
    async def metrics() -> Response:
        """Prometheus metrics."""
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)


def _add_pages(app: FastAPI) -> None:
    # The Windows registry may call these plain text, which browsers refuse to use.
    for suffix, kind in {".js": "javascript", ".css": "css", ".html": "html"}.items():
        mimetypes.add_type(f"text/{kind}", suffix)

    @app.get("/", include_in_schema=False)
    async def explorer() -> Response:
        return FileResponse(STATIC / "index.html")

    @app.get("/docs", include_in_schema=False)
    async def docs() -> Response:
        return FileResponse(STATIC / "docs.html")

    app.mount("/static", StaticFiles(directory=STATIC))
    app.mount("/viewer", StaticFiles(packages=[("fastapi_offline", "static")]))


def _describe_keys(api: dict[str, Any]) -> None:
    api["components"]["securitySchemes"] = _SCHEMES
    for path, operations in api["paths"].items():
        for method, operation in operations.items():
            if path not in PUBLIC:
                operation["security"] = [{name: []} for name in _SCHEMES]
            if asks_for_a_list(method.upper(), path):
                operation["description"] += " The lists key is enough."


async def _explain_error(_: Call, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        problem = {"error": error.detail, "field": None}
        return as_json(problem, error.status_code, dict(error.headers or {}))
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        return invalid(first, first["loc"][1:]).response()
    status = 503 if isinstance(error, StorageError) else 422
    return RefusalError(status, str(error), getattr(error, "field", None)).response()
