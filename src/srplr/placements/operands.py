"""What the operands of a query mean in a model: items and sets with neighbours, or exact tests."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from srplr.data.events import Array
from srplr.errors import RequestError
from srplr.logic.expressions import Condition, Item, Operand, Text, quoted
from srplr.pausing import pause
from srplr.placements.context import Context
from srplr.placements.likeness import Neighbours

MOST_SETS, FULL_SETS = 32, 4  # operands that are words or values; with more, likeness is quick
UNLISTED = 0.8  # the closeness to a set of an item that is like its members but is not one


@dataclass(frozen=True, eq=False)
class Soft:
    """An operand that reaches beyond what it names: an item, or the `members` of a set."""

    label: str
    near: Neighbours
    item: int | None = None
    members: Array | None = None

    def membership(self) -> tuple[Array, Array]:
        """Items and their closeness. A set's members come first, the most typical at the top."""
        if self.members is None:
            return self.near.items, self.near.closeness
        items = np.union1d(self.near.items, self.members)
        closeness, is_member = self.near.at(items), np.isin(items, self.members)
        among_members = UNLISTED + (1 - UNLISTED) * closeness
        return items, np.where(is_member, among_members, UNLISTED * closeness)


def soft_item(context: Context, code: int, quick: bool) -> Soft:
    pause()
    return Soft(context.catalogue.label(code), context.likeness.neighbours(code, quick), code)


def meanings(
    context: Context, operands: Collection[Operand], quick: bool
) -> tuple[dict[Operand, Soft | Operand], dict[str, str]]:
    """What each operand means, and the loosely typed names among them with their titles."""
    lookup, meant, names = context.lookup, dict[Operand, Soft | Operand](), dict[Operand, str]()
    for operand in operands:
        name = _item_name(context, operand)
        test = operand if name is None else context.conditions.bare_name(name)
        if name is None or (test is not None and not lookup.exactly(name)):
            meant[operand] = operand if test is None else test
        elif test is not None and (own := context.catalogue.ids[lookup.exactly(name)[0]]) != name:
            choices = f"id:{quoted(own)} or category:{quoted(name)}"
            raise RequestError("query", f"'{name}' is ambiguous. Write {choices}.")
        else:
            names[operand] = name
    found = lookup.resolve(list(names.values()), typed=True)
    for name in found.unknown:
        fault = f"'{name}' is ambiguous" if lookup.exactly(name) else f"No item is called '{name}'"
        raise RequestError("query", f"{fault}.{lookup.suggestion(name)}")
    sets = [operand for operand in meant if _is_set(context, operand)]
    if len(sets) > MOST_SETS:
        raise RequestError("query", f"A query may have {MOST_SETS} words or values at most.")
    for operand in sets:
        meant[operand] = _soft_set(context, operand, quick or len(sets) > FULL_SETS)
    for operand, code in zip(names, found.codes, strict=True):
        meant[operand] = soft_item(context, code, quick)
    return meant, found.understood


def _item_name(context: Context, operand: Operand) -> str | None:
    """An id with a colon in it, as in sku:12, is no test of an attribute."""
    if isinstance(operand, Item):
        return operand.name if isinstance(operand.name, str) else f"id:{operand.name}"
    if not (isinstance(operand, Condition) and operand.relation == ":"):
        return None
    name = f"{operand.attribute}:{operand.value}"
    column = context.conditions.attribute(operand.attribute)
    is_title = operand.attribute == "title" and context.lookup.is_title(operand.value)
    is_id = operand.attribute == "id" or context.lookup.exactly(name)
    return name if is_id or is_title or not column else None


def _is_set(context: Context, operand: Operand) -> bool:
    if isinstance(operand, Condition) and operand.relation == ":":
        column = context.conditions.attribute(operand.attribute) or ""
        return context.catalogue.attributes[column].kind in ("text", "category", "categories")
    return isinstance(operand, Text)


def _soft_set(context: Context, operand: Operand, quick: bool) -> Soft:
    assert isinstance(operand, Text | Condition)
    label = operand.words if isinstance(operand, Text) else operand.value
    members = np.flatnonzero(context.conditions.test(operand, True, "query"))
    pause()
    return Soft(label, context.likeness.like_set(members, quick), members=members)
