"""Why an item is in a list: one or two true sentences, and the measured causes behind them."""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from srplr.data.events import DAY, Array, Histories
from srplr.pausing import pause
from srplr.placements import evidence
from srplr.placements.context import Context
from srplr.placements.request import Reason
from srplr.placements.steering import Branch, Steering

SENTENCES = 2
SUSPECTS, SUSPECTS_AMONG = 3, 200  # items of the history that are tried, of its newest events
SMALLEST_AMOUNT, TELLING_AMOUNT = 0.005, 0.1  # for a detail, and for a sentence
TELLING_CLOSENESS = 0.2
FEWEST_PEOPLE = 5  # no smaller count is quoted, since it could point to someone
FEWEST_DAYS = 21  # of a log in which a week can stand out
POPULAR_SHARE = 0.1  # of the items


class Explainer:
    """Explains the list of one history."""

    def __init__(self, context: Context, steering: Steering, history: Histories) -> None:
        self._context, self._steering, self._catalogue = context, steering, context.catalogue
        self._history = history = steering.without_unwanted(history).copied()
        source = history.source
        self._liked, self._times = source.items[source.liked], source.times[source.liked]

    def explain(self, items: Array, origins: Array) -> list[tuple[list[Reason], list[Reason]]]:
        """The sentences and the details for each item, which came from the branch `origins`."""
        suspects = self._suspects(items) if self._steering.model_weight else []
        effects, explained = self._effects(suspects, items), []
        for item, origin, amounts in zip(items.tolist(), origins, effects.T, strict=False):
            pause()
            branch, order = self._steering.branches[origin], np.argsort(-amounts, kind="stable")
            causes = [(suspects[i], float(amounts[i])) for i in order if suspects[i] != item]
            details = [self._effect(*cause) for cause in causes if abs(cause[1]) > SMALLEST_AMOUNT]
            sentences = list(islice(self._sentences(item, branch, causes), SENTENCES))
            details += self._adjustments(item, branch)
            explained.append((sentences or [self._last_resort(item)], details))
        return explained

    def _suspects(self, items: Array) -> list[int]:
        """The history's newest item, and those that are closest to the listed ones."""
        source = self._history.source
        own = np.array([*dict.fromkeys(source.items[::-1][:SUSPECTS_AMONG].tolist())], int)
        own = own[own < len(self._catalogue)]
        if len(own) <= SUSPECTS:
            return own.tolist()
        votes, recency = np.zeros(len(own)), 0.3 + 0.9 ** np.arange(len(own))
        for item in items[: 4 * SUSPECTS].tolist():
            closeness = self._context.likeness.neighbours(item, True).at(own) * recency
            votes += (closeness / max(closeness.max(), 1e-6)) ** 4
        votes[0] = np.inf
        return own[np.argsort(-votes, kind="stable")[:SUSPECTS]].tolist()

    def _effects(self, suspects: list[int], items: Array) -> Array:
        """[suspects, items]: the score, minus the score with that item taken out of the history."""
        if not suspects:
            return np.zeros((0, len(items)))
        copies = self._history[np.zeros(len(suspects) + 1, int)].copied()
        gone = np.array([*suspects, -1])[copies.source.owners] == copies.source.items
        scores = self._context.pipeline.score(
            copies.select(~gone), np.tile(items, (len(copies), 1))
        )
        return self._steering.model_weight * (scores[-1] - scores[:-1])

    def _sentences(
        self, item: int, branch: Branch, causes: list[tuple[int, float]]
    ) -> Iterator[Reason]:
        """Most telling first. Each is worked out only if there is room for it."""
        if item >= len(self._catalogue):
            yield from self._repeat(item)
            return
        yield from self._asked_for(item, branch)
        yield from self._repeat(item)
        # Without the newest event everything may score less, so a cause must also be related.
        liked = [
            (cause, amount)
            for cause, amount in causes
            if amount > TELLING_AMOUNT and cause in self._liked and self._is_near(cause, item)
        ]
        if liked:
            (cause, amount), ids = liked[0], self._catalogue.ids
            text = f"Because you liked {self._catalogue.label(cause)}"
            yield Reason("event", text, ids[cause], round(amount, 4))
        if self._context.is_new(np.array(item)):
            yield self._novelty(item)
        counts, at = self._context.counts, int(self._history.at[0])
        if self._context.live.log.dated and counts.days >= FEWEST_DAYS:
            people = counts.evidence.people_if_trending(item, at, counts.times)
            if people >= FEWEST_PEOPLE:
                yield Reason("trending", "Trending this week", count=people)
        if liked or self._steering.anchors:
            yield from self._rule(liked[0][0] if liked else self._anchor(item), item, bool(liked))

    def _asked_for(self, item: int, branch: Branch) -> Iterator[Reason]:
        steering, catalogue, code = self._steering, self._catalogue, np.array(item)
        is_similar = steering.source == "similar" and self._is_near(steering.anchors[0], item)
        if is_similar or self._cart_evidence(item).any():
            anchor = self._anchor(item)
            verb = "Similar to" if is_similar else "Goes with"
            kind: Any = steering.source
            yield Reason(kind, f"{verb} {catalogue.label(anchor)}", catalogue.ids[anchor])
        matched = [s for s in branch.wanted if s.members is not None and item in s.members]
        if matched:
            yield Reason("query", "Matches " + " and ".join(f"“{s.label}”" for s in matched))
        near = [
            s for s in branch.wanted if s not in matched and s.near.at(code) > TELLING_CLOSENESS
        ]
        if near:
            labels = (f"what matches “{s.label}”" if s.item is None else s.label for s in near[:3])
            first = near[0].item
            yield Reason(
                "query",
                "Like " + " and ".join(labels),
                None if first is None else catalogue.ids[first],
            )

    def _repeat(self, item: int) -> Iterator[Reason]:
        times = np.unique(self._times[self._liked == item])
        if len(times):
            days = evidence.rhythm(times // DAY) if self._context.live.log.dated else None
            text = (
                "You chose this before" if len(times) == 1 else f"You chose this {len(times)} times"
            )
            if days:
                text = f"You come back to this about every {f'{days} days' if days > 1 else 'day'}"
            yield Reason("repeat", text, count=len(times))

    def _novelty(self, item: int) -> Reason:
        shared = evidence.shared_value(self._catalogue, item, self._liked[-SUSPECTS_AMONG:])
        return Reason(
            "new", f"New, and its {shared[0]} is one you know: {shared[1]}" if shared else "New"
        )

    def _is_near(self, anchor: int, item: int) -> bool:
        near = self._context.likeness.neighbours(anchor, False)
        return bool(near.at(np.array(item)) > TELLING_CLOSENESS)

    def _anchor(self, item: int) -> int:
        """The item whose alternatives are listed, or that of the cart which goes best with this."""
        chances = self._cart_evidence(item)
        return self._steering.anchors[int(chances.argmax()) if len(chances) else 0]

    def _cart_evidence(self, item: int) -> Array:
        return np.array([own[item] if item < len(own) else 0 for own in self._cart_chances])

    def _rule(self, first: int, then: int, in_order: bool) -> Iterator[Reason]:
        facts = self._context.counts.evidence
        count = facts.people_who_followed if in_order else facts.people_with_both
        people, of_all = count(first, then)
        if people >= FEWEST_PEOPLE:
            label = self._catalogue.label(first)
            did = "went on to this" if in_order else "also chose this"
            text = f"{people:,} of the {of_all:,} people who chose {label} {did}"
            yield Reason("rule", text, self._catalogue.ids[first], count=people, out_of=of_all)

    def _last_resort(self, item: int) -> Reason:
        counts = self._context.counts
        people, takers = counts.evidence.takers(item), counts.lift.takers
        if people < FEWEST_PEOPLE:
            return Reason("popular", "Little known so far")
        popular = (
            "Popular: chosen"
            if np.count_nonzero(takers > takers[item]) < POPULAR_SHARE * len(takers)
            else "Chosen"
        )
        return Reason("popular", f"{popular} by {people:,} people", count=people)

    def _effect(self, cause: int, amount: float) -> Reason:
        subject = f"{'' if cause in self._liked else 'Disliking '}{self._catalogue.label(cause)}"
        text = f"{subject} {'raised' if amount > 0 else 'lowered'} it by {abs(amount):.2f}"
        return Reason("event", text, self._catalogue.ids[cause], round(amount, 4))

    def _adjustments(self, item: int, branch: Branch) -> Iterator[Reason]:
        """What the request itself added to the score."""
        if item >= len(self._catalogue):
            return
        for where, matches in self._steering.boosts.items():
            if matches[item]:
                factor = self._steering.request.boost[where]
                yield Reason(
                    "boost", f"Times {factor:g} for {where}", amount=round(np.log(factor), 4)
                )
        code = np.array([[item]])
        if branch.repelled is not None and branch.repelled[item]:
            push = float(self._steering.push(branch, code, self._closeness_to_likes)[0, 0])
            disliked = [soft for soft in branch.unwanted if soft.item is not None]
            if push > SMALLEST_AMOUNT:
                cause = max(disliked, key=lambda soft: soft.near.at(code).item())
                text = f"Disliking {cause.label} lowered it by {push:.2f}"
                yield Reason("dislike", text, self._catalogue.ids[cause.item or 0], round(-push, 4))

    @cached_property
    def _closeness_to_likes(self) -> Array:
        return self._steering.closeness_to_likes(self._history)

    @cached_property
    def _cart_chances(self) -> list[Array]:
        cart = self._steering.anchors if self._steering.source == "cart" else []
        return [self._context.counts.carts.goes_with(item, len(cart)) for item in cart]
