"""The bodies and answers of the HTTP API, with their limits and examples."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    Json,
    PlainValidator,
    StringConstraints,
    create_model,
    model_validator,
)

from srplr.data.moments import nanoseconds
from srplr.errors import RequestError
from srplr.logic.expressions import MOST_CHARACTERS
from srplr.placements.request import MOST_CART, MOST_DISLIKES, Name, Names, Recommendations, Request

MOST_K, MOST_BATCH = 1000, 256
MOST_EXPLAINED = 100  # items, in one call
MOST_ATTRIBUTES = 100  # of the catalogue, once PUT /items has added its own
MOST_ENTRIES = {
    **dict.fromkeys(["history", "candidates", "events", "items"], 1000),
    **dict.fromkeys(["exclude", "allow"], 20_000),
    **dict.fromkeys(["dislikes", "categories"], MOST_DISLIKES),
    "cart": MOST_CART,
    "requests": MOST_BATCH,
}


def _state_limits(schema: dict[str, Any], body: Any) -> None:
    for name in schema["properties"].keys() & MOST_ENTRIES.keys():
        field = schema["properties"][name]
        field.get("anyOf", [field])[0]["maxItems"] = MOST_ENTRIES[name]
    if examples := EXAMPLES.get(body.__name__):
        schema["examples"] = examples


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", json_schema_extra=_state_limits)

    @model_validator(mode="before")
    @classmethod
    def _within_limits(cls, given: Any) -> Any:
        """First, since checking each entry of an endless list, or wording its errors, is slow."""
        for name, value in given.items() if isinstance(given, dict) else ():
            if name not in cls.__pydantic_fields__:
                raise RequestError(name, "there is no such field")
            most = MOST_ENTRIES.get(name, MOST_K)
            if isinstance(value, list | dict) and len(value) > most:
                raise RequestError(name, f"it may have {most:,} entries at most")
        return given


def _checked_time(time: Any) -> Any:
    nanoseconds(time)
    return time


def _like(name: str, **limits: Any) -> Any:
    field = Request.model_fields[name]
    return Field(field.default, description=field.description, **limits)


Time = Annotated[Any, PlainValidator(_checked_time, json_schema_input_type=float | str)]
Text = Annotated[str, StringConstraints(max_length=MOST_CHARACTERS)]


class ListRequest(Body, Request):
    """Whom to recommend for, and how. Items are named by id or by an unambiguous title."""

    k: int | None = _like("k", ge=1, le=MOST_K)
    query: Text | None = _like("query")
    where: Text | None = _like("where")

    @model_validator(mode="after")
    def _explains_few(self) -> Self:
        _limit_explained([self])
        return self


class BatchRequest(Body):
    requests: list[ListRequest] = Field(min_length=1, fail_fast=True)

    @model_validator(mode="after")
    def _explains_few(self) -> Self:
        _limit_explained(self.requests)
        return self


class _Filters(Body):
    at: Time | None = _like("at")  # left as it was given, for the model to read

    @model_validator(mode="after")
    def _explains_few(self) -> Self:
        _limit_explained([ListRequest.model_construct(**dict(self))])
        return self

    @property
    def given(self) -> dict[str, Any]:
        return {name: value for name, value in self if name in self.model_fields_set}


def _fields(*names: str) -> dict[str, Any]:
    fields = ListRequest.model_fields
    return {name: (fields[name].annotation, fields[name]) for name in names}


_ITEM = Annotated[Name, Field(description="An id or a title.")]
_BOOST = Annotated[Json, Field(description='As JSON: {"margin > 0.4": 1.5}.')]
_FILTERS = [n for n in Request.model_fields if n not in ("history", "cart", "query", "at")]
Filters: Any = create_model("Filters", __base__=_Filters, **_fields(*_FILTERS))
SimilarRequest: Any = create_model("SimilarRequest", __base__=Filters, item=(_ITEM, ...))
FiltersQuery: Any = create_model("FiltersQuery", __base__=Filters, boost=(_BOOST, None))
SimilarQuery: Any = create_model("SimilarQuery", __base__=FiltersQuery, item=(_ITEM, ...))
TasteRequest: Any = create_model(
    "TasteRequest", __base__=Body, **_fields("history", "user", "dislikes")
)


class AudienceRequest(Body):
    item: _ITEM
    k: int = Field(10, ge=1, le=MOST_K, description="How many users.")
    seen: Literal["mask", "keep", "only"] = Field(
        "mask", description="Leave out those who took the item, keep them, or list only them."
    )
    at: Time | None = _like("at")
    exclude: Names = Field((), description="Users never to list.")


def _plain_id(name: str) -> str:
    if not 0 < len(name := name.strip()) <= MOST_K:
        raise ValueError(f"an id has 1 to {MOST_K:,} characters")
    return name


NewId = Annotated[Name, AfterValidator(_plain_id)]
_RETRY = "Any text of yours. Sent again within a day, it is not counted again."


class Event(Body):
    user: NewId
    item: NewId = Field(description="An id. A new one joins the catalogue.")
    time: Time | None = Field(None, description="Epoch seconds or ISO 8601. By default, now.")
    type: NewId | None = Field(None, description="Such as view or buy.")
    id: NewId | None = Field(None, description=_RETRY)


class NewEvents(Body):
    events: list[Event] = Field(fail_fast=True)
    id: NewId | None = Field(None, description=f"Stands for each event's own id. {_RETRY}")


class ItemRow(BaseModel):
    """An id, and the attributes to set. Others keep their values, and null clears one."""

    model_config = ConfigDict(extra="allow")
    item: NewId

    @model_validator(mode="after")
    def _flat(self) -> Self:
        attributes = self.model_extra or {}
        if len(attributes) > MOST_ATTRIBUTES:
            raise ValueError(f"an item has {MOST_ATTRIBUTES} attributes at most")
        for name, value in attributes.items():
            parts = value if isinstance(value, list) else [] if value is None else [value]
            if not name.strip() or not all(isinstance(part, str | int | float) for part in parts):
                raise RequestError(
                    name, "give a name, and text, a number, a flag or a list of them"
                )
        return self


class NewItems(Body):
    items: list[ItemRow] = Field(fail_fast=True)


class Problem(BaseModel):
    error: str
    field: str | None = None


class Results(BaseModel):
    results: list[Recommendations]


class Receipt(BaseModel):
    accepted: int
    duplicates: int = Field(description="Retries, by their `id`.")
    left_out: dict[str, int] = Field(description="By reason, such as that the user was deleted.")


class ItemsReceipt(BaseModel):
    accepted: int
    new_items: int
    new_attributes: list[str] = Field(description="Names that no item had before.")


class Deleted(BaseModel):
    known: bool = Field(description="The model had a history for this user.")
    erased: bool = Field(description="No file holds it any more.")


def _limit_explained(requests: list[ListRequest]) -> None:
    if sum(request.length for request in requests if request.explain) > MOST_EXPLAINED:
        raise RequestError("explain", f"one call explains {MOST_EXPLAINED} items at most")


EXAMPLES: dict[str, list[dict[str, Any]]] = {  # in the ids of `srplr demo`
    "ListRequest": [
        {"history": ["laptop"], "k": 3, "explain": True},
        {"user": "shopper-3", "dislikes": ["tamper"]},
        {"history": [{"item": "tent", "time": "2024-05-01T09:30Z"}], "at": "2024-05-02"},
        {"cart": ["tent", "kettle"], "variety": 0.5},
        {"query": '(laptop OR tablet) AND NOT "gaming mouse"'},
    ],
    "BatchRequest": [{"requests": [{"user": "shopper-3"}, {"history": ["tent"], "k": 3}]}],
    "Filters": [{"k": 5, "categories": ["Camping"]}],
    "SimilarRequest": [{"item": "tent", "k": 5, "exclude": ["kettle"]}],
    "TasteRequest": [{"history": ["tent"], "dislikes": ["tamper"]}],
    "AudienceRequest": [{"item": "tent", "k": 5}],
    "NewEvents": [{"events": [{"user": "ann", "item": "tent", "type": "view", "id": "click-17"}]}],
    "NewItems": [{"items": [{"item": "tent", "price": 79.0, "in_stock": False}]}],
    "Problem": [{"error": "k: Input should be less than or equal to 1000.", "field": "k"}],
}
