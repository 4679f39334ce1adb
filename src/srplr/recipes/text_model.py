"""Items' text through a pretrained encoder, kept as one more column of the catalogue."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from srplr.data.catalogue import ARROW_TYPES, Attribute, Catalogue
from srplr.data.terms import learned_columns
from srplr.errors import SettingsError
from srplr.progress import SILENT, Reporter

COLUMN = "text model"
MOST_CHARACTERS = 1000


def with_text_vectors(
    catalogue: Catalogue,
    model: str | None,
    before: Catalogue | None = None,
    reporter: Reporter = SILENT,
) -> Catalogue:
    """Encode each distinct text that has no vector yet, or that differs from the one `before`.

    With no `model`, as in a server, outdated vectors are only dropped.
    """
    texts, kind = _texts(catalogue), ARROW_TYPES["vector"]
    known = COLUMN in catalogue.attributes
    vectors = catalogue.column(COLUMN) if known else pa.nulls(len(catalogue), kind)
    current = vectors.is_valid().to_numpy(zero_copy_only=False)
    if before is not None:
        current[: len(before)] &= np.array(pc.equal(texts[: len(before)], _texts(before)))
    due = np.flatnonzero(~current & np.array(pc.not_equal(texts, "")))
    places = np.where(current, np.arange(len(current)), -1)
    if model and len(due):
        distinct = texts.take(due).dictionary_encode()
        reporter.say(f"Encoding {len(distinct.dictionary):,} texts with {model}.")
        encoded = encode(model, distinct.dictionary.to_pylist())
        rows = pa.FixedSizeListArray.from_arrays(encoded.ravel(), encoded.shape[1]).cast(kind)
        places[due] = len(vectors) + distinct.indices.to_numpy()
        vectors = pa.concat_arrays([vectors, rows])
    elif not known:
        raise SettingsError("--text-model needs items with text. Give a table with --items.")
    attribute = Attribute("vector", vectors.take(pa.array(places, mask=places < 0)))
    return replace(catalogue, attributes=catalogue.attributes | {COLUMN: attribute})


def encode(model: str, texts: list[str]) -> np.ndarray:
    from sentence_transformers import SentenceTransformer

    try:
        encoder = SentenceTransformer(model)
    except (OSError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise SettingsError(f"Cannot load the text model '{model}': {cause}") from None
    return np.asarray(encoder.encode(texts, batch_size=64), np.float32)


def _texts(catalogue: Catalogue) -> pa.Array:
    """Each item's title, and then its other words."""
    kind = ARROW_TYPES["text"]
    space, parts = pa.scalar(" ", kind), [pa.nulls(len(catalogue), kind)]
    for name in sorted(learned_columns(catalogue), key=lambda n: n != catalogue.title_column):
        if catalogue.attributes[name].kind == "categories":
            parts.append(pc.binary_join(catalogue.column(name), space))
        elif catalogue.attributes[name].kind in ("text", "category"):
            parts.append(catalogue.column(name))
    joined = pc.binary_join_element_wise(*parts, space, null_handling="replace")
    return pc.utf8_slice_codeunits(pc.utf8_trim_whitespace(joined), 0, MOST_CHARACTERS)
