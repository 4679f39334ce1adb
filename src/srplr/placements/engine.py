"""Requests in the caller's ids to finished lists."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from srplr.data.events import ANONYMOUS, Array, Histories
from srplr.data.live import LiveLog
from srplr.errors import RequestError
from srplr.pipeline.top import NO_ITEM, Lists, top_lists
from srplr.placements.lookup import Lookup
from srplr.placements.reasons import Explainer
from srplr.placements.request import Recommendation, Recommendations, Request
from srplr.placements.steering import Branch, Steering
from srplr.recipes.state import State

SCORE_DECIMALS = 6
CAP_DEPTH = 100  # items looked at beyond k, in each round of applying a cap per category


class Engine:
    def __init__(self, state: State, live: LiveLog) -> None:
        self.pipeline, self.live, self.log = state.pipeline, live, live.log
        self.catalogue = Lookup(live.log)
        self.mask_seen, self.calibration = state.mask_seen, state.calibration
        self.retired = live.log.items.codes(live.catalogue.retired).tolist()
        self.explainer = Explainer(self.pipeline, live.log.events, self.catalogue)

    @torch.inference_mode()
    def steering(self, request: Request) -> Steering:
        return Steering(self.pipeline, self.catalogue, request, self.retired)

    def answer(self, requests: Sequence[Request]) -> list[Recommendations]:
        """Requests that differ only in whom they are for are ranked together."""
        groups = defaultdict(list)
        for place, request in enumerate(requests):
            groups[request.options].append(place)
        answers: dict[int, Recommendations] = {}
        for places in groups.values():
            answers |= zip(places, self._answer_alike([requests[i] for i in places]), strict=True)
        return [answers[place] for place in range(len(requests))]

    def histories(self, requests: Sequence[Request]) -> tuple[Histories, list[list[str]]]:
        """Each request's stored and given events, and the names in it that are not known."""
        codes = (None if r.user is None else self.log.users.code(r.user) for r in requests)
        users = np.array([ANONYMOUS if code is None else code for code in codes])
        size, strangers = len(self.live.catalogue), dict[str, int]()
        given, unknown = [], []
        for request in requests:
            own, missed = [], []
            for name, time, kind in request.history:
                matches = self.catalogue.matches(name)
                if len(matches) != 1:
                    missed.append(name)
                if not (
                    matches or self.mask_seen
                ):  # still the user's own, and so it can be repeated
                    matches = [strangers.setdefault(name.strip(), size + len(strangers))]
                if len(matches) == 1:
                    own.append((matches[0], time, kind))
            given.append(own)
            unknown.append(missed)
        return self.live.histories(users, given, [r.at for r in requests], [*strangers]), unknown

    def stored(self, users: Array) -> Histories:
        """Users' histories by code; ANONYMOUS gives an empty one."""
        return self.live.histories(users)

    def rank(
        self, histories: Histories, request: Request, steering: Steering
    ) -> tuple[Lists, Array]:
        """The lists, and the branch of the query [B, k] that gave each item."""
        parts = [self._rank_branch(histories, request, branch) for branch in steering.branches]
        if len(parts) == 1 and not request.max_per_category:
            return parts[0], np.zeros_like(parts[0].items)
        return self._merge(parts, request)

    def entries(
        self, items: Iterable[int], scores: Array, unknown_ids: Sequence[str] = ()
    ) -> list[Recommendation]:
        catalogue, rounded = self.catalogue, scores.astype(float).round(SCORE_DECIMALS).tolist()
        return [
            Recommendation(
                catalogue.ids[item]
                if item < len(catalogue.ids)
                else unknown_ids[item - len(catalogue.ids)],
                rank,
                score,
                catalogue.title(item),
                [*catalogue.categories(item)] or None,
            )
            for rank, (item, score) in enumerate(zip(items, rounded, strict=True), 1)
            if item != NO_ITEM
        ]

    def _answer_alike(self, requests: list[Request]) -> list[Recommendations]:
        options, steering = requests[0], self.steering(requests[0])
        histories, unknown = self.histories(requests)
        lists, origins = self.rank(histories, options, steering)
        confidences = self.calibration(lists.log_chances).round(4).tolist()
        known = (
            histories.select(histories.source.items < len(self.live.catalogue))
            if histories.unknown_ids
            else histories
        )
        lacking = np.all([_steered(known, b).lengths == 0 for b in steering.branches], axis=0)
        answers = []
        for row, request in enumerate(requests):
            entries = self.entries(
                lists.items[row].tolist(), lists.scores[row], histories.unknown_ids
            )
            for origin in np.unique(origins[row, : len(entries)]) if options.explain else ():
                branch = steering.branches[origin]
                places = np.flatnonzero(origins[row, : len(entries)] == origin)
                history = _steered(histories[row : row + 1], branch)
                reasons = self.explainer.explain(history, branch, lists.items[row, places])
                for place, own in zip(places, reasons, strict=True):
                    entries[place].reasons = own
            stranger = request.user is not None and histories.users[row] == ANONYMOUS
            cause = (
                "unknown user"
                if stranger
                else "no known items"
                if unknown[row]
                else "empty history"
            )
            ignored = list(dict.fromkeys(unknown[row] + steering.ignored))
            fallback = f"popularity: {cause}" if lacking[row] else None
            answers.append(Recommendations(entries, confidences[row], fallback, ignored))
        return answers

    def _rank_branch(self, histories: Histories, request: Request, branch: Branch) -> Lists:
        mask_seen = self.mask_seen if request.seen is None else request.seen == "mask"
        histories, k = _steered(histories, branch), min(request.length, self.pipeline.n_items)

        def top(rows: slice, depth: int, bias: Tensor | None) -> Lists:
            depth = max(depth, len(request.candidates or ()))  # given candidates are all rescored
            return top_lists(
                self.pipeline,
                histories[rows],
                depth,
                [mask_seen],
                None if bias is None else bias.numpy(),
            )[0]

        if not request.max_per_category:
            return top(slice(None), k, branch.bias)[:, :k]
        if not self.log.catalogue.category_column:
            raise RequestError(
                "max_per_category", "The model has no categories. Fit it with --items."
            )
        deep = top(slice(None), max(k, CAP_DEPTH), branch.bias)
        result = Lists.empty(len(histories), k)
        for row in range(len(histories)):
            cap, found, filled = _Cap(self.catalogue, request.max_per_category), deep[row], 0
            bias = (
                torch.zeros(self.pipeline.n_items) if branch.bias is None else branch.bias.clone()
            )
            while True:
                kept = [place for place, item in enumerate(found.items) if cap.admits(item)][
                    : k - filled
                ]
                result[row, filled : filled + len(kept)] = found[kept]
                filled += len(kept)
                if filled == k or not kept or found.items[-1] == NO_ITEM:
                    break
                bias[np.concatenate([found.items, *cap.full_categories()])] = -torch.inf
                found = top(slice(row, row + 1), CAP_DEPTH, bias)[0]
        return result[np.arange(len(histories))[:, None], np.argsort(-result.scores, kind="stable")]

    def _merge(self, parts: list[Lists], request: Request) -> tuple[Lists, Array]:
        """OR: take from the branches in turn, since their scores are on different scales.

        Each branch's r-th item is given the best r-th score of any branch.
        """
        rows, k = parts[0].items.shape
        merged, origins = Lists.empty(rows, k), np.zeros((rows, k), int)
        scores = np.stack([part.scores for part in parts], axis=-1)  # [B, k, branches]
        for row in range(rows):
            cap, filled = _Cap(self.catalogue, request.max_per_category), 0
            for place in range(k):
                for origin in np.argsort(-scores[row, place], kind="stable"):
                    if filled < k and cap.admits(parts[origin].items[row, place]):
                        merged[row, filled], origins[row, filled] = (
                            parts[origin][row, place],
                            origin,
                        )
                        merged.scores[row, filled] = scores[row, place].max()
                        filled += 1
        return merged, origins


class _Cap:
    """Admits each item once, and at most `most` items of any category."""

    def __init__(self, catalogue: Lookup, most: int | None) -> None:
        self._catalogue, self._most = catalogue, most
        self._met, self._counts = {NO_ITEM}, Counter[str]()

    def admits(self, item: int) -> bool:
        if item in self._met:
            return False
        self._met.add(item)
        categories = self._catalogue.category_keys(item)
        if self._most and any(self._counts[name] >= self._most for name in categories):
            return False
        self._counts.update(categories)
        return True

    def full_categories(self) -> list[Array]:
        full = (
            self._catalogue.members(name) for name, n in self._counts.items() if n == self._most
        )
        return [members for members in full if members is not None]


def _steered(histories: Histories, branch: Branch) -> Histories:
    """Without the items that are now unwanted, and with the wanted ones as the newest events."""
    if branch.unwanted:
        histories = histories.copied()
        source = histories.source
        histories = histories.select(~(np.isin(source.items, branch.unwanted) & source.liked))
    return histories.followed_by([branch.wanted] * len(histories)) if branch.wanted else histories
