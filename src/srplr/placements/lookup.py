"""Finding items by id or title, as people type them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from srplr.data.log import Log
from srplr.logic.expressions import quoted, unquoted
from srplr.pausing import pause
from srplr.placements.titles import TitleIndex, containing, folded

SUGGESTED_FROM = 20_000  # the most taken items
MOST_SEARCH_WORDS = 16


@dataclass
class Resolved:
    """What a list of names turned out to mean."""

    codes: list[int] = field(default_factory=list)  # of the known names, in order
    places: list[int] = field(default_factory=list)  # of each code's name in the list
    unknown: list[str] = field(default_factory=list)  # or ambiguous
    understood: dict[str, str] = field(default_factory=dict)  # loose names, and the titles meant


class Lookup:
    def __init__(self, log: Log, earlier: Lookup | None = None) -> None:
        self.catalogue, self._events = log.catalogue, log.events
        self._titles: TitleIndex = (
            earlier._titles.following(log.catalogue) if earlier else TitleIndex(log.catalogue)
        )

    def resolve(
        self, names: Sequence[str], *, every_match: bool = False, typed: bool = False
    ) -> Resolved:
        """Items by id, by title, or by `id:...` or `title:...`.

        A name such as 300 can be both an id and a title. It is read as the other names are. With
        none to go by, it is an id, unless the names were `typed` by a person.
        """
        ids, loosely = list(map(self.catalogue.items.code, names)), self._titles.loosely
        if None not in ids and not typed:
            return Resolved(ids, list(range(len(ids))))  # type: ignore[arg-type]
        pairs = list(zip(names, ids, strict=True))
        among_ids = any(code is not None and not loosely(name) for name, code in pairs)
        as_titles = not among_ids and (typed or any(c is None and loosely(n) for n, c in pairs))
        found = Resolved()
        for place, (name, code) in enumerate(pairs):
            pause()
            if code is None and among_ids and name.isdigit():  # a new item, not the film 2012
                matches = self._titles.exactly(name)
            else:
                matches = self._matches(name) if code is None or as_titles else []
            if code is not None and (not matches or code in matches):
                matches = [code]
            elif matches and not (self._titles.exactly(unquoted(name)) or name.startswith("id:")):
                matches = matches if every_match else matches[:1]  # of remakes, the most taken
                found.understood[name] = self.catalogue.label(matches[0])
            if len(matches) == 1 or (matches and every_match):
                found.codes += matches
                found.places += [place] * len(matches)
            else:
                found.unknown.append(name)
        return found

    def exactly(self, name: str) -> list[int]:
        """The item with this id or, failing that, those with this title in any letter case."""
        code = self.catalogue.items.code(name)
        return self._titles.exactly(name) if code is None else [code]

    def meant_as_titles(self, typed: Sequence[str]) -> set[str]:
        """Those of the typed names that are also ids, but of other items than they mean."""
        found, code_of = self.resolve(typed, typed=True), self.catalogue.items.code
        meant = (
            (typed[place], code) for place, code in zip(found.places, found.codes, strict=True)
        )
        return {name for name, code in meant if code_of(name) not in (None, code)}

    def is_title(self, text: str) -> bool:
        """Whether all of the text is one title, with no sign of an expression in it."""
        return not re.search(r"[|~<>=]|\b(AND|OR|NOT)\b", text) and bool(self._titles.loosely(text))

    def search(self, text: str) -> list[int]:
        """Every item whose title or id has each word of the text, best first.

        Titles that are the text come first, then its id, then matches at the start of words. Each
        group is in order of popularity.
        """
        code, labels = self.catalogue.items.code(text), self._titles.words()
        exact = self._matches(text) + ([] if code is None else [code])
        words = [word for word in map(folded, text.split()[:MOST_SEARCH_WORDS]) if word]
        if text.strip() and not words:
            return exact
        codes, inside = np.arange(len(labels)), np.zeros(len(labels), bool)
        for word in words:
            forms = {word, word.replace(" ", "")}
            keep = np.logical_or.reduce([containing(labels, form) for form in forms])
            codes, labels, inside = codes[keep], labels.filter(keep), inside[keep]
            inside |= ~np.logical_or.reduce([containing(labels, f" {form}") for form in forms])
            pause()
        ranked = codes[np.lexsort((-self.popularity(codes), inside))]
        return [*dict.fromkeys(exact), *ranked[~np.isin(ranked, exact)].tolist()]

    def suggestion(self, name: str) -> str:
        """A sentence with the items that may be meant, or nothing."""
        near = self._matches(name)[:5] or self.search(name[:100])[:3]
        if not near:
            labels = self._titles.words()
            known = np.argsort(-self.popularity(np.arange(len(labels))))[:SUGGESTED_FROM]
            near = known[nearest(name, labels.take(known).to_pylist())].tolist()
        return did_you_mean([self.spelling(code) for code in near])

    def spelling(self, code: int) -> str:
        """A name that finds this item alone, in a list, in a query or on the command line."""
        title, name = self.catalogue.title(code), self.catalogue.ids[code]
        if title and all(self.resolve([title], typed=t).codes == [code] for t in (True, False)):
            return quoted(title)
        return "id:" + (name if re.fullmatch(r"[\w.-]+", name) else quoted(name))

    def popularity(self, codes: Any) -> Any:
        """The stored likes of one item or of an array of them."""
        counts = self._events.popularity
        return counts.take(codes, mode="clip") * (codes < len(counts))

    def _matches(self, name: str) -> list[int]:
        """By title or by a prefix, most taken first."""
        prefix, _, rest = name.strip().partition(":")
        if prefix.lower() == "id" and not self._titles.exactly(name):
            code = self.catalogue.items.code(unquoted(rest))
            return [] if code is None else [code]
        bare = unquoted(rest if prefix.lower() == "title" else name.strip())
        found = self._titles.exactly(name) or self._titles.loosely(bare)
        if not found and bare != name and not rest:  # an id in quotes
            return self.exactly(bare)
        return sorted(found, key=lambda code: -self.popularity(code)) if found[1:] else found


def nearest(name: str, names: list[str]) -> list[int]:
    """The places of the few names that this may be a misspelling of."""
    from rapidfuzz import fuzz, process

    typed = folded(name[:100])
    near = process.extract(typed, names, limit=30, score_cutoff=65)
    near.sort(key=lambda match: -match[1] - fuzz.ratio(typed, match[0]) / 2)  # a whole match first
    return [place for _, _, place in near[:3]]


def did_you_mean(spellings: list[str]) -> str:
    return f" Did you mean {' or '.join(spellings)}?" if spellings else ""
