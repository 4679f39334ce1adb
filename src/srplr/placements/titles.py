"""Titles and other text in the forms in which people type them."""

import re
import unicodedata
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from srplr.data.catalogue import Catalogue
from srplr.data.events import Array
from srplr.pausing import pause

SLICE = 1000  # titles indexed between pauses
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
    main = _BRACKETED.sub("", title).strip() if "(" in title else title
    asides = _BRACKETED.findall(title) if "(" in title else []
    years = [aside for aside in asides if aside.isdigit()]
    for distance, name in [(1, main), *((3, aside) for aside in asides if aside not in years)]:
        spoken = _LAST_ARTICLE.sub(r"\2 \1", name) if "," in name else name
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
        self._loose: dict[str, tuple[int, list[int]]] = {}  # the least distance, and who has it
        self._indexed, self._words = 0, pa.array([], pa.large_string())

    def following(self, catalogue: Catalogue) -> "TitleIndex":
        """For a later state of the catalogue, keeping the work done if the old titles stand."""
        titles, known = _titles_of(catalogue), len(self._titles)
        ids = self._catalogue.ids
        if catalogue.ids[: len(ids)] != ids or not titles[:known].equals(self._titles):
            return TitleIndex(catalogue)
        self._words = self._words[:known] if len(titles) > known else self._words
        self._catalogue, self._titles = catalogue, titles
        return self

    def exactly(self, name: str) -> list[int]:
        self._index()
        return self._exact.get(exact_key(name), [])

    def loosely(self, name: str) -> list[int]:
        """The items whose title is this or, failing that, is nearest to being typed so."""
        return self.exactly(name) or self._loose.get(loose_key(name) or " ", (0, []))[1]

    def words(self) -> pa.Array:
        """For each item, its title and id, with a space before each word."""
        parts, ids = [self._words], self._catalogue.ids
        for start in range(len(self._words), len(ids), SLICE):
            names = ids[start : start + SLICE]
            titles = self._titles[start : start + SLICE].to_pylist() + [None] * len(names)
            labels = (_words(f"{t or ''} {name}") for t, name in zip(titles, names, strict=False))
            parts.append(pa.array(labels, pa.large_string()))
            pause()
        self._words = pa.concat_arrays(parts) if len(parts) > 1 else parts[0]
        return self._words

    def _index(self) -> None:
        while self._indexed < len(self._titles):
            titles = self._titles[self._indexed : self._indexed + SLICE].to_pylist()
            for code, title in enumerate(titles, self._indexed):
                if title:
                    self._add(code, title)
            self._indexed += len(titles)
            pause()

    def _add(self, code: int, title: str) -> None:
        self._exact.setdefault(exact_key(title), []).append(code)
        for form, distance in {form: d for d, form in reversed([*_forms(title)])}.items():
            least, codes = self._loose.get(key := loose_key(form), (np.inf, []))
            if distance < least:
                self._loose[key] = distance, [code]
            elif distance == least and codes[-1] != code:
                codes.append(code)


def _titles_of(catalogue: Catalogue) -> pa.Array:
    column = catalogue.title_column
    return catalogue.attributes[column].values if column else pa.array([], pa.large_string())


def _words(label: str) -> str:
    """A word with signs in it, such as Wall-E, is there both apart and joined."""
    joined = (loose_key(word) for word in label.split() if not word.strip("(),:").isalnum())
    return " ".join(["", folded(label), *joined])
