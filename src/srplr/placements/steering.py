"""Filters, dislikes and queries, as amounts to add to scores before the top k is cut."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from srplr.errors import RequestError
from srplr.logic.expressions import Category, Item, branches, parse
from srplr.pipeline.pipeline import Pipeline
from srplr.placements.lookup import Lookup
from srplr.placements.request import Request

DISLIKE_STRENGTH, QUERY_STRENGTH = 6.0, 3.0  # in nats, for the nearest items
NEAREST = 5
DISLIKE_FOCUS = 4  # a power: without it, one dislike would sweep away all of a person's taste


@dataclass
class Branch:
    """One AND of a query. A request without a query has a single branch with no operands."""

    wanted: list[int] = field(default_factory=list)  # these join the history
    unwanted: list[int] = field(default_factory=list)
    pull: Tensor | None = None  # [items]: towards the AND of the wanted items
    push: Tensor | None = None  # [items]: away from the unwanted ones
    pusher: Tensor | None = None  # [items]: the unwanted item that pushes
    bias: Tensor | None = None  # [items]: everything together


def closeness(model: Pipeline, catalogue: Lookup, items: Iterable[int]) -> Tensor:
    """[items] from 0, for the typical item or one less alike, to 1 for the nearest few.

    Typical means among what people take: against the long tail, all popular items look alike.
    """
    codes = np.array(list(items))
    found = [values for code in codes for values in model.likeness(code).values()]
    if not found:
        return torch.zeros(model.n_items)
    affinity = torch.from_numpy(np.mean(found, axis=0))
    typical = affinity[catalogue.usual_items].median()
    nearest = affinity.topk(min(len(codes) + NEAREST, len(affinity) // 4 + 1)).values[-1]
    if typical >= nearest:  # a few items own most of the events
        typical = affinity.median()
    return ((affinity - typical) / (nearest - typical).clamp(min=1e-6)).clamp(0, 1)


def _strongest_push(model: Pipeline, catalogue: Lookup, items: list[int]) -> tuple[Tensor, Tensor]:
    """The nearest dislike alone lowers an item, so that many weak likenesses do not pile up."""
    strongest, source = torch.zeros(model.n_items), torch.full((model.n_items,), items[0])
    for item in items:
        push = DISLIKE_STRENGTH * closeness(model, catalogue, [item]) ** DISLIKE_FOCUS
        source.masked_fill_(push > strongest, item)
        strongest = torch.maximum(strongest, push)
    return strongest, source


class Steering:
    """The parts of a request that do not depend on whose history it is."""

    def __init__(
        self, model: Pipeline, catalogue: Lookup, request: Request, retired: list[int]
    ) -> None:
        self._model, self._catalogue = model, catalogue
        self.ignored: list[str] = []
        self.dislikes = self._codes(request.dislikes)
        self.branches = [Branch()]
        barred = [*retired, *self.dislikes, *self._codes(request.exclude, every_match=True)]
        only = [
            self._codes(names) for names in (request.allow, request.candidates) if names is not None
        ]
        if request.categories:
            only.append(
                [c for name in request.categories for c in self._members(name, "categories")]
            )
        if not (barred or only or request.query is not None):
            return

        shared = torch.zeros(model.n_items)
        shared[barred] = -torch.inf
        for codes in only:
            shared += self._only(codes)
        if request.query is not None:
            query = parse(request.query) if isinstance(request.query, str) else request.query
            self.branches = [self._branch(literals) for literals in branches(query)]
        shared[[item for branch in self.branches for item in branch.wanted]] = -torch.inf
        for branch in self.branches:
            branch.unwanted = list(dict.fromkeys(branch.unwanted + self.dislikes))
            branch.bias = shared if branch.bias is None else shared + branch.bias
            if branch.wanted:
                branch.pull = QUERY_STRENGTH * closeness(model, catalogue, branch.wanted)
                branch.bias = branch.bias + branch.pull
            if branch.unwanted:
                branch.push, branch.pusher = _strongest_push(model, catalogue, branch.unwanted)
                branch.bias = branch.bias - branch.push
                branch.bias[branch.unwanted] = -torch.inf

    def _codes(self, names: Iterable[str], every_match: bool = False) -> list[int]:
        codes, unknown = resolve(self._catalogue, names, every_match)
        self.ignored += unknown
        return codes

    def _only(self, codes: Iterable[int]) -> Tensor:
        bias = torch.full((self._model.n_items,), -torch.inf)
        bias[list(codes)] = 0
        return bias

    def _members(self, category: str, field_name: str) -> list[int]:
        members = self._catalogue.members(category)
        if members is None:
            hint = self._catalogue.suggestion(category, categories=True)
            raise RequestError(field_name, f"No item has the category '{category}'.{hint}")
        return members.tolist()

    def _branch(self, literals: list[tuple[Item | Category, bool]]) -> Branch:
        items: dict[bool, set[int]] = {True: set(), False: set()}
        bias = torch.zeros(self._model.n_items)
        for operand, wanted in literals:
            name = str(operand.name)
            code = None if isinstance(operand, Category) else self._operand(name)
            if code is not None:
                items[wanted].add(code)
            elif wanted:
                bias += self._only(self._members(name, "query"))
            else:
                bias[self._members(name, "query")] = -torch.inf
        return Branch(sorted(items[True]), sorted(items[False]), bias=bias)  # AND has no order

    def _operand(self, name: str) -> int | None:
        """An item's code, or None for a name that is only a category."""
        catalogue = self._catalogue
        matches, is_category = catalogue.matches(name), catalogue.members(name) is not None
        if not (matches or is_category):
            raise RequestError("query", f"No item is called '{name}'.{catalogue.suggestion(name)}")
        is_id = bool(matches) and catalogue.ids[matches[0]] == name
        if not is_id and len(matches) + is_category > 1:
            choices = [f"the id {catalogue.ids[code]}" for code in matches[:5]]
            choices += [f'category:"{name}"'] * is_category
            raise RequestError("query", f"'{name}' is ambiguous. Write {' or '.join(choices)}.")
        return matches[0] if matches else None


def resolve(
    catalogue: Lookup, names: Iterable[str], every_match: bool = False
) -> tuple[list[int], list[str]]:
    """The codes of the known names, and the names that are unknown or ambiguous."""
    codes, unknown = [], []
    for name in names:
        matches = catalogue.matches(name)
        if len(matches) == 1 or (matches and every_match):
            codes += matches
        else:
            unknown.append(name)
    return codes, unknown
