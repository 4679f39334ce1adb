"""Commands that ask a saved model."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

import srplr
from srplr.cli import display
from srplr.cli.filters import At, Dislikes, Names, from_file, listed, repeated, with_filters
from srplr.cli.options import AsJson, ModelFolder
from srplr.errors import RequestError
from srplr.tabular import printable

if TYPE_CHECKING:
    import pyarrow as pa

History = Annotated[
    Names, Argument(metavar="[ITEM]...", help="A history, oldest first: ids or titles.")
]
OneItem = Annotated[str, Argument(metavar="ITEM", help="An id or a title.")]
OneUser = Annotated[str | None, Option(metavar="ID", help="Use this user's history.")]
Length = Annotated[int, Option("-k", help="Length of the list.")]
Out = Annotated[Path | None, Option(metavar="FILE", help="Write CSV or Parquet.")]
Exact = Annotated[bool, Option("--exact", help="A CSV for programs: change no id or title.")]


@with_filters
def recommend(
    folder: ModelFolder,
    history: History = None,
    user: Annotated[Names, repeated("--user", "Use this user's history.", "ID")] = None,
    user_file: Annotated[Path | None, from_file("--user")] = None,
    all_users: Annotated[bool, Option("--all-users", help="A list for every user.")] = False,
    cart: Annotated[Names, repeated("--cart", "List what goes with this item.")] = None,
    query: Annotated[str | None, Option(help="Such as '(laptop OR tablet) AND NOT mouse'.")] = None,
    exclude_by_user: Annotated[
        Path | None, Option(metavar="FILE", help="Pairs of user and item, such as earlier lists.")
    ] = None,
    confidence: Annotated[bool, Option("--confidence", help="Add that column to a table.")] = False,
    out: Out = None,
    exact: Exact = False,
    as_json: AsJson = False,
    *,
    request: dict[str, Any],
) -> None:
    """Recommend for a history, a cart, a query, a user or all users."""
    users = listed(user, user_file)
    if all_users and users is not None:
        raise RequestError("user", "Give --all-users or --user, not both.")
    model = _load(folder, out, as_json)
    request |= {"query": query}
    request |= _as_typed(model, history=history, cart=cart, dislikes=request["dislikes"])
    many = all_users or user_file is not None or len(users or ()) > 1
    if not (many or out):
        name = users[0] if users else None
        _show(model.recommend_many(_for_each(model, [name], request, exclude_by_user))[0], as_json)
    elif as_json:
        import json

        names = model.state.log.users.ids if users is None else users
        requests = _for_each(model, names, request, exclude_by_user)
        for start in range(0, len(names), 1024):
            part = names[start : start + 1024]
            for name, answer in zip(
                part, model.recommend_many(next(requests) for _ in part), strict=True
            ):
                print(json.dumps({"user": name, **answer.to_dict()}))
    else:
        options: dict[str, Any] = {"confidence": confidence, "exclude_by_user": exclude_by_user}
        _write(model.stream(users if many else users or [""], **options, **request), out, exact)
        for line in display.ignored_lines(model.ignored(**request)):
            print(line, file=sys.stderr)


@with_filters
def similar(
    folder: ModelFolder,
    item: Annotated[str | None, Argument(metavar="ITEM", help="An id or a title.")] = None,
    all_items: Annotated[bool, Option("--all-items", help="A list for every item.")] = False,
    user: OneUser = None,
    out: Out = None,
    exact: Exact = False,
    as_json: AsJson = False,
    *,
    request: dict[str, Any],
) -> None:
    """List the alternatives to one item, or to every item."""
    if all_items == (item is not None):
        raise RequestError("item", "Give either an item or --all-items.")
    if all_items and as_json:
        raise RequestError("out", "--all-items gives a table, not JSON.")
    model = _load(folder, out, as_json)
    typed = _as_typed(model, item=[item] if item is not None else [], dislikes=request["dislikes"])
    request |= {"user": user, "dislikes": typed["dislikes"]}
    if all_items or out:
        _write(_batches(model.similar_all(typed["item"] or None, **request)), out, exact)
    else:
        _show(model.similar_items(typed["item"][0], **request), as_json)


@with_filters
def trending(
    folder: ModelFolder, user: OneUser = None, as_json: AsJson = False, *, request: dict[str, Any]
) -> None:
    """List what is popular now."""
    _show(srplr.Recommender.load(folder).trending(user=user, **request), as_json)


@with_filters
def newest(
    folder: ModelFolder, user: OneUser = None, as_json: AsJson = False, *, request: dict[str, Any]
) -> None:
    """List the newest items."""
    _show(srplr.Recommender.load(folder).newest(user=user, **request), as_json)


def audience(
    folder: ModelFolder,
    item: OneItem,
    k: Length = 10,
    seen: Annotated[
        Literal["keep", "mask", "only"], Option(help="Whether to list users who have the item.")
    ] = "mask",
    at: At = None,
    exclude: Annotated[Names, repeated("--exclude", "Never list this user.", "ID")] = None,
    exclude_file: Annotated[Path | None, from_file("--exclude")] = None,
    out: Out = None,
    exact: Exact = False,
    as_json: AsJson = False,
) -> None:
    """List the users who are most likely to take an item."""
    import pyarrow as pa

    model, excluded = _load(folder, out, as_json), listed(exclude, exclude_file) or ()
    name = _as_typed(model, item=[item])["item"][0]
    answer = model.audience(name, k, seen=seen, at=at, exclude=excluded)
    if as_json:
        display.print_json(answer.to_dict())
    elif out:
        schema = pa.schema({"user": pa.string(), "rank": pa.int64(), "score": pa.float64()})
        _write(_batches(pa.Table.from_pylist(answer.to_dict()["users"], schema)), out, exact)
    else:
        print(display.audience_text(answer))


def search(
    folder: ModelFolder,
    words: Annotated[list[str], Argument(metavar="WORD...", help="Of a title or an id.")],
    k: Length = 10,
    offset: Annotated[int, Option(help="Pass over so many matches.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Find items by title or id."""
    found = srplr.Recommender.load(folder).search(" ".join(words), k, offset)
    if as_json:
        display.print_json({"items": found, "total": found.total})
    else:
        print(display.found_text(found))


