"""A request and its answer: the same in Python, on the command line and over HTTP."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    InstanceOf,
    ValidationError,
)
from pydantic.json_schema import SkipJsonSchema

from srplr.errors import RequestError
from srplr.logic.expressions import Expression

MOST_DISLIKES = 200


def _as_text(name: Any) -> Any:
    """Ids are text, but callers often hold them as numbers."""
    name = name.item() if hasattr(name, "item") else name  # a NumPy scalar
    if isinstance(name, float) and name.is_integer() and abs(name) < 2**53:
        name = int(name)
    return str(name) if type(name) is int else name


def _as_list(names: Any) -> Any:
    if isinstance(names, str | int):
        return [names]
    return list(names) if isinstance(names, Iterable) and not isinstance(names, Mapping) else names


Name = Annotated[str, BeforeValidator(_as_text, json_schema_input_type=str | int)]
Names = Annotated[tuple[Name, ...], BeforeValidator(_as_list)]


class Request(BaseModel):
    """Whom to recommend for, and how. Items are named by id or by an unambiguous title."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    history: Names = Field(
        (), description="Items, oldest first. With `user`, they come after theirs."
    )
    user: Name | None = Field(None, description="A user whose stored history to use.")
    k: int | None = Field(None, ge=1, description="Length of the list: 10, or all `candidates`.")
    exclude: Names = Field((), description="Items never to list.")
    dislikes: Names = Field(
        (), max_length=MOST_DISLIKES, description="Remove these and lower their like."
    )
    query: str | SkipJsonSchema[InstanceOf[Expression]] | None = Field(
        None, description='Such as (laptop OR tablet) AND NOT "gaming mouse".'
    )
    allow: Names | None = Field(None, description="List only these items.")
    categories: Names = Field((), description="List only items in one of these categories.")
    max_per_category: int | None = Field(None, ge=1, description="Most items of one category.")
    candidates: Names | None = Field(None, description="Rank just these items.")
    seen: Literal["keep", "mask"] | None = Field(None, description="Override the model's choice.")
    explain: bool = Field(False, description="Give reasons for each item.")

    @classmethod
    def of(cls, fields: "Mapping[str, Any] | Request") -> Self:
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            first = error.errors()[0]
            name = str(first["loc"][0]) if first["loc"] else "request"
            raise RequestError(name, f"{name}: {first['msg']}.") from None

    @property
    def length(self) -> int:
        return self.k or len(self.candidates or ()) or 10


@dataclass(slots=True)
class Reason:
    kind: Literal["event", "rule", "repeat", "dislike", "query", "popular"]
    text: str
    item: str | None = None
    amount: float | None = None  # the served score, minus the score without this cause
    count: int | None = None
    out_of: int | None = None


@dataclass(slots=True)
class Recommendation:
    item: str
    rank: int
    score: float
    title: str | None = None
    categories: list[str] | None = None
    reasons: list[Reason] | None = None


@dataclass(slots=True)
class Recommendations:
    """A ranked list. Iterate over it, or take `ids`."""

    items: list[Recommendation]
    confidence: float | None = None  # the chance that the next item is in the list
    fallback: str | None = None  # why the list is by popularity, if it is
    ignored: list[str] = field(default_factory=list)  # names in the request that are not known

    def __iter__(self) -> Iterator[Recommendation]:
        return iter(self.items)

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, place: int) -> Recommendation:
        return self.items[place]

    @property
    def ids(self) -> list[str]:
        return [entry.item for entry in self.items]

    def to_dict(self) -> dict[str, Any]:
        """The JSON form. An item's or reason's fields that do not apply are left out."""
        return {
            "items": [_present(entry) for entry in self.items],
            "confidence": self.confidence,
            "fallback": self.fallback,
            "ignored": self.ignored,
        }


def _present(entry: Recommendation | Reason) -> dict[str, Any]:
    values = {
        name: value for name in entry.__slots__ if (value := getattr(entry, name)) is not None
    }
    if "reasons" in values:
        values["reasons"] = [_present(reason) for reason in values["reasons"]]
    return values
