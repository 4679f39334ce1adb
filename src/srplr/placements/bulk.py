"""Lists for many users or items as Arrow tables."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from srplr.data.events import Array
from srplr.data.vocabulary import Id, id_text
from srplr.errors import RequestError
from srplr.pipeline.top import NO_ITEM
from srplr.placements.context import Context
from srplr.placements.engine import SCORE_DECIMALS, Engine
from srplr.placements.ranking import rank
from srplr.placements.request import Request
from srplr.placements.steering import Steering

if TYPE_CHECKING:
    from srplr.placements.api import Placements

BATCH_ROWS = 200_000
Exclusions = Mapping[Id, Iterable[Id]] | str | os.PathLike[str] | Any  # Any: a frame


def user_lists(
    engine: Engine,
    users: Sequence[str] | None,
    request: Request,
    confidence: bool = False,
    excluded: Mapping[str, Array] | None = None,
) -> Iterator[pa.RecordBatch]:
    """Columns user, rank, item and score; title and categories if the model has them; fallback
    if a user is unknown; and confidence on request. `users` None means all.
    """
    _refuse_reasons(request)
    live, steering = engine.live, Steering(engine.context, request)
    names = list(live.users.ids) if users is None else users
    codes = np.arange(len(names)) if users is None else live.users.codes(users)
    given = [e for e in engine.given(request, {})[0] if e[0] < len(engine.context.catalogue)]
    size, described = max(BATCH_ROWS // request.length, 1), _described(engine.context)
    for start in range(0, max(len(codes), 1), size):
        part, own = codes[start : start + size], names[start : start + size]
        if len(described["item"]) < len(engine.context.catalogue):  # events came in meanwhile
            steering, described = Steering(engine.context, request), _described(engine.context)
        histories = live.histories(part, [given] * len(part), request.at)
        barred = [excluded.get(name, codes[:0]) for name in own] if excluded else None
        lists = rank(engine.context, histories, steering, barred).lists
        rows, places = np.nonzero(lists.items != NO_ITEM)
        items = {name: values.take(lists.items[rows, places]) for name, values in described.items()}
        columns: dict[str, Any] = {
            "user": pa.array(own, pa.string()).take(rows),
            "rank": places + 1,
            "item": items.pop("item"),
            "score": lists.scores[rows, places].round(SCORE_DECIMALS),
            **items,
        }
        if confidence:
            chances = None if excluded else engine.confidences(lists, steering)
            columns["confidence"] = (
                pa.nulls(len(rows), pa.float64()) if chances is None else chances[rows]
            )
        if users is not None and not (given or steering.has_subject) and (codes < 0).any():
            columns["fallback"] = histories.lengths[rows] == 0
        yield pa.record_batch(columns)


def similar_lists(
    model: Placements,
    context: Context,
    items: Iterable[Id] | None,
    k: int,
    filters: dict[str, Any],
) -> pa.Table:
    """Columns anchor, rank, item and score, then title and categories if the model has them."""
    _refuse_reasons(Request.of(filters))
    rows: dict[str, list[Any]] = defaultdict(list)
    for anchor in list(context.catalogue.ids) if items is None else items:
        for entry in model.similar_items(anchor, k, **filters):
            for name, value in (
                ("anchor", id_text(anchor)),
                ("rank", entry.rank),
                ("item", entry.item),
                ("score", entry.score),
            ):
                rows[name].append(value)
    kinds = {"anchor": pa.string(), "rank": pa.int64(), "item": pa.string(), "score": pa.float64()}
    codes = context.catalogue.items.codes(rows["item"])
    columns = {name: pa.array(rows[name], kind) for name, kind in kinds.items()}
    return pa.table(columns | {name: v.take(codes) for name, v in _described(context).items()})


def exclusions(given: Exclusions | None, context: Context) -> dict[str, Array]:
    """Each user's excluded item codes."""
    if given is None:
        return {}
    if isinstance(given, Mapping):
        named = {
            id_text(user): Request.of({"exclude": items}).exclude for user, items in given.items()
        }
    else:
        grouped = _pairs(given).group_by("user").aggregate([("item", "list")])
        named = dict(
            zip(grouped["user"].to_pylist(), grouped["item_list"].to_pylist(), strict=True)
        )
    users, items, codes = context.live.users, context.catalogue.items, {}
    for user, names in named.items():
        # Our own CSV puts a ' before an id that looks like a formula.
        user = user.strip() if users.code(user) is not None else user.strip().removeprefix("'")
        names = tuple(n.removeprefix("'") if items.code(n) is None else n for n in names)
        user = user if (code := users.code(user)) is None else users.ids[code]
        codes[user] = np.array(context.lookup.resolve(names, every_match=True).codes, int)
    return codes


def _described(context: Context) -> dict[str, pa.Array]:
    catalogue = context.catalogue
    columns = {"item": catalogue.items.as_array().cast(pa.string())}
    if catalogue.title_column:
        columns["title"] = catalogue.column(catalogue.title_column).cast(pa.string())
    if catalogue.category_column:
        lists = catalogue.column(catalogue.category_column).cast(pa.list_(pa.string()))
        columns["categories"] = pc.binary_join(lists, "|").fill_null("")
    return columns


def _pairs(source: Any) -> pa.Table:
    """The columns user and item of a file or frame, as text."""
    from srplr.ingest.names import USUAL, find
    from srplr.ingest.tables import read_table

    table = read_table(source, keys=["user", "item"])
    names = [find(table.column_names, USUAL[role]) for role in ("user", "item")]
    if None in names:
        raise RequestError("exclude_by_user", "Exclusions by user need the columns user and item.")
    return table.select(names).rename_columns(["user", "item"]).drop_null()


def _refuse_reasons(request: Request) -> None:
    if request.explain:
        raise RequestError("explain", "Reasons do not fit in a table. Ask for lists as JSON.")