def default_where(
    folder: ModelFolder,
    where: Annotated[str, Argument(metavar="FILTER", help="Such as in_stock; '' removes it.")],
) -> None:
    """Store a filter that every list of a model must pass."""
    from srplr.storage.folder import require_model, writing

    require_model(folder)
    with writing(folder):
        model = srplr.Recommender.load(folder)
        model.set_default_where(where)
        model.save(folder)
    print(printable(f"Every list is now filtered by: {where}") if where else "Removed the filter.")


def taste(
    folder: ModelFolder, history: History = None, user: OneUser = None, dislikes: Dislikes = None
) -> None:
    """Print a history's Beta embedding as JSON."""
    model = srplr.Recommender.load(folder)
    typed = _as_typed(model, history=history, dislikes=dislikes)
    display.print_json(model.taste(user=user, **typed).to_dict())


def info(folder: ModelFolder) -> None:
    """Print a model's sizes and settings as JSON."""
    display.print_json(srplr.Recommender.load(folder).info())


def _load(folder: Path, out: Path | None, as_json: bool) -> srplr.Recommender:
    if out and as_json:
        raise RequestError("out", "Give --out or --json, not both.")
    return srplr.Recommender.load(folder)


def _as_typed(model: srplr.Recommender, **fields: Names) -> dict[str, list[str]]:
    """A person who types 300 means the title, unless the other names show that these are ids."""
    names = [name for own in fields.values() for name in own or ()]
    titled = model._engine.context.lookup.meant_as_titles(names)
    return {
        field: [f"title:{name}" if name in titled else name for name in own or ()]
        for field, own in fields.items()
    }


def _for_each(
    model: srplr.Recommender, users: Sequence[Any], request: dict[str, Any], pairs: Path | None
) -> Iterator[dict[str, Any]]:
    context, excluded = model._engine.context, {}
    if pairs:
        from srplr.placements.bulk import exclusions

        excluded = exclusions(pairs, context)
    for user in users:
        own = [context.catalogue.ids[code] for code in excluded.get(user, ())]
        yield request | {"user": user, "exclude": [*request["exclude"], *own]}


def _show(answer: srplr.Recommendations, as_json: bool) -> None:
    if as_json:
        display.print_json(answer.to_dict())
    else:
        print(display.list_text(answer))


def _batches(table: pa.Table) -> Iterator[pa.RecordBatch]:
    import pyarrow as pa

    return iter(table.to_batches() or [pa.RecordBatch.from_pylist([], table.schema)])


def _write(parts: Iterator[pa.RecordBatch], out: Path | None, exact: bool) -> None:
    from srplr.placements import list_files

    def say(line: str) -> None:
        print(printable(line), file=sys.stderr)

    if out:
        say(f"Wrote {list_files.write(parts, out, exact, say):,} rows to {out}.")
    else:
        list_files.write_stream(parts, sys.stdout.buffer, exact=exact, say=say)
