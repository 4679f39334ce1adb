"""Commands that ask a saved model."""

import sys
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

import srplr
from srplr.cli import display
from srplr.cli.options import AsJson, ModelFolder
from srplr.errors import RequestError

History = Annotated[
    list[str] | None, Argument(metavar="[ITEM]...", help="A history, oldest first: ids or titles.")
]
Dislikes = Annotated[
    list[str] | None, Option("--dislike", metavar="ITEM", help="Remove an item and lower its like.")
]


def _repeated(name: str, text: str, metavar: str = "ITEM") -> Any:
    return Option(name, metavar=metavar, help=f"{text} May be repeated.")


def _file(name: str) -> Any:
    return Option(f"{name}-file", metavar="FILE", help=f"{name} for each line of a file.")


def listed(names: list[str] | None, file: Path | None) -> list[str] | None:
    """The names from an option and from a file; None if neither was given."""
    if file is None:
        return names or None
    from srplr.ingest.tables import read_text

    return [*(names or ()), *filter(None, map(str.strip, read_text(file).split("\n")))]


def recommend(
    folder: ModelFolder,
    history: History = None,
    user: Annotated[list[str] | None, _repeated("--user", "Use this user's history.", "ID")] = None,
    user_file: Annotated[Path | None, _file("--user")] = None,
    all_users: Annotated[bool, Option("--all-users", help="A list for every user.")] = False,
    k: Annotated[int | None, Option("-k", help="Length of a list (default 10).")] = None,
    exclude: Annotated[list[str] | None, _repeated("--exclude", "Never list this item.")] = None,
    exclude_file: Annotated[Path | None, _file("--exclude")] = None,
    dislikes: Dislikes = None,
    query: Annotated[str | None, Option(help="Such as '(laptop OR tablet) AND NOT mouse'.")] = None,
    allow: Annotated[list[str] | None, _repeated("--allow", "List only such items.")] = None,
    allow_file: Annotated[Path | None, _file("--allow")] = None,
    category: Annotated[
        list[str] | None, _repeated("--category", "List only this category.", "NAME")
    ] = None,
    max_per_category: Annotated[int | None, Option(help="Most items of one category.")] = None,
    candidate: Annotated[
        list[str] | None, _repeated("--candidate", "Rank just such items.")
    ] = None,
    candidate_file: Annotated[Path | None, _file("--candidate")] = None,
    seen: Annotated[
        Literal["keep", "mask"] | None, Option(help="Whether to list seen items.")
    ] = None,
    explain: Annotated[bool, Option("--explain", help="Give reasons.")] = False,
    confidence: Annotated[bool, Option("--confidence", help="Add that column to a table.")] = False,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write CSV or Parquet.")] = None,
    as_json: AsJson = False,
) -> None:
    """Recommend for a history, a query, a user or all users."""
    users = listed(user, user_file)
    if all_users and users is not None:
        raise RequestError("user", "Give --all-users or --user, not both.")
    if out and as_json:
        raise RequestError("out", "Give --out or --json, not both.")
    request: dict[str, Any] = {
        "history": history or (),
        "k": k,
        "exclude": listed(exclude, exclude_file) or (),
        "dislikes": dislikes or (),
        "query": query,
        "allow": listed(allow, allow_file),
        "categories": category or (),
        "max_per_category": max_per_category,
        "candidates": listed(candidate, candidate_file),
        "seen": seen,
        "explain": explain,
    }
    model = srplr.Recommender.load(folder)
    many = all_users or user_file is not None or len(users or ()) > 1
    if not (many or out):
        answer = model.recommend(user=users[0] if users else None, **request)
        if as_json:
            display.print_json(answer.to_dict())
        else:
            print(display.list_text(answer))
    elif as_json:
        _print_json_lines(model, model.state.log.users.ids if users is None else users, request)
    else:
        from srplr.placements import bulk

        parts = model.stream(users if many else users or [""], confidence=confidence, **request)
        if out:
            print(f"Wrote {bulk.write(parts, out):,} rows to {out}.", file=sys.stderr)
        else:
            bulk.write_stream(parts, sys.stdout.buffer)
        for line in display.ignored_lines(model.ignored(**request)):
            print(line, file=sys.stderr)


def _print_json_lines(
    model: "srplr.Recommender", users: list[str], request: dict[str, Any]
) -> None:
    import json

    for start in range(0, len(users), 1024):
        names = users[start : start + 1024]
        answers = model.recommend_many(request | {"user": name} for name in names)
        for name, answer in zip(names, answers, strict=True):
            print(json.dumps({"user": name, **answer.to_dict()}))


def similar(
    folder: ModelFolder,
    item: Annotated[str, Argument(metavar="ITEM", help="An id or a title.")],
    k: Annotated[int, Option("-k", help="Length of the list.")] = 10,
    as_json: AsJson = False,
) -> None:
    """List the items most like one item."""
    answer = srplr.Recommender.load(folder).similar_items(item, k)
    if as_json:
        display.print_json(answer.to_dict())
    else:
        print(display.list_text(answer))


def taste(
    folder: ModelFolder,
    history: History = None,
    user: Annotated[str | None, Option(metavar="ID", help="Use this user's history.")] = None,
    dislikes: Dislikes = None,
) -> None:
    """Print a history's Beta embedding as JSON."""
    model = srplr.Recommender.load(folder)
    display.print_json(model.taste(history or (), user=user, dislikes=dislikes or ()).to_dict())


def info(folder: ModelFolder) -> None:
    """Print a model's sizes and settings as JSON."""
    display.print_json(srplr.Recommender.load(folder).info())
