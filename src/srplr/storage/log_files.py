"""A log's files in a model folder."""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from pathlib import Path

import safetensors.numpy

from srplr.data.catalogue import Catalogue
from srplr.data.events import Events
from srplr.data.log import Log, Summary
from srplr.data.vocabulary import Vocabulary
from srplr.ingest.details import details_from
from srplr.settings import Reading, validated


def writers(log: Log) -> dict[str, Callable[[Path], object]]:
    catalogue = log.catalogue
    facts = {
        "reading": asdict(log.reading),
        "account": asdict(log.summary),
        "timed": log.timed,
        "baskets": log.events.baskets,
        "retired": sorted(catalogue.retired),
        "forgotten": log.deletions,
        "users": [log.users.ids, log.users.from_floats],
        "items": [log.items.ids, log.items.from_floats],
        "titles": {item: catalogue.title(code) for code, item in enumerate(catalogue.ids)},
        "categories": {item: catalogue.categories(code) for code, item in enumerate(catalogue.ids)},
    }
    arrays = log.events.columns | {"offsets": log.events.offsets}
    return {
        "ids.json": lambda file: file.write_text(json.dumps(facts)),
        "histories.safetensors": lambda file: safetensors.numpy.save_file(arrays, file),
    }


def read(files: Mapping[str, Path]) -> Log:
    facts = json.loads(files["settings.json"].read_bytes())
    facts |= json.loads(files["ids.json"].read_bytes())
    users, items = Vocabulary(*facts["users"]), Vocabulary(*facts["items"])
    arrays = safetensors.numpy.load_file(files["histories.safetensors"])
    rows = (
        (i, facts["titles"].get(i), "|".join(facts["categories"].get(i, ()))) for i in items.ids
    )
    catalogue = Catalogue(items).updated(details_from(rows))
    return Log(
        Events.of(n_items=len(items), baskets=facts["baskets"], **arrays),
        users,
        replace(catalogue, retired=frozenset(facts["retired"])),
        facts["timed"],
        reading=validated(Reading, facts["reading"]),
        summary=Summary(**facts["account"]),
        deletions=facts["forgotten"],
    )
