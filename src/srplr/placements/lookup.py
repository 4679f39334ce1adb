"""Finding items by id, title or category."""

import unicodedata
from collections import defaultdict
from functools import cached_property
from itertools import islice

import numpy as np

from srplr.data.events import Array
from srplr.data.log import Log
from srplr.data.vocabulary import Id

USUAL_ITEMS = 1000


def _key(name: str) -> str:
    """A title or category as people retype it: in any letter case, with any kind of spaces."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


class Lookup:
    def __init__(self, log: Log) -> None:
        self._log, self.ids = log, log.items.ids

    def title(self, code: int) -> str | None:
        return self._log.catalogue.title(code)

    def label(self, code: int) -> str:
        return self.title(code) or self.ids[code]

    def categories(self, code: int) -> list[str]:
        return self._log.catalogue.categories(code)

    def category_keys(self, code: int) -> set[str]:
        """The item's categories, with spellings of one name made equal."""
        return set(map(_key, self.categories(code)))

    def matches(self, name: Id) -> list[int]:
        """The item with this id or, failing that, those with this title in any letter case."""
        code = self._log.items.code(name)
        return self._by_title.get(_key(str(name)), []) if code is None else [code]

    def members(self, category: str) -> Array | None:
        return self._by_category.get(_key(category))

    def search(self, text: str, limit: int) -> list[int]:
        """Items whose title or id has every word of the text: exact matches, then by popularity."""
        words, exact = text.casefold().split(), self.matches(text)
        found = (c for c, label in self._searchable if all(word in label for word in words))
        return list(dict.fromkeys([*exact, *islice(found, limit)]))[:limit]

    def suggestion(self, name: str, categories: bool = False) -> str:
        """A sentence with the nearest names, or nothing."""
        from rapidfuzz import process, utils

        if categories:
            names = sorted({c for code in range(len(self.ids)) for c in self.categories(code)})
        else:
            names = [self.label(code) for code, _ in self._searchable[:50_000]]
        near = process.extract(
            name[:100], names, processor=utils.default_process, limit=3, score_cutoff=65
        )
        return f" Did you mean {' or '.join(repr(match[0]) for match in near)}?" if near else ""

    @cached_property
    def usual_items(self) -> Array:
        """A sample of codes in which each item appears in proportion to its events."""
        totals = np.cumsum(self._log.events.popularity)
        return np.searchsorted(totals, np.linspace(0, totals[-1], USUAL_ITEMS + 2)[1:-1])

    @cached_property
    def _searchable(self) -> list[tuple[int, str]]:
        order = np.argsort(-self._log.events.popularity, kind="stable").tolist()
        return [(code, f"{self.title(code) or ''} {self.ids[code]}".casefold()) for code in order]

    @cached_property
    def _by_title(self) -> dict[str, list[int]]:
        index = defaultdict(list)
        for code in range(len(self.ids)):
            if title := self.title(code):
                index[_key(title)].append(code)
        return index

    @cached_property
    def _by_category(self) -> dict[str, Array]:
        index = defaultdict(list)
        for code in range(len(self.ids)):
            for category in self.category_keys(code):
                index[category].append(code)
        return {category: np.array(codes) for category, codes in index.items()}
