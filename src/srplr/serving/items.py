"""The routes that read and change the catalogue."""

from dataclasses import replace
from functools import partial
from typing import Annotated, Any

from fastapi import FastAPI, Query
from fastapi import Request as Call
from fastapi.responses import Response

from srplr.data.catalogue import Catalogue
from srplr.errors import DataError, RequestError
from srplr.ingest.items import with_items
from srplr.pausing import pause
from srplr.recommender import Recommender
from srplr.serving import schema
from srplr.serving.answers import as_json
from srplr.serving.dimensions import label_dimensions
from srplr.serving.scheduler import Scheduler
from srplr.serving.writer import Writer
from srplr.storage.catch_up import item_rows, runs
from srplr.storage.journal import Entry, Kind


def add_routes(app: FastAPI, scheduler: Scheduler, writer: Writer) -> None:
    @app.get("/items", tags=["Items"])
    async def search(
        call: Call,
        q: Annotated[str, Query(max_length=200, description="Words of a title or id.")] = "",
        k: Annotated[int, Query(ge=1, le=schema.MOST_K, description="How many.")] = 10,
        offset: Annotated[int, Query(ge=0, le=10**9, description="How many to skip.")] = 0,
        ids: Annotated[
            list[str] | None,
            Query(alias="id", max_length=200, description="These items, in place of a search."),
        ] = None,
    ) -> Response:
        """Search items, most popular first, or read the attributes of some."""

        def answer(model: Recommender) -> dict[str, Any]:
            if ids is None:
                found = model.search(q, k, offset)
                return {"items": list(found), "total": found.total}
            codes = [code for code in model._live.catalogue.items.codes(ids).tolist() if code >= 0]
            return {
                "items": [_described(model._live.catalogue, c) for c in codes],
                "total": len(codes),
            }

        return await scheduler.answer(answer, call)

    @app.put("/items", tags=["Items"], response_model=schema.ItemsReceipt)
    async def put_items(body: schema.NewItems, call: Call) -> Response:
        """Add items, or set attributes such as stock and price. The next list reflects them."""
        writer.require_writable()
        entries = [Entry(Kind.ITEM, body=dict(row)) for row in body.items]
        (receipt,) = await scheduler.run([partial(_tried, entries)], call.receive)
        await scheduler.catch_up(await writer.append(entries))
        return as_json(receipt)

    @app.get("/dimensions", tags=["Items"])
    async def dimensions(call: Call) -> Response:
        """What each dimension of a taste stands for: the popular items at its two ends."""
        return await scheduler.answer(lambda model: {"dimensions": label_dimensions(model)}, call)


def _described(catalogue: Catalogue, code: int) -> dict[str, Any]:
    shown = catalogue.title_column, catalogue.category_column
    attributes = {
        name: value
        for name, attribute in catalogue.attributes.items()
        if name not in shown
        and attribute.kind != "vector"
        and (value := catalogue.value(name, code)) is not None
    }
    return {
        "item": catalogue.ids[code],
        "title": catalogue.title(code),
        "categories": catalogue.categories(code),
        "attributes": attributes,
    }


def _tried(entries: list[Entry], model: Recommender) -> dict[str, Any]:
    """What the entries would change. Raises what the model would, before they are acknowledged."""
    before = log = model._live.log
    known = before.catalogue.attributes
    reading = replace(log.reading, items_id_column="item")
    for run in runs(entries):
        try:
            log = with_items(log, item_rows(run), reading)
        except DataError as error:
            raise RequestError("items", str(error)) from None
        if len(log.catalogue.attributes) > max(len(known), schema.MOST_ATTRIBUTES):
            raise RequestError("items", f"Items have {schema.MOST_ATTRIBUTES} attributes at most.")
        pause()
    new = [name for name in log.catalogue.attributes if name not in known]
    added = len(log.catalogue) - len(before.catalogue)
    return {"accepted": len(entries), "new_items": added, "new_attributes": new}
