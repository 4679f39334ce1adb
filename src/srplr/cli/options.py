"""Arguments that commands share, and one option for every setting."""

import functools
import inspect
from collections.abc import Callable, Collection
from dataclasses import Field, fields
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from srplr.settings import PARTS, Reading, names, read_toml, refuse_unknown

Events = Annotated[
    str,
    Argument(
        metavar="EVENTS", help="A file, folder, glob, s3:// or database address, dataset, or -."
    ),
]
ModelFolder = Annotated[Path, Argument(metavar="DIR", help="A model folder.")]
Items = Annotated[
    str | None, Option("--items", metavar="FILE", help="A table of items' attributes.")
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Quiet = Annotated[bool, Option("--quiet", help="Show no progress.")]
Split = Annotated[str | None, Option(help="leave-one-out (default) or time.")]
Cut = Annotated[str | None, Option(help="For the time split: a date, or a fraction (default 0.9).")]
_Config = Annotated[Path | None, Option(help="A TOML file of settings. Options take precedence.")]

Command = Callable[..., None]


def with_options(*kinds: type, without: Collection[str] = ()) -> Callable[[Command], Command]:
    """Give a command `--config` and an option per field. It gets the chosen ones as `options`."""
    entries = [entry for kind in kinds for entry in fields(kind) if entry.name not in without]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def wrapper(config: Path | None, **arguments: Any) -> None:
            from_file = read_toml(config) if config else {}
            refuse_unknown(
                from_file, names(*PARTS, Reading)
            )  # others of no use here are passed over
            options = {e.name: from_file[e.name] for e in entries if e.name in from_file}
            for entry in entries:
                if (value := arguments.pop(entry.name)) not in (None, []):
                    options[entry.name] = _value(entry, value)
            command(**arguments, options=options)

        own = [p for p in inspect.signature(command).parameters.values() if p.name != "options"]
        added = {"config": _Config} | {entry.name: _annotation(entry) for entry in entries}
        kind = inspect.Parameter.KEYWORD_ONLY
        parameters = own + [
            inspect.Parameter(n, kind, default=None, annotation=a) for n, a in added.items()
        ]
        wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {p.name: p.annotation for p in parameters}
        return wrapper

    return decorate


def split_commas(values: list[str] | None) -> list[str]:
    return [part.strip() for value in values or [] for part in value.split(",") if part.strip()]


def _is_list(entry: Field[Any]) -> bool:
    return entry.default == () or entry.name == "time_column"


def _annotation(entry: Field[Any]) -> Any:
    kind: Any = list[str] if _is_list(entry) else entry.type
    return Annotated[kind | None, Option(help=entry.metadata["description"])]


def _value(entry: Field[Any], value: Any) -> Any:
    if entry.name == "time_column":
        return ",".join(value)
    return split_commas(value) if _is_list(entry) else value
