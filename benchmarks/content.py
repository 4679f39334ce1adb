"""What content adds in each part of the default model, for old items and for new ones.

Each user's last event is hidden. A tenth of the items are cut out of the log, and arrive only in
the items table, after the fit. The log has one line per user: `user item item ...`.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from srplr import Recommender
from srplr.pipeline.statistics import estimate
from srplr.tabular import interval

VARIANTS: dict[str, dict] = {
    "default": {},
    "not in the logic": {"network_content": "features"},
    "in the ranker alone": {"network_content": "none"},
    "with a pretrained encoder": {"text_model": "sentence-transformers/all-MiniLM-L6-v2"},
    "in the network alone": {"without": ["content"], "network_content": "both"},
    "ids alone": {"without": ["content"]},
    "shuffled": {},
}


def ranks(model: Recommender, targets: pd.Series, **request: object) -> np.ndarray:
    """Of each user's target in their top 10, or infinity."""
    lists = model.recommend_all(targets.index, **request).to_pandas()
    found = lists[lists.item == lists.user.map(targets)].set_index("user")["rank"]
    return found.reindex(targets.index).fillna(np.inf).to_numpy()


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("sequences", type=Path)
    parser.add_argument("items", type=Path)
    parser.add_argument("--epochs", type=int, default=10)
    arguments = parser.parse_args()
    table = pd.read_csv(arguments.items, dtype=str).sample(frac=1, random_state=1)
    new, lines = (
        set(table.item_id[: len(table) // 10]),
        arguments.sequences.read_text().splitlines(),
    )
    rows = [
        (u, item) for u, *items in map(str.split, lines) for item in items[:-1] if item not in new
    ]
    events = pd.DataFrame(rows, columns=["user_id", "item_id"])
    targets = pd.Series({u: items[-1] for u, *items in map(str.split, lines)})[
        events.user_id.unique()
    ]
    is_new, first = targets.isin(new).to_numpy(), None
    for name, options in VARIANTS.items():
        items = table
        if name == "shuffled":
            items = table.sample(frac=1, random_state=2).assign(item_id=table.item_id.to_numpy())
        model = Recommender(epochs=arguments.epochs, **options)
        model.fit(events, items[len(table) // 10 :]).update(items=items)
        only_old = ranks(model, targets[~is_new], exclude=new)
        old = 1 / np.log2(only_old + 1)
        first = old if first is None else first
        among_new = 1 / np.log2(ranks(model, targets[is_new], allow=new) + 1)
        print(
            f"{name}: old items {old.mean():.4f}, minus the default "
            f"{interval(*estimate(old - first, np.arange(len(old))), signed=True)}; "
            f"among new items {among_new.mean():.4f}; everyone's Hit@10 "
            f"{np.isfinite(ranks(model, targets)).mean():.4f}, "
            f"and without new items {np.isfinite(only_old).sum() / len(targets):.4f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
