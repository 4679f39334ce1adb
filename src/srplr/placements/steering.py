"""What a request asks for, apart from whom it is for: amounts to add to scores before the cut."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from srplr.data.events import Array, Histories
from srplr.errors import RequestError
from srplr.logic.expressions import Item, Literal, branches, parse
from srplr.pausing import pause
from srplr.placements import operators
from srplr.placements.carts import MODEL_WEIGHT
from srplr.placements.context import Context
from srplr.placements.operands import Soft, meanings, soft_item
from srplr.placements.request import Request

FULL_OPERANDS, FULL_CELLS = 24, 2_000_000  # with more operands, or times items, likeness is quick
LIKES, LIKE_DECAY = 10, 0.85  # the newest liked items protect what is like them from a dislike
FULL_CART, FULL_LIKES = 8, 3  # likeness is also quick for a larger cart, and for older likes


@dataclass
class Branch:
    """One AND of a query. A request without a query has a single branch with no operands."""

    bias: Array | None = None  # [items]; minus infinity bars an item
    wanted: list[Soft] = field(default_factory=list)
    unwanted: list[Soft] = field(default_factory=list)
    repelled: Array | None = None  # [items]: closeness to the nearest unwanted item


class Steering:
    """A score is `model_weight` times the model's log-chance, plus a branch's bias."""

    def __init__(self, context: Context, request: Request) -> None:
        self._context, self.request = context, request
        self.ignored: list[str] = []
        self.understood: dict[str, str] = {}
        self.model_weight, self.source = 1.0, "next"
        self.anchors: list[int] = []  # the cart, or the item whose alternatives are listed
        self.baseline: Array | None = None  # [items]: stands in for the model, without a history
        self.boosts: dict[str, Array] = {}
        self.restricted = False  # whether only items that are known to pass a test are listed
        self._shared: Array | None = None
        self.dislikes = self._codes(request.dislikes)
        literals = self._parsed_query()
        operands = dict.fromkeys(operand for branch in literals for operand, _ in branch)
        count = len(operands) + len(self.dislikes)
        self.quick = count > max(min(FULL_OPERANDS, FULL_CELLS // len(context.catalogue)), 2)
        self._operands, understood = meanings(context, operands, self.quick)
        self.understood |= understood

        self._filter()
        if request.cart:
            self._complete_cart()
        disliked = [soft_item(context, code, self.quick) for code in dict.fromkeys(self.dislikes)]
        common = Branch(self._shared, unwanted=disliked, repelled=self._nearest(disliked, None))
        self.branches = [self._branch(own, common) for own in literals] if literals else [common]
        named = [soft.item for b in self.branches for soft in b.wanted if soft.item is not None]
        for branch in self.branches if named else ():
            branch.bias[named] = -np.inf  # type: ignore[index]

    def without_unwanted(self, histories: Histories) -> Histories:
        """An item that every branch avoids no longer counts as liked."""
        each = ({soft.item for soft in branch.unwanted} for branch in self.branches)
        if not (unwanted := set.intersection(*each) - {None}):
            return histories
        histories = histories.copied()
        source = histories.source
        return histories.select(~(np.isin(source.items, np.array([*unwanted])) & source.liked))

    def closeness_to_likes(self, histories: Histories) -> Array:
        """[B, items]: the mean closeness to each history's newest likes, and to the anchors."""
        closeness = np.zeros((len(histories), len(self._context.catalogue)), np.float32)
        items, real = histories.liked_by_age(2 * LIKES, closeness.shape[1])
        for row, own in enumerate(closeness):
            likes = list(dict.fromkeys(self.anchors + items[row, real[row]].tolist()))[:LIKES]
            weights = LIKE_DECAY ** np.arange(len(likes))
            for age, item in enumerate(likes):
                near = self._context.likeness.neighbours(item, self.quick or age >= FULL_LIKES)
                own[near.items] += np.float32(weights[age] / weights.sum()) * near.closeness
            pause()
        return closeness

    def push(self, branch: Branch, candidates: Array, to_likes: Array) -> Array:
        """[B, P]: what the unwanted items take from each candidate, given a history's likes."""
        assert branch.repelled is not None
        known = candidates.clip(0, len(branch.repelled) - 1)
        liked = np.take_along_axis(to_likes, known, 1)
        if asked := [soft.near.at(known) for soft in branch.wanted if soft.item is not None]:
            liked = np.maximum(liked, np.mean(asked, 0))
        repelled = branch.repelled[known] * (candidates == known)
        if branch.wanted:
            return operators.push_against_pull(repelled, liked)
        push = operators.push(repelled, liked)
        if self.source != "next":  # a cart or an anchor has a pull of its own
            return push
        unwanted = [soft.item for soft in branch.unwanted if soft.item is not None]
        conflict = to_likes[:, unwanted].max(1, keepdims=True)
        return push - operators.hold(liked, self._unpopularity(known), conflict)

    @property
    def has_subject(self) -> bool:
        """Whether the request says what to list, even to someone without a history."""
        asks = any(branch.wanted for branch in self.branches) or self.request.seen == "only"
        return asks or self.source != "next"

    @property
    def keeps_confidence(self) -> bool:
        """The calibration holds for the model's own list. Under a filter it was far too high."""
        request, usual = self.request, "mask" if self._context.mask_seen else "keep"
        rules = request.exclude, request.dislikes, request.boost, request.max_per_category
        reshaped = (
            any(rules) or request.variety or request.new_items or request.max_seen is not None
        )
        return (
            self.source == "next"
            and request.seen in (None, usual)
            and not (self.restricted or reshaped)
        )

    def ranked_by(self, scores: Array, source: str, anchors: Sequence[int] = ()) -> Steering:
        """With these scores [items] in place of the model's."""
        self.model_weight, self.source, self.anchors = 0.0, source, [*anchors]
        for branch in self.branches:
            branch.bias = scores if branch.bias is None else branch.bias + scores
        return self

    def _filter(self) -> None:
        request, conditions = self.request, self._context.conditions
        barred = [*self._context.retired, *self.dislikes, *self._codes(request.exclude, True)]
        if barred:
            self._bias()[barred] = -np.inf
        masks = [
            conditions.mask(self._codes(names))
            for names in (request.allow, request.candidates)
            if names is not None
        ]
        if request.categories:
            members = (conditions.members(name, "categories") for name in set(request.categories))
            masks.append(conditions.mask(np.concatenate([*members])))
        for where in (
            request.where,
            self._context.default_where if request.default_where else None,
        ):
            if where is not None and where != "":
                masks.append(conditions.matching(where, "where"))
        for mask in masks:
            operators.require(self._bias(), mask)
            self.restricted = True
        for where, factor in request.boost.items():
            self.boosts[where] = conditions.matching(where, "boost")
            self._bias()[:] += self.boosts[where] * np.float32(np.log(factor))
        if request.max_per_category and not self._context.catalogue.category_column:
            raise RequestError(
                "max_per_category", "The model has no categories. Fit it with --items."
            )

    def _complete_cart(self) -> None:
        self.anchors = sorted(set(self._codes(self.request.cart)))
        if self.anchors:
            alike = np.zeros(len(self._context.catalogue), np.float32)
            for item in self.anchors:
                near = self._context.likeness.neighbours(item, len(self.anchors) > FULL_CART)
                alike[near.items] += near.closeness / len(self.anchors)
            carts = self._context.counts.carts
            self.baseline = carts.log_shares(len(alike))
            self._bias()[:] += carts.completing(self.anchors, alike) - MODEL_WEIGHT * self.baseline
            self._bias()[self.anchors] = -np.inf
            self.model_weight, self.source, self.restricted = MODEL_WEIGHT, "cart", True

    def _parsed_query(self) -> list[list[Literal]]:
        query = self.request.query
        if query is None:
            return []
        if isinstance(query, str):  # a title such as Pride and Prejudice needs no quotes alone
            is_title = " " in query.strip() and self._context.lookup.is_title(query)
            query = Item(query.strip()) if is_title else parse(query)
        return branches(query)

    def _branch(self, literals: list[Literal], common: Branch) -> Branch:
        n_items = len(self._context.catalogue)
        bias = np.zeros(n_items, np.float32) if common.bias is None else common.bias.copy()
        sides: dict[bool, dict[object, Soft]] = {True: {}, False: {}}
        for operand, wanted in dict.fromkeys(literals):
            meant = self._operands[operand]
            if isinstance(meant, Soft):
                sides[wanted][operand if meant.item is None else meant.item] = meant
            else:
                operators.require(bias, self._context.conditions.test(meant, wanted, "query"))
        pulling, pushing = (sorted(sides[w].values(), key=lambda s: s.label) for w in (True, False))
        floor = operators.pull(np.zeros(1, np.float32))
        if pulling:
            unpopularity = self._context.counts.unpopularity
            bias += floor
            bias[: len(unpopularity)] += unpopularity
        for soft in pulling:
            if soft.members is not None and not len(soft.members):
                raise RequestError("query", f"No item matches '{soft.label}'.")
            items, closeness = soft.membership()
            bias[items] += (operators.pull(closeness) - floor) / len(pulling)
        for soft in pushing:
            if soft.members is not None:  # a set is meant whole, so no like protects from it
                bias[soft.near.items] -= operators.push_set(soft.near.closeness)
            bias[soft.members if soft.item is None else soft.item] = -np.inf
        self.restricted = True
        pause()
        return Branch(
            bias, pulling, common.unwanted + pushing, self._nearest(pushing, common.repelled)
        )

    def _nearest(self, unwanted: Iterable[Soft], so_far: Array | None) -> Array | None:
        """The nearest dislike alone lowers an item, so that many weak likenesses do not pile up."""
        items = [soft.near for soft in unwanted if soft.item is not None]
        if not items:
            return so_far
        repelled = (
            np.zeros(len(self._context.catalogue), np.float32) if so_far is None else so_far.copy()
        )
        for near in items:
            repelled[near.items] = np.maximum(repelled[near.items], near.closeness)
        return repelled

    def _unpopularity(self, items: Array) -> Array:
        stored = self._context.counts.unpopularity
        return stored.take(items, mode="clip") * (items < len(stored))

    def _codes(self, names: Sequence[str], every_match: bool = False) -> list[int]:
        if not names:
            return []
        found = self._context.lookup.resolve(names, every_match=every_match)
        self.ignored += found.unknown
        self.understood |= found.understood
        return found.codes

    def _bias(self) -> Array:
        if self._shared is None:
            self._shared = np.zeros(len(self._context.catalogue), np.float32)
        return self._shared
