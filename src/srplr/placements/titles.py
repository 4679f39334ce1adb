"""Titles and other text in the forms in which people type them."""

import re
import unicodedata
from bisect import insort
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from srplr.data.catalogue import Catalogue
from srplr.data.events import Array
from srplr.pausing import pause

SLICE = 1000  # titles indexed between pauses
_NO_TEXT = pa.nulls(0, pa.large_string())  # `pa.array` would import pandas
_ARTICLES = "the|a|an|le|la|les|l'|el|los|las|il|der|die|das"
_LAST_ARTICLE = re.compile(rf"^(.*), ({_ARTICLES})(?=$|:)", re.IGNORECASE)
_FIRST_ARTICLE = re.compile(r"^(the|an?) ", re.IGNORECASE)
_BRACKETED = re.compile(r"\((?:a\.k\.a\. )?([^()]*)\)")
# Latin, Greek and Cyrillic accents and apostrophes go. Other scripts' marks tell words apart.
_DROPPED = re.compile(r"[\u0300-\u036f'’‘`´]")
_SIGNS = re.compile(r"[\s!-/:-@\[-`{-~\u00a1-\u00bf\u2000-\u206f\u3000-\u3003\u30fb]+")
_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "æ": "ae", "œ": "oe", "ı": "i"})


def exact_key(name: str) -> str:
    """A name in any letter case, with any kind of spaces."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def folded(text: str) -> str:
    """Lower-case words without accents or signs: "Schindler's List" is "schindlers list"."""
    if not text.isascii():
        text = unicodedata.normalize("NFKD", text.replace("´", "")).casefold()
        text = text.translate(_PLAIN_LETTERS)
    return _SIGNS.sub(" ", _DROPPED.sub("", text.lower().replace("&", " and "))).strip()


def loose_key(name: str) -> str:
    return folded(name).replace(" ", "")


def _forms(title: str) -> Iterator[tuple[int, str]]:
    """The ways to type a title, each with how far it strays: "Matrix, The (1999)" has six."""
    yield 0, title
    if "(" not in title and "," not in title and not _FIRST_ARTICLE.match(title):
        return
    main = _BRACKETED.sub("", title).strip()
    asides = _BRACKETED.findall(title)
    years = [aside for aside in asides if aside.isdigit()]
    for distance, name in [(1, main), *((3, aside) for aside in asides if aside not in years)]:
        spoken = _LAST_ARTICLE.sub(r"\2 \1", name)
        for extra, form in ((0, name), (0, spoken), (1, _FIRST_ARTICLE.sub("", spoken))):
            yield distance + extra, form
            if years:
                yield distance + extra, f"{form} {years[-1]}"


def containing(texts: pa.Array, part: str) -> Array:
    return pc.match_substring(texts, part).to_numpy(zero_copy_only=False)


class TitleIndex:
    """Each part is built when first needed, and extended as the catalogue grows."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue, self._titles = catalogue, _titles_of(catalogue)
        self._exact: dict[str, list[int]] = {}
        self._loose: dict[str, list[tuple[int, int]]] = {}  # distances and codes, in order
        self._indexed, self._words = 0, _NO_TEXT

    def following(self, catalogue: Catalogue) -> TitleIndex:
        """For a later state of the catalogue. Only the titles that changed are indexed again."""
        ids, old, new = self._catalogue.items.as_array(), self._titles, _titles_of(catalogue)
        if not catalogue.items.as_array()[: len(ids)].equals(ids) or len(new) < len(old):
            return TitleIndex(catalogue)
        old = pa.concat_arrays([old, pa.nulls(len(new) - len(old), old.type)])
        differs = pc.not_equal(old.fill_null(""), new.fill_null(""))
        changed = np.flatnonzero(differs.to_numpy(zero_copy_only=False))
        if len(changed) > SLICE:
            return TitleIndex(catalogue)
        for code in changed[changed < self._indexed].tolist():
            self._remove(code, old[code].as_py())
            self._add(code, new[code].as_py())
        if len(changed := changed[changed < len(self._words)]):
            labels = [_words(new[code].as_py(), ids[code]) for code in changed.tolist()]
            mask = np.isin(np.arange(len(self._words)), changed)
            self._words = pc.replace_with_mask(self._words, mask, pa.array(labels, new.type))
        self._catalogue, self._titles = catalogue, new
        return self

    def exactly(self, name: str) -> list[int]:
        self._index()
        return self._exact.get(exact_key(name), [])

    def loosely(self, name: str) -> list[int]:
        """The items whose title is this or, failing that, is nearest to being typed so."""
        if exact := self.exactly(name):
            return exact
        near = self._loose.get(loose_key(name) or " ", [])
        return [code for distance, code in near if distance == near[0][0]]

    def words(self) -> pa.Array:
        """For each item, its title and id, with a space before each word."""
        parts, ids, before = [self._words], self._catalogue.ids, self._titles
        for start in range(len(self._words), len(ids), SLICE):
            names = ids[start : start + SLICE]
            titles = self._titles[start : start + SLICE].to_pylist() + [None] * len(names)
            labels = map(_words, titles, names, strict=False)
            parts.append(pa.array(labels, pa.large_string()))
            pause()
        words = pa.concat_arrays(parts) if len(parts) > 1 else parts[0]
        if self._titles is before:  # no title changed during a pause
            self._words = words
        return words

    def _index(self) -> None:
        while self._indexed < len(self._titles):
            titles = self._titles[self._indexed : self._indexed + SLICE].to_pylist()
            for code, title in enumerate(titles, self._indexed):
                self._add(code, title)
            self._indexed += len(titles)
            pause()

    def _add(self, code: int, title: str | None) -> None:
        if title:
            self._exact.setdefault(exact_key(title), []).append(code)
            for key, distance in _loose_keys(title).items():
                insort(self._loose.setdefault(key, []), (distance, code))

    def _remove(self, code: int, title: str | None) -> None:
        if title:
            self._exact[exact_key(title)].remove(code)
            for key, distance in _loose_keys(title).items():
                self._loose[key].remove((distance, code))


def _loose_keys(title: str) -> dict[str, int]:
    """Each key of a title, with the least distance at which it has it."""
    return {loose_key(form): d for d, form in sorted(set(_forms(title)), reverse=True)}


def _titles_of(catalogue: Catalogue) -> pa.Array:
    column = catalogue.title_column
    return catalogue.attributes[column].values if column else _NO_TEXT


def _words(title: str | None, name: str) -> str:
    """A word with signs in it, such as Wall-E, is there both apart and joined."""
    label = f"{title or ''} {name}"
    joined = (loose_key(word) for word in label.split() if not word.strip("(),:").isalnum())
    return " ".join(["", folded(label), *joined])
