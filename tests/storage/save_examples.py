"""Saves small models in the present format. Run it once for each new format version."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa

from srplr import Recommender
from srplr.recipes import applicable
from srplr.storage import arrays, model_files
from srplr.storage.folder import FORMAT_VERSION, LOCK

MODELS = ("auto", "rules")  # add any whose saved arrays differ from the last format's
SETTINGS = {"dim": 12, "logic_dim": 4, "max_history": 4, "epochs": 20, "batch_size": 32}
SETTINGS |= {"replay": True}
REQUESTS = (
    {"user": "u1", "k": 20},
    {"history": ["Thing 3", "i4"], "categories": ["c0", "c2"], "k": 20},
    {"history": [{"item": "i2", "time": 1_700_300_000, "type": "buy"}], "seen": "keep", "k": 20},
)

if __name__ == "__main__":
    arrays.MAPPED_BYTES, model_files.LARGEST_PATCH = 0, 2  # so that they have patches
    rng = np.random.default_rng(0)
    walks = rng.integers(-1, 3, (60, 7)).cumsum(1) + rng.integers(14, size=(60, 1))
    events = [
        {
            "user": f"u{user}",
            "item": f"i{item % 14}",
            "time": 1_700_000_000 + 3600 * (user + 5 * time),
            "event": ("view", "buy")[time % 2],
            "rating": rng.integers(1, 9),
        }
        for user, walk in enumerate(walks)
        for time, item in enumerate(walk)
    ]
    items = [{"item": f"i{n}", "title": f"Thing {n}", "category": f"c{n % 3}"} for n in range(15)]
    for name in MODELS:
        folder = Path(__file__).parent / "formats" / str(FORMAT_VERSION) / name
        folder.mkdir(parents=True)  # an example that exists is never replaced
        model = Recommender(**applicable({"model": name} | SETTINGS), dislike_rating=1)
        model.fit(*map(pa.Table.from_pylist, (events[:-1], items)), out=folder)
        model.update(pa.Table.from_pylist(events[-1:]), retire=["i5"], out=folder)
        answers = model.recommend_many(REQUESTS)
        examples = [
            {"request": request, "scores": {entry.item: entry.score for entry in answer}}
            for request, answer in zip(REQUESTS, answers, strict=True)
        ]
        (folder / "expected.json").write_text(json.dumps(examples))
        (folder / LOCK).unlink(missing_ok=True)
