"""A request and its answer: the same in Python, on the command line and over HTTP."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from typing import Annotated, Any, Literal, NamedTuple, NotRequired, Self, TypedDict

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    InstanceOf,
    PlainValidator,
    ValidationError,
)
from pydantic.json_schema import SkipJsonSchema

from srplr.data.moments import nanoseconds
from srplr.errors import RequestError
from srplr.logic.expressions import Expression

MOST_DISLIKES, MOST_CART, MOST_BOOSTS, MOST_FACTOR = 200, 200, 16, 1000.0
PERSONAL = ("history", "user", "at")  # requests that differ only in these are ranked together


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


class Entry(NamedTuple):
    """One event of a request's history."""

    item: str
    time: int | None = None  # nanoseconds since 1970
    type: str | None = None


class HistoryEvent(TypedDict):
    """An event with its time, in epoch seconds or ISO 8601. Events at one time are one basket."""

    item: str | int
    time: NotRequired[float | str | None]
    type: NotRequired[str | None]


def _as_entry(given: Any) -> Entry:
    if type(given) is str:
        return Entry(given)
    if isinstance(given, Entry):
        return given
    item, time, kind = given, None, None
    if type(given) is dict or isinstance(given, Mapping):
        if "item" not in given or not given.keys() <= _EVENT_KEYS:
            raise ValueError('an event has the key "item", and may have "time" and "type"')
        item, time, kind = given["item"], given.get("time"), given.get("type")
    if type(item) is not str and not isinstance(item := _as_text(item), str):
        raise ValueError("an item is named by text or a whole number")
    if kind is not None and not isinstance(kind := _as_text(kind), str):
        raise ValueError("an event's type is text")
    return Entry(item, None if time is None else nanoseconds(time), kind)


def _as_entries(given: Any) -> tuple[Entry, ...]:
    """By hand, since a replay sends millions of entries and a union of models is far slower."""
    entries = [given] if isinstance(given, Entry) else _as_list(given)
    if not isinstance(entries, list):
        raise ValueError("give a list of items or events")
    return tuple(map(_as_entry, entries))


_EVENT_KEYS = frozenset(Entry._fields)
History = Annotated[
    tuple[Entry, ...],
    PlainValidator(_as_entries, json_schema_input_type=list[str | int | HistoryEvent]),
]
Moment = Annotated[int, PlainValidator(nanoseconds, json_schema_input_type=float | str)]
Factor = Annotated[float, Field(ge=1 / MOST_FACTOR, le=MOST_FACTOR)]


class Request(BaseModel):
    """Whom to recommend for, and how. Items are named by id or by an unambiguous title."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    history: History = Field(
        (), description="Items or events, oldest first. With `user`, they come after theirs."
    )
    user: Name | None = Field(None, description="A user whose stored history to use.")
    at: Moment | None = Field(None, description="The moment asked for: epoch seconds or ISO 8601.")
    cart: Names = Field(
        (), max_length=MOST_CART, description="List what goes with these, given in any order."
    )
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
    seen: Literal["keep", "mask", "only"] | None = Field(
        None, description="List the user's own items too, leave them out, or list only them."
    )
    max_seen: int | None = Field(None, ge=0, description="Most items that the user already has.")
    where: str | SkipJsonSchema[InstanceOf[Expression]] | None = Field(
        None, description="A filter on attributes, such as price < 20 AND in_stock."
    )
    default_where: bool = Field(True, description="Apply the model's own filter as well.")
    boost: dict[str, Factor] = Field(
        {}, max_length=MOST_BOOSTS, description='Factors by filter, such as {"margin > 0.4": 1.5}.'
    )
    variety: float = Field(0.0, ge=0, le=1, description="From 0 to 1: fewer near-twins.")
    new_items: int = Field(
        0, ge=0, description="Slots kept for items without events, or only just launched."
    )
    explain: bool = Field(False, description="Give reasons for each item.")

    @classmethod
    def of(cls, fields: Mapping[str, Any] | Request) -> Self:
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            first = error.errors()[0]
            name = str(first["loc"][0]) if first["loc"] else "request"
            cause = first["msg"].removeprefix("Value error, ")
            raise RequestError(name, f"{name}: {cause}.") from None

    @property
    def options(self) -> tuple[Any, ...]:
        """Everything but whom and when the request is for, as a hashable value."""
        return tuple(
            tuple(value.items()) if name == "boost" else value
            for name, value in vars(self).items()
            if name not in PERSONAL
        )

    @property
    def length(self) -> int:
        return self.k or len(self.candidates or ()) or 10


@dataclass(slots=True)
class Reason:
    kind: Literal[
        "event", "rule", "repeat", "dislike", "query", "popular",
        "trending", "new", "cart", "similar", "boost",
    ]  # fmt: skip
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
    reasons: list[Reason] | None = None  # one or two sentences for the person who gets the list
    details: list[Reason] | None = None  # the causes that were measured, with their amounts


@dataclass(slots=True)
class Recommendations:
    """A ranked list. Iterate over it, or take `ids`."""

    items: list[Recommendation]
    confidence: float | None = None  # the chance that the next item is in it, if that is known
    fallback: str | None = None  # why the list is by popularity, if it is
    ignored: list[str] = field(default_factory=list)  # names in the request that are not known
    understood: dict[str, str] = field(default_factory=dict)  # loose names, and the titles meant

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
        } | ({"understood": self.understood} if self.understood else {})


@dataclass(slots=True)
class Member:
    user: str
    rank: int
    score: float


@dataclass(slots=True)
class Audience:
    """Users, the most likely to take `item` first. Iterate over it, or take `ids`."""

    item: str
    users: list[Member]

    def __iter__(self) -> Iterator[Member]:
        return iter(self.users)

    def __len__(self) -> int:
        return len(self.users)

    @property
    def ids(self) -> list[str]:
        return [member.user for member in self.users]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


class Found(list[dict[str, Any]]):
    """One page of a search. `total` counts the matches on all pages."""

    total = 0


def _present(entry: Recommendation | Reason) -> dict[str, Any]:
    values = {
        name: value for name in entry.__slots__ if (value := getattr(entry, name)) is not None
    }
    for name in values.keys() & {"reasons", "details"}:
        values[name] = [_present(reason) for reason in values[name]]
    return values
