"""Settings, typed per part of a model. Plain dataclasses keep --help quick."""

import difflib
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import asdict, fields
from functools import cache
from pathlib import Path
from typing import Any

from srplr.errors import SettingsError
from srplr.settings.declare import setting
from srplr.settings.parts import PARTS
from srplr.settings.reading import Reading

__all__ = ["PARTS", "Reading", "Settings", "names", "read_toml", "separate", "setting", "validated"]


class Settings:
    """The checked settings of a model's parts. `settings.dim` reads the part that declares it.

    `values` may hold settings of other parts, which are passed over. `chosen` are those that the
    user gave: only they carry over to a fit on another log.
    """

    def __init__(
        self,
        parts: Iterable[type],
        values: Mapping[str, Any],
        chosen: Mapping[str, Any] | None = None,
    ) -> None:
        self._values: dict[str, Any] = {}
        for kind in parts:
            own = {name: values[name] for name in names(kind) if name in values}
            self._values |= asdict(validated(kind, own))
        self.chosen = {name: self._values[name] for name in chosen or () if name in self._values}

    def __getattr__(self, name: str) -> Any:
        try:
            return self.__dict__["_values"][name]
        except KeyError:
            raise AttributeError(f"No part of this model has the setting '{name}'.") from None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Settings) and self._values == other._values

    def __repr__(self) -> str:
        return f"Settings({self._values})"

    def get(self, name: str, default: Any = None) -> Any:
        """A setting of a part that the model may lack."""
        return self._values.get(name, default)

    def to_dict(self) -> dict[str, Any]:
        return {k: list(v) if isinstance(v, tuple) else v for k, v in self._values.items()}


def names(*kinds: type) -> list[str]:
    return [entry.name for kind in kinds for entry in fields(kind)]


def validated[T](kind: type[T], values: Mapping[str, Any]) -> T:
    """Build one part's settings, refusing unknown keys and values out of range."""
    from pydantic import ValidationError

    refuse_unknown(values, names(kind))
    lists = {entry.name for entry in fields(kind) if entry.default == ()}  # type: ignore[arg-type]
    values = {
        k: v.split(",") if k in lists and isinstance(v, str) else v for k, v in values.items()
    }
    try:
        built = _adapter(kind).validate_python(values)  # type: ignore[arg-type]
    except ValidationError as error:
        first = error.errors()[0]
        raise SettingsError(f"{first['loc'][0]} = {first['input']!r}: {first['msg']}") from None
    for name, value in vars(built).items():
        if isinstance(value, float) and not abs(value) < float("inf"):
            raise SettingsError(f"{name} = {value}: Input should be a finite number")
    return built


def separate(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Sort options into a model's settings and those of `Reading`."""
    reading = {key: value for key, value in options.items() if key in names(Reading)}
    return {key: value for key, value in options.items() if key not in reading}, reading


def read_toml(path: Path) -> dict[str, Any]:
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise SettingsError(f"{path} is not valid TOML: {error}") from None
    return {key.replace("-", "_"): value for key, value in table.items()}


def refuse_unknown(keys: Iterable[str], known: list[str]) -> None:
    for key in keys:
        if key not in known:
            near = difflib.get_close_matches(key, known, n=1)
            hint = f" Did you mean '{near[0]}'?" if near else ""
            raise SettingsError(f"Unknown setting '{key}'.{hint}")


@cache
def _adapter(kind: type) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(kind)
