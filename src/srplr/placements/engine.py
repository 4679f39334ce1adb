"""Requests in the caller's ids to finished lists."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from srplr.data.events import ANONYMOUS, Array, Histories
from srplr.data.live import GivenEvent, LiveLog
from srplr.pipeline.top import NO_ITEM, Lists
from srplr.placements.context import Context
from srplr.placements.lookup import Resolved
from srplr.placements.ranking import rank
from srplr.placements.reasons import Explainer
from srplr.placements.request import Recommendation, Recommendations, Request
from srplr.placements.steering import Steering
from srplr.recipes.state import State

SCORE_DECIMALS = 6


class Engine:
    def __init__(self, state: State, live: LiveLog, earlier: Engine | None = None) -> None:
        self.context: Context = Context(state, live, earlier.context if earlier else None)
        self.pipeline, self.live, self.calibration = state.pipeline, live, state.calibration

    def answer(self, requests: Sequence[Request]) -> list[Recommendations]:
        """Requests that differ only in whom and when they are for are ranked together."""
        groups = defaultdict(list)
        for place, request in enumerate(requests):
            groups[request.options].append(place)
        answers: dict[int, Recommendations] = {}
        for places in groups.values():
            alike = [requests[place] for place in places]
            lists = self.answer_alike(alike, Steering(self.context, alike[0]))
            answers |= zip(places, lists, strict=True)
        return [answers[place] for place in range(len(requests))]

    def answer_alike(
        self, requests: Sequence[Request], steering: Steering
    ) -> list[Recommendations]:
        histories, names = self.histories(requests)
        ranked = rank(self.context, histories, steering)
        confidences = self.confidences(ranked.lists, steering)
        answers = []
        for row, (request, found) in enumerate(zip(requests, names, strict=True)):
            entries = self._entries(ranked.lists[row], histories.unknown_ids)
            if request.explain and entries:
                explainer = Explainer(self.context, steering, histories[row : row + 1])
                items = ranked.lists.items[row, : len(entries)]
                explained = explainer.explain(items, ranked.origins[row])
                for entry, (reasons, details) in zip(entries, explained, strict=True):
                    entry.reasons, entry.details = reasons, details
            answers.append(
                Recommendations(
                    entries,
                    None if confidences is None else float(confidences[row]),
                    self._fallback(request, steering, histories, row, found),
                    list(dict.fromkeys(found.unknown + steering.ignored)),
                    found.understood | steering.understood,
                )
            )
        return answers

    def confidences(self, lists: Lists, steering: Steering) -> Array | None:
        return self.calibration(lists.log_chances).round(4) if steering.keeps_confidence else None

    def histories(self, requests: Sequence[Request]) -> tuple[Histories, list[Resolved]]:
        """Each request's stored and given events, and what the names in it were taken for."""
        codes = (None if r.user is None else self.live.users.code(r.user) for r in requests)
        users = np.array([ANONYMOUS if code is None else code for code in codes], np.int64)
        strangers: dict[str, int] = {}
        given, names = zip(*(self.given(r, strangers) for r in requests), strict=True)
        return self.live.histories(users, given, [r.at for r in requests], [*strangers]), [*names]

    def given(
        self, request: Request, strangers: dict[str, int]
    ) -> tuple[list[GivenEvent], Resolved]:
        """An id that the model has never seen is still the user's own, and so can be repeated.

        It is added to `strangers`. A bare name with spaces is more likely a mistyped title.
        """
        entries, context = request.history, self.context
        found = context.lookup.resolve([entry.item for entry in entries])
        codes = dict(zip(found.places, found.codes, strict=True))
        repeats = not context.mask_seen if request.seen is None else request.seen != "mask"
        for place, (name, time, _) in enumerate(entries if found.unknown and repeats else ()):
            is_id = time is not None or len(name.split()) == 1
            if place not in codes and is_id and not context.lookup.exactly(name):
                code = len(context.catalogue) + len(strangers)
                codes[place] = strangers.setdefault(name.strip(), code)
        return [(codes[p], e.time, e.type) for p, e in enumerate(entries) if p in codes], found

    def _entries(self, row: Lists, unknown_ids: Sequence[str]) -> list[Recommendation]:
        catalogue, scores = self.context.catalogue, row.scores.round(SCORE_DECIMALS).tolist()
        ids = catalogue.ids
        return [
            Recommendation(
                ids[item] if item < len(ids) else unknown_ids[item - len(ids)],
                rank,
                score,
                catalogue.title(item),
                [*catalogue.categories(item)] or None,
            )
            for rank, (item, score) in enumerate(zip(row.items.tolist(), scores, strict=True), 1)
            if item != NO_ITEM
        ]

    def _fallback(
        self, request: Request, steering: Steering, histories: Histories, row: int, found: Resolved
    ) -> str | None:
        items = histories.source.items[histories.starts[row] : histories.ends[row]]
        if steering.has_subject or (len(items) and items.min() < len(self.context.catalogue)):
            return None
        if request.user is not None and histories.users[row] == ANONYMOUS:
            return "popularity: unknown user"
        return (
            f"popularity: {'no known items' if found.unknown or request.cart else 'empty history'}"
        )
