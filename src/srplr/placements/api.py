"""The methods of `Recommender` that ask a fitted model for lists."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from srplr.data.vocabulary import Id
from srplr.errors import RequestError
from srplr.logic import Beta
from srplr.placements.engine import Engine
from srplr.placements.request import Recommendations, Request
from srplr.placements.steering import resolve

if TYPE_CHECKING:
    import pyarrow as pa


class Placements:
    @property
    def _engine(self) -> Engine:
        raise NotImplementedError

    def recommend(self, history: Iterable[Id] = (), **request: Any) -> Recommendations:
        """A list for a history (oldest first), for a stored `user`, or for a `query`.

        `request` takes the fields of `Request`: user, k, exclude, dislikes, query, allow,
        categories, max_per_category, candidates, seen and explain.
        """
        return self.recommend_many([{"history": history, **request}])[0]

    def recommend_many(
        self, requests: Iterable[Request | Mapping[str, Any]]
    ) -> list[Recommendations]:
        """Answer several requests at once, which is faster than one by one."""
        return self._engine.answer([Request.of(request) for request in requests])

    def recommend_all(
        self, users: Iterable[Id] | None = None, *, confidence: bool = False, **request: Any
    ) -> "pa.Table":
        """One table of lists for the given users, or for all: user, rank, item, score."""
        import pyarrow as pa

        return pa.Table.from_batches(self.stream(users, confidence=confidence, **request))

    def stream(
        self, users: Iterable[Id] | None = None, *, confidence: bool = False, **request: Any
    ) -> "Iterator[pa.RecordBatch]":
        """`recommend_all` a batch at a time, in constant memory."""
        from srplr.placements.bulk import batches

        names = None if users is None else Request.of({"exclude": users}).exclude
        return batches(self._engine, names, Request.of(request), confidence)

    def ignored(self, **request: Any) -> list[str]:
        """The item names in a request that the model does not know."""
        asked = Request.of(request)
        return self._engine.histories([asked])[1][0] + self._engine.steering(asked).ignored

    @torch.inference_mode()
    def similar_items(self, item: Id, k: int = 10) -> Recommendations:
        """The items most like one item. With logic, those whose Beta embeddings are nearest."""
        engine, request = self._engine, Request.of({"history": [item], "k": k})
        codes, unknown = resolve(engine.catalogue, [request.history[0].item])
        if unknown:
            hint = engine.catalogue.suggestion(unknown[0])
            raise RequestError("item", f"No single item is called '{unknown[0]}'.{hint}")
        found = list(engine.pipeline.likeness(codes[0]).values())
        if not found:
            raise RequestError("item", f"The model '{self._model_name}' has no notion of likeness.")
        affinity = torch.from_numpy(np.mean(found, axis=0))
        affinity[codes + engine.retired] = -torch.inf
        scores, items = affinity.cpu().topk(min(request.length, int(affinity.isfinite().sum())))
        return Recommendations(engine.entries(items.tolist(), scores.numpy()))

    def search(self, text: str, k: int = 10) -> list[dict[str, Any]]:
        """Items whose title or id has every word of the text, most popular first."""
        catalogue = self._engine.catalogue
        return [
            {
                "item": catalogue.ids[c],
                "title": catalogue.title(c),
                "categories": [*catalogue.categories(c)],
            }
            for c in catalogue.search(text, k)
        ]

    @torch.inference_mode()
    def taste(
        self, history: Iterable[Id] = (), *, user: Id | None = None, dislikes: Iterable[Id] = ()
    ) -> Beta:
        """The AND of the history and of NOT each dislike. See its `mean` and `concentration`."""
        request = Request.of({"history": history, "user": user, "dislikes": dislikes})
        engine = self._engine
        negated = resolve(engine.catalogue, request.dislikes)[0]
        histories = engine.histories([request])[0].followed_by([negated], liked=False)
        if not histories.lengths[0]:
            raise RequestError("history", "A taste needs at least one known item.")
        taste = engine.pipeline.taste(histories)
        if taste is None:
            raise RequestError("history", f"The model '{self._model_name}' has no Beta logic.")
        return Beta(taste.alpha[0].cpu(), taste.beta[0].cpu())

    @property
    def _model_name(self) -> str:
        raise NotImplementedError
