"""The routes of the HTTP API."""

from pathlib import Path
from typing import Annotated, Any

import fastapi
from fastapi import FastAPI, Query
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, Response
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
from srplr.errors import RequestError
from srplr.placements.request import Recommendations
from srplr.recommender import Recommender
from srplr.serving.guard import Guard, RefusalError, as_json
from srplr.serving.schema import MOST_K, Batch, LimitedRequest, Problem, TasteRequest
from srplr.serving.watcher import LiveModel
from srplr.serving.worker import Worker

STATIC = Path(__file__).parent / "static"
K = Annotated[int, Query(ge=1, le=MOST_K, description="Length of the list.")]


def create_app(live: LiveModel, local: bool = True, api_key: str | None = None) -> FastAPI:
    problem: dict[str, Any] = {"model": Problem, "description": "A refusal, naming the field."}
    app = FastAPI(
        title="srplr",
        version=__version__,
        docs_url=None,  # FastAPI's own pages run scripts from another host
        redoc_url=None,
        responses={"4XX": problem},
    )
    worker, registry = Worker(live), CollectorRegistry()
    ProcessCollector(registry=registry)
    stale = Gauge(
        "srplr_model_stale", "1 while the folder's model cannot be loaded.", registry=registry
    )
    stale.set_function(lambda: live.problem is not None)
    app.add_middleware(Guard, local=local, api_key=api_key, registry=registry)
    for kind in (RequestError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _explain_error)

    @app.post("/recommend", response_model=Recommendations)
    async def recommend(request: LimitedRequest) -> Response:
        """A list for a history, a stored user or a query."""
        return as_json(await worker.run(request))

    @app.post("/recommend/batch", response_model=dict[str, list[Recommendations]])
    async def recommend_batch(batch: Batch) -> Response:
        """`results` holds one list for each of `requests`, in order."""

        def answer(model: Recommender) -> list[dict[str, Any]]:
            return [one.to_dict() for one in model.recommend_many(batch.requests)]

        return as_json({"results": await worker.run(answer)})

    @app.get("/similar", response_model=Recommendations)
    async def similar(
        item: Annotated[str, Query(description="An id or a title.")], k: K = 10
    ) -> Response:
        """The items most like one item."""
        return as_json(await worker.run(lambda model: model.similar_items(item, k).to_dict()))

    @app.get("/items")
    async def search(
        q: Annotated[str, Query(max_length=200, description="Words of a title or id.")] = "",
        k: K = 10,
    ) -> Response:
        """Search items, most popular first."""
        return as_json({"items": await worker.run(lambda model: model.search(q, k))})

    @app.post("/taste")
    async def taste(request: TasteRequest) -> Response:
        """The Beta embedding of a history and its dislikes."""
        return as_json(await worker.run(lambda model: model.taste(**dict(request)).to_dict()))

    @app.get("/model")
    async def model_information() -> Response:
        """Sizes and settings. `problem` says why a newer model in the folder is not in service."""
        return as_json(live.model.info() | {"revision": live.revision, "problem": live.problem})

    @app.get("/health")
    async def health() -> Response:
        """The process is alive."""
        return as_json({"status": "ok"})

    @app.get("/ready")
    async def ready() -> Response:
        """A model is loaded and warm. The port opens only then."""
        return as_json({"status": "ready", "revision": live.revision})

    @app.get("/metrics", response_class=fastapi.responses.PlainTextResponse)
    async def metrics() -> Response:
        """Prometheus metrics."""
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/", include_in_schema=False)
    async def explorer() -> Response:
        return FileResponse(STATIC / "index.html")

    @app.get("/docs", include_in_schema=False)
    async def docs() -> Response:
        return FileResponse(STATIC / "docs.html")

    app.mount("/static", StaticFiles(directory=STATIC))
    return app


async def _explain_error(_: fastapi.Request, error: Exception) -> Response:
    if isinstance(error, RequestError):
        return RefusalError(422, str(error), error.field).response()
    if isinstance(error, HTTPException):
        problem = {"error": error.detail, "field": "body" if error.status_code == 400 else None}
        return as_json(problem, error.status_code, dict(error.headers or {}))
    assert isinstance(error, RequestValidationError)
    first = error.errors()[0]
    place = [] if first["type"] == "json_invalid" else list(first["loc"][1:])
    if isinstance(cause := first.get("ctx", {}).get("error"), RequestError):
        place.append(cause.field)
    field = ".".join(map(str, place))[:100] or "body"
    hint = "" if place else " Send a JSON object, with Content-Type: application/json."
    return RefusalError(422, f"{field}: {first['msg']}.{hint}", field).response()
