"""The routes that take events in, and that show and delete users."""

import json
import time
from collections import Counter
from typing import Annotated, Any

import numpy as np
from fastapi import FastAPI, Path, Query
from fastapi import Request as Call
from fastapi.responses import Response

from srplr.data.events import MOST_TYPES, TYPE_CODES
from srplr.data.live import LiveLog
from srplr.data.moments import to_datetime
from srplr.errors import DataError, RequestError
from srplr.ingest.observed import observed_events
from srplr.pausing import pause
from srplr.recommender import Recommender
from srplr.serving import schema
from srplr.serving.answers import RefusalError, as_json
from srplr.serving.eraser import Eraser
from srplr.serving.scheduler import Scheduler
from srplr.serving.watcher import LiveModel
from srplr.serving.writer import Writer
from srplr.storage.journal import Entry, Kind

ERASE_SECONDS = 20
SCANNED_USERS = 50_000  # between pauses
User = Annotated[str, Path(pattern=r"\S", max_length=schema.MOST_K, examples=["shopper-3"])]
Count = Annotated[int, Query(ge=1, le=schema.MOST_K, description="How many.")]


def add_routes(
    app: FastAPI, live: LiveModel, scheduler: Scheduler, writer: Writer, eraser: Eraser
) -> None:
    clock = _Clock()

    @app.post("/events", tags=["Users"], response_model=schema.Receipt)
    async def post_events(body: schema.NewEvents, call: Call) -> Response:
        """Take events in. Once answered, they survive a kill and shape the next list."""
        entries, left_out = _entries(body, live.model._live, clock)
        written = await writer.append(entries)
        await scheduler.catch_up(written, events=True)
        retries = written.count(None)
        return as_json(
            {"accepted": len(entries) - retries, "duplicates": retries, "left_out": left_out}
        )

    @app.get("/users", tags=["Users"])
    async def search_users(
        call: Call,
        q: Annotated[str, Query(max_length=200, description="The start of an id.")] = "",
        k: Count = 10,
        offset: Annotated[int, Query(ge=0, le=10**9, description="How many to skip.")] = 0,
    ) -> Response:
        """The ids of stored users."""
        return await scheduler.answer(lambda model: {"users": _users(model, q, k, offset)}, call)

    @app.get("/users/{user:path}", tags=["Users"])
    async def get_user(user: User, call: Call, k: Count = schema.MOST_K) -> Response:
        """A user's last `k` events, oldest first, and their `total`."""
        return await scheduler.answer(lambda model: _history(model, user, k), call)

    @app.delete(
        "/users/{user:path}",
        tags=["Users"],
        response_model=schema.Deleted,
        responses={202: {"model": schema.Deleted, "description": "Still being erased."}},
    )
    async def delete_user(user: User, call: Call) -> Response:
        """Stop serving a user at once, and erase them from the model's files and the journal."""
        writer.require_writable()
        (stored,) = await scheduler.run([lambda model: _stored_id(model, user)], call.receive)
        written = await writer.append([Entry(Kind.DELETION, stored or user.strip())])
        await scheduler.catch_up(written)
        erased = await eraser.erased(written[0] or 0, ERASE_SECONDS)
        return as_json({"known": stored is not None, "erased": erased}, 200 if erased else 202)


class _Clock:
    """Never gives a time twice, as two like events at one time would count as one."""

    _last = 0

    def now(self) -> int:
        self._last = max(time.time_ns() // 1000 * 1000, self._last + 1000)
        return self._last


def _entries(
    body: schema.NewEvents, live: LiveLog, clock: _Clock
) -> tuple[list[Entry], Counter[str]]:
    """The events that the model will take, and how many it would leave out for each reason."""
    log = live.log
    entries, left_out, types, now = [], Counter[str](), set(log.type_names), clock.now()
    for place, event in enumerate(body.events):
        now = now if log.events.baskets else clock.now()
        moment = event.time if log.timed else None
        moment = now if moment is None and log.dated else moment
        fields = {"item": event.item, "time": moment, "type": event.type}
        try:
            kept, reasons = observed_events([{"user": event.user, **fields}], live)
        except DataError as error:  # all but the time has been checked
            field = f"events.{place}.time"
            raise RequestError(field, f"{field}: {str(error).partition(': ')[2]}") from None
        left_out.update(reasons)
        types.update(one.type for one in kept)
        if len(types) > TYPE_CODES:
            raise RequestError(f"events.{place}.type", f"A model has {MOST_TYPES} types at most.")
        # With the event's own fields, so that the lines of one order may share its number.
        label = [event.id] if event.id else [body.id, place] if body.id else None
        receipt = json.dumps([label, event.user, event.item, event.type]) if label else None
        if kept:
            entries.append(Entry(Kind.EVENT, kept[0].user, fields, receipt))
    return entries, left_out


def _users(model: Recommender, start: str, k: int, offset: int) -> list[str]:
    users, found = model._live.users, list[str]()
    for first in range(0, len(users), SCANNED_USERS):
        part = enumerate(users.ids[first : first + SCANNED_USERS], first)
        found += [
            name for code, name in part if name.startswith(start) and code not in users.hidden
        ]
        if len(found) >= offset + k:
            break
        pause()
    return found[offset : offset + k]


def _history(model: Recommender, user: str, k: int) -> dict[str, Any]:
    live = model._live
    if (code := live.users.code(user)) is None:
        raise RefusalError(404, "There is no user with this id.", "user")
    log, histories = live.log, live.histories(np.array([code]))
    start, end, source = int(histories.starts[0]), int(histories.ends[0]), histories.source
    columns = source.items, source.times, source.types, source.liked
    last = zip(*(column[max(start, end - k) : end].tolist() for column in columns), strict=True)
    events = [
        {
            "item": log.items.ids[item],
            "title": log.catalogue.title(item),
            "time": to_datetime(moment) if log.dated else None,
            "type": log.type_names[kind] or None,
            "liked": liked,
        }
        for item, moment, kind, liked in last
    ]
    return {"user": live.users.ids[code], "total": end - start, "events": events}


def _stored_id(model: Recommender, user: str) -> str | None:
    users = model._live.users
    if (code := users.code(user)) is None:
        return None
    if len(users) - len(users.hidden) == 1:
        raise RefusalError(409, "This is the only user. Delete the model folder instead.", "user")
    return users.ids[code]
