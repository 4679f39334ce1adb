"""Taking in a large items table: a model that reads content is given a million more products."""

import argparse
import shutil
import sys

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet
from harness import SRPLR, WORK, timed

VOCABULARY, SOLD = 200_000, 2000


def products(count: int) -> pa.Table:
    """Titles of 8 words and descriptions of 60, by Zipf's law. Neighbours share one of them."""
    rng, words = np.random.default_rng(0), pa.array([f"w{n:x}" for n in range(VOCABULARY)])

    def text(length: int) -> pa.Array:
        ranks = (VOCABULARY ** rng.random(count * length)).astype(np.int32) - 1
        ranks[::length] = 1000 + np.arange(count) // 20
        drawn = words.take(ranks % VOCABULARY)
        return pc.binary_join(pa.ListArray.from_arrays(np.arange(count + 1) * length, drawn), " ")

    codes = np.arange(count)
    columns = {"item_id": codes, "title": text(8), "description": text(60)}
    columns |= {"category": words.take(codes // 20 % 500), "price": rng.lognormal(3, 1, count)}
    return pa.table(columns)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=1_000_000)
    parser.add_argument("--generate-only", action="store_true")
    arguments = parser.parse_args()
    WORK.mkdir(exist_ok=True)
    events, first, whole = (WORK / f"table-{name}.parquet" for name in ("events", "first", "whole"))
    if arguments.generate_only:
        table, rng = products(arguments.items), np.random.default_rng(1)
        taken = (rng.integers(SOLD, size=(3000, 1)) + rng.integers(20, size=(3000, 6))) % SOLD
        log = pa.table({"user_id": np.arange(taken.size) // 6, "item_id": taken.ravel()})
        for content, path in ((log, events), (table[:SOLD], first), (table, whole)):
            pyarrow.parquet.write_table(content, path)
        sys.exit()
    timed(sys.executable, __file__, "--items", arguments.items, "--generate-only")
    folder = WORK / "table-model"
    shutil.rmtree(folder, ignore_errors=True)
    timed(*SRPLR, "fit", events, "--items", first, "--out", folder, "--epochs", 1, "--quiet")
    for command in (["update", folder, "--items", whole], ["recommend", folder, "--user", 1]):
        done = timed(*SRPLR, *command)
        print(f"{command[0]}: {done.seconds:.0f} s, {done.peak_gb:.2f} GB")
