"""The methods of `Recommender` that ask a fitted model for lists."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from srplr.data.events import ANONYMOUS
from srplr.data.vocabulary import Id
from srplr.errors import RequestError
from srplr.logic import Beta
from srplr.pipeline.top import NO_ITEM, top_lists
from srplr.placements.audience import Seen, audience
from srplr.placements.engine import SCORE_DECIMALS, Engine
from srplr.placements.request import Audience, Found, Member, Recommendations, Request
from srplr.placements.steering import Steering

if TYPE_CHECKING:
    import pyarrow as pa

    from srplr.placements.bulk import Exclusions

TRENDING_DEPTH, UNRANKED = 300, -30.0  # beyond so many, items follow by their prior, this far below


class Placements:
    @property
    def _engine(self) -> Engine:
        raise NotImplementedError

    @property
    def _model_name(self) -> str:
        raise NotImplementedError

    def recommend(self, history: Iterable[Any] = (), **request: Any) -> Recommendations:
        """A list for a history (oldest first), a stored `user`, a `cart` or a `query`.

        `request` takes the other fields of `Request`.
        """
        return self.recommend_many([{"history": history, **request}])[0]

    def recommend_many(
        self, requests: Iterable[Request | Mapping[str, Any]]
    ) -> list[Recommendations]:
        """Answer several requests at once, which is faster than one by one."""
        return self._engine.answer([Request.of(request) for request in requests])

    def recommend_all(self, users: Iterable[Id] | None = None, **options: Any) -> "pa.Table":
        """One table of lists for the given users, or for all. See `stream` for the options."""
        import pyarrow as pa

        return pa.Table.from_batches(self.stream(users, **options))

    def stream(
        self,
        users: Iterable[Id] | None = None,
        *,
        confidence: bool = False,
        exclude_by_user: "Exclusions | None" = None,
        **request: Any,
    ) -> "Iterator[pa.RecordBatch]":
        """Batches with the columns user, rank, item and score, in constant memory.

        `exclude_by_user` maps users to items that they must not get. It may also be a table or a
        file with the columns user and item, such as the lists that were sent last time.
        """
        from srplr.placements import bulk

        names = None if users is None else _names(users, "users")
        excluded = bulk.exclusions(exclude_by_user, self._engine.context)
        return bulk.user_lists(self._engine, names, Request.of(request), confidence, excluded)

    def ignored(self, **request: Any) -> list[str]:
        """The item names in a request that the model does not know."""
        engine, asked = self._engine, Request.of(request)
        return engine.given(asked, {})[1].unknown + Steering(engine.context, asked).ignored

    def similar_items(self, item: Id, k: int = 10, **filters: Any) -> Recommendations:
        """Alternatives to one item, by behaviour and content. `filters` are a request's fields."""
        engine, (code, understood) = self._engine, self._one_item(item)
        request, steering = self._filtered(filters, k)
        steering.understood |= understood
        likeness = engine.context.likeness.alternatives(code)
        if known := likeness.max() > 0:
            steering.ranked_by(likeness, "similar", [code])
        else:
            counts = engine.context.lookup.popularity(np.arange(len(likeness)))
            steering.ranked_by(likeness + np.log1p(counts, dtype=np.float32), "popular")
        answer = engine.answer_alike([request], steering)[0]
        answer.fallback = None if known else "popularity: nothing is known to be like the item"
        return answer

    def similar_all(
        self, items: Iterable[Id] | None = None, k: int = 10, **filters: Any
    ) -> "pa.Table":
        """One table of alternatives to the given items, or to all: anchor, rank, item, score."""
        from srplr.placements.bulk import similar_lists

        return similar_lists(self, self._engine.context, items, k, filters)

    def trending(self, k: int = 10, **filters: Any) -> Recommendations:
        """What a new visitor is likeliest to take now. A `user` counts only for `seen`."""
        engine, (request, steering) = self._engine, self._filtered(filters, k)
        nobody = engine.live.histories(np.array([ANONYMOUS]), at=request.at)
        depth, bias = max(TRENDING_DEPTH, 2 * request.length), steering.branches[0].bias
        best = top_lists(engine.pipeline, nobody, depth, [False], bias)[0][0]
        scores = (
            engine.pipeline.scoring(nobody).prior[0, : len(engine.context.catalogue)] + UNRANKED
        )
        scores[best.items[best.items != NO_ITEM]] = best.log_chances[best.items != NO_ITEM]
        return engine.answer_alike([request], steering.ranked_by(scores, "trending"))[0]

    def newest(self, k: int = 10, **filters: Any) -> Recommendations:
        """Items without events, then the latest launches. The score is minus the age in days."""
        engine, (request, steering) = self._engine, self._filtered(filters, k)
        return engine.answer_alike(
            [request], steering.ranked_by(0 - engine.context.ages(), "newest")
        )[0]

    def audience(
        self,
        item: Id,
        k: int = 10,
        *,
        seen: Seen | None = "mask",
        at: Any = None,
        exclude: Iterable[Id] = (),
    ) -> Audience:
        """The users most likely to take an item, but for those in `exclude`.

        By default they are among those who have not taken it; `seen` may be "keep" or "only".
        """
        context, code = self._engine.context, self._one_item(item)[0]
        request = Request.of({"k": k, "seen": seen, "at": at})
        excluded = context.live.users.codes(_names(exclude, "exclude"))
        users, scores = audience(
            context,
            code,
            request.length,
            request.seen or "mask",
            request.at,
            excluded[excluded >= 0],
        )
        ids, rounded = context.live.users.ids, scores.round(SCORE_DECIMALS).tolist()
        ranked = enumerate(zip(users.tolist(), rounded, strict=True), 1)
        members = [Member(ids[user], rank, score) for rank, (user, score) in ranked]
        return Audience(context.catalogue.ids[code], members)

    def search(self, text: str, k: int = 10, offset: int = 0) -> Found:
        """Items whose title or id has every word of the text: exact ones, then the most taken."""
        for name, value in (("k", k), ("offset", offset)):
            if value < 0:
                raise RequestError(name, f"{name} cannot be negative.")
        context = self._engine.context
        codes, catalogue = context.lookup.search(str(text)), context.catalogue
        page = Found(
            {
                "item": catalogue.ids[c],
                "title": catalogue.title(c),
                "categories": catalogue.categories(c),
            }
            for c in codes[offset : offset + k]
        )
        page.total = len(codes)
        return page

    @torch.inference_mode()
    def taste(
        self, history: Iterable[Id] = (), *, user: Id | None = None, dislikes: Iterable[Id] = ()
    ) -> Beta:
        """The AND of the history and of NOT each dislike. See its `mean` and `concentration`."""
        request = Request.of(
            {"history": history, "user": user, "dislikes": dislikes, "seen": "mask"}
        )
        engine = self._engine
        negated = engine.context.lookup.resolve(request.dislikes).codes
        histories = engine.histories([request])[0].followed_by([negated], liked=False)
        if not histories.lengths[0]:
            raise RequestError("history", "A taste needs at least one known item.")
        taste = engine.pipeline.taste(histories)
        if taste is None:
            raise RequestError("history", f"The model '{self._model_name}' has no Beta logic.")
        return Beta(taste.alpha[0].cpu(), taste.beta[0].cpu())

    def _one_item(self, item: Id) -> tuple[int, dict[str, str]]:
        lookup, (name,) = self._engine.context.lookup, _names([item], "item")
        found = lookup.resolve([name])
        if found.unknown:
            raise RequestError(
                "item", f"No single item is called '{name}'.{lookup.suggestion(name)}"
            )
        return found.codes[0], found.understood

    def _filtered(self, filters: Mapping[str, Any], k: int | None) -> tuple[Request, Steering]:
        request = Request.of({**filters, "k": k})
        if request.cart:
            raise RequestError("cart", "A cart has a list of its own. Ask `recommend` for it.")
        return request, Steering(self._engine.context, request)


def _names(names: Iterable[Id], field: str) -> tuple[str, ...]:
    try:
        return Request.of({"exclude": names}).exclude
    except RequestError:
        raise RequestError(field, f"{field}: an id is text or a whole number.") from None
