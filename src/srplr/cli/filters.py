"""The options that every command for lists shares."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from srplr.errors import RequestError

Command = Callable[..., None]
Names = list[str] | None
Dislikes = Annotated[
    Names, Option("--dislike", metavar="ITEM", help="Remove an item and lower its like.")
]
At = Annotated[str | None, Option(metavar="TIME", help="The moment: ISO 8601 or epoch seconds.")]


def repeated(name: str, text: str, metavar: str = "ITEM") -> Any:
    return Option(name, metavar=metavar, help=f"{text} May be repeated.")


def from_file(name: str) -> Any:
    return Option(f"{name}-file", metavar="FILE", help=f"{name} for each line of a file.")


def listed(names: Names, file: Path | None) -> Names:
    """The names from an option and from a file; None if neither was given."""
    if file is None:
        return names or None
    from srplr.ingest.tables import read_text

    return [*(names or ()), *filter(None, map(str.strip, read_text(file).split("\n")))]


def _request(
    k: Annotated[int | None, Option("-k", help="Length of a list (default 10).")] = None,
    at: At = None,
    exclude: Annotated[Names, repeated("--exclude", "Never list this item.")] = None,
    exclude_file: Annotated[Path | None, from_file("--exclude")] = None,
    dislikes: Dislikes = None,
    allow: Annotated[Names, repeated("--allow", "List only such items.")] = None,
    allow_file: Annotated[Path | None, from_file("--allow")] = None,
    category: Annotated[Names, repeated("--category", "List only this category.", "NAME")] = None,
    max_per_category: Annotated[int | None, Option(help="Most items of one category.")] = None,
    candidate: Annotated[Names, repeated("--candidate", "Rank just such items.")] = None,
    candidate_file: Annotated[Path | None, from_file("--candidate")] = None,
    where: Annotated[str | None, Option(help="Such as 'price < 20 AND in_stock'.")] = None,
    default_where: Annotated[bool, Option(help="Apply the model's own filter as well.")] = True,
    boost: Annotated[
        Names, repeated("--boost", "Such as 'margin > 0.4:1.5'.", "FILTER:FACTOR")
    ] = None,
    seen: Annotated[
        Literal["keep", "mask", "only"] | None, Option(help="Whether to list seen items.")
    ] = None,
    max_seen: Annotated[int | None, Option(help="Most seen items in a list.")] = None,
    variety: Annotated[float, Option(help="From 0 to 1: fewer near-twins.")] = 0.0,
    new_items: Annotated[int, Option(help="Slots kept for new items.")] = 0,
    explain: Annotated[bool, Option("--explain", help="Give reasons.")] = False,
) -> dict[str, Any]:
    return {
        "k": k,
        "at": at,
        "exclude": listed(exclude, exclude_file) or (),
        "dislikes": dislikes or (),
        "allow": listed(allow, allow_file),
        "categories": category or (),
        "max_per_category": max_per_category,
        "candidates": listed(candidate, candidate_file),
        "where": where,
        "default_where": default_where,
        "boost": dict(map(_boost, boost or ())),
        "seen": seen,
        "max_seen": max_seen,
        "variety": variety,
        "new_items": new_items,
        "explain": explain,
    }


def with_filters(command: Command) -> Command:
    """Give a command the options of `_request`. It gets the request's fields as `request`."""
    shared = inspect.signature(_request).parameters

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        request = _request(**{name: arguments.pop(name) for name in shared})
        command(**arguments, request=request)

    own = [p for p in inspect.signature(command).parameters.values() if p.name != "request"]
    parameters = own + [p.replace(kind=p.KEYWORD_ONLY) for p in shared.values()]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {p.name: p.annotation for p in parameters}
    return wrapper


def _boost(text: str) -> tuple[str, float]:
    where, _, factor = text.rpartition(":")
    try:
        return where, float(factor if where else "")
    except ValueError:
        raise RequestError("boost", f"Write --boost FILTER:FACTOR, as in '{text}:1.5'.") from None
