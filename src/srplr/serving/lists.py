"""The routes that give lists."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import groupby
from typing import Annotated, Any

from fastapi import FastAPI, Query
from fastapi import Request as Call
from fastapi.responses import Response

from srplr.placements.request import Recommendations, Request
from srplr.recommender import Recommender
from srplr.serving import schema
from srplr.serving.answers import as_json, encoded
from srplr.serving.jobs import TooLongError
from srplr.serving.scheduler import Scheduler, is_plain


def add_routes(app: FastAPI, scheduler: Scheduler) -> None:
    listing: dict[str, Any] = {"tags": ["Lists"], "response_model": Recommendations}

    @app.post("/recommend", **listing)
    async def recommend(body: schema.ListRequest, call: Call) -> Response:
        """A list for a history, a stored user, a cart or a query."""
        if is_plain(body):
            with suppress(TooLongError):
                return as_json(await scheduler.rank(body))
        return await scheduler.answer(partial(_lists, [body]), call)

    @app.post("/recommend/batch", tags=["Lists"], response_model=schema.Results)
    async def recommend_batch(body: schema.BatchRequest, call: Call) -> Response:
        """`results` holds one list for each of `requests`, in order."""
        steps = [partial(_lists, part) for part in _parts(body.requests, scheduler.together)]
        return as_json(b'{"results":[%b]}' % b",".join(await scheduler.run(steps, call.receive)))

    def placement(path: str, method: str, about: str, sent: Any, queried: Any) -> None:
        async def post(body: sent, call: Call) -> Response:
            return await scheduler.answer(
                lambda model: getattr(model, method)(**body.given).to_dict(), call
            )

        async def get(query: Annotated[queried, Query()], call: Call) -> Response:
            return await post(query, call)

        app.get(path, name=method, description=about, **listing)(get)
        app.post(path, name=method, description=about, **listing)(post)

    about = "The items most like one item, under any of a request's filters."
    placement("/similar", "similar_items", about, schema.SimilarRequest, schema.SimilarQuery)
    filters = schema.Filters, schema.FiltersQuery
    placement("/trending", "trending", "What is popular now.", *filters)
    placement("/new", "newest", "The items that joined the catalogue last.", *filters)

    @app.post("/audience", tags=["Users"])
    async def audience(body: schema.AudienceRequest, call: Call) -> Response:
        """The users most likely to take an item."""
        return await scheduler.answer(lambda model: model.audience(**dict(body)).to_dict(), call)

    @app.post("/taste", tags=["Users"])
    async def taste(body: schema.TasteRequest, call: Call) -> Response:
        """The Beta embedding of a history and its dislikes."""
        return await scheduler.answer(lambda model: model.taste(**dict(body)).to_dict(), call)


def _parts(requests: list[schema.ListRequest], together: int) -> Iterator[list[Any]]:
    """Plain requests in groups that are quick to rank, and each other one alone."""
    for plain, alike in groupby(requests, is_plain):
        run, size = list(alike), together if plain else 1
        yield from (run[start : start + size] for start in range(0, len(run), size))


def _lists(requests: list[Request], model: Recommender) -> bytes:
    return b",".join(encoded(answer.to_dict()) for answer in model.recommend_many(requests))
