"""The bodies of the HTTP API, with its limits."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from srplr.errors import RequestError
from srplr.logic.expressions import MOST_CHARACTERS
from srplr.placements.request import MOST_DISLIKES, History, Name, Names, Request

MOST_BODY_BYTES = 2**20
MOST_HISTORY, MOST_K, MOST_LISTED, MOST_BATCH = 1000, 1000, 20_000, 256
MOST_EXPLAINED = 100  # items, in one call


def _limited(name: str, **limits: Any) -> Any:
    field = Request.model_fields[name]
    return Field(field.default, description=field.description, **limits)


class LimitedRequest(Request):
    """Whom to recommend for, and how. Items are named by id or by an unambiguous title."""

    model_config = ConfigDict(title="Request")

    history: Annotated[History, Field(max_length=MOST_HISTORY)] = _limited("history")
    k: int | None = _limited("k", ge=1, le=MOST_K)
    query: str | None = _limited("query", max_length=MOST_CHARACTERS)
    exclude: Names = _limited("exclude", max_length=MOST_LISTED)
    allow: Annotated[Names, Field(max_length=MOST_LISTED)] | None = _limited("allow")
    categories: Names = _limited("categories", max_length=MOST_DISLIKES)
    candidates: Annotated[Names, Field(max_length=MOST_K)] | None = _limited("candidates")

    @model_validator(mode="after")
    def _within_limit(self) -> Self:
        _limit_explained([self])
        return self


class Batch(BaseModel):
    model_config = ConfigDict(extra="forbid")

    requests: list[LimitedRequest] = Field(min_length=1, max_length=MOST_BATCH)

    @model_validator(mode="after")
    def _within_limit(self) -> Self:
        _limit_explained(self.requests)
        return self


class TasteRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    history: Annotated[History, Field(max_length=MOST_HISTORY)] = _limited("history")
    user: Name | None = _limited("user")
    dislikes: Names = _limited("dislikes", max_length=MOST_DISLIKES)


class Problem(BaseModel):
    error: str
    field: str | None = None


def _limit_explained(requests: list[LimitedRequest]) -> None:
    if sum(request.length for request in requests if request.explain) > MOST_EXPLAINED:
        raise RequestError("explain", f"one call explains {MOST_EXPLAINED} items at most")
