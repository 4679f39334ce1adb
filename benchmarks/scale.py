"""Reading, training and recommending on a generated log with a large catalogue."""

import argparse
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from harness import SRPLR, WORK, timed, user_ms


def generate(events: int) -> pa.Table:
    """20 events a user and 40 an item. Popularity is skewed, a few histories are very long, and
    half of all steps follow a planted successor.
    """
    rng, users, items = np.random.default_rng(0), events // 20, events // 40
    activity = rng.lognormal(0, 1, users)
    activity[:20] = activity.sum() / 1000
    owners = np.repeat(
        np.arange(users), 2 + rng.multinomial(events - 2 * users, activity / activity.sum())
    )
    chosen = (items * rng.random(events) ** 3).astype(np.int64)
    successor, follows = rng.permutation(items), rng.random(events) < 0.5
    places = np.arange(events)
    depth = places - np.maximum.accumulate(np.where(follows, 0, places))
    for level in range(1, depth.max() + 1):
        at = np.flatnonzero(depth == level)
        chosen[at] = successor[chosen[at - 1]]
    steps = places - np.searchsorted(owners, np.arange(users))[owners]
    times = 1_700_000_000 + rng.integers(30_000_000, size=users)[owners] + 600 * steps
    return pa.table({"user_id": owners, "item_id": chosen, "timestamp": times}).take(
        np.argsort(times)
    )


def report(folder: Path) -> None:
    from srplr import Recommender

    model = Recommender.load(folder)
    state = model.state
    epoch = state.training.epochs[0]["seconds"]
    print(
        f"{state.log.events.n_users:,} users, {state.pipeline.n_items:,} items; one epoch: "
        f"{epoch:.0f} s, {len(state.log.events.items) / epoch:,.0f} events/s; "
        f"one recommendation: {user_ms(model, 200):.1f} ms"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to `srplr fit`.")
    parser.add_argument("--events", type=int, default=20_000_000)
    parser.add_argument("--generate-only", action="store_true")
    arguments, options = parser.parse_known_args()
    sys.stdout.reconfigure(line_buffering=True)
    WORK.mkdir(exist_ok=True)
    csv, parquet = (WORK / f"scale-{arguments.events}.{kind}" for kind in ("csv", "parquet"))
    if arguments.generate_only:
        table = generate(arguments.events)
        pyarrow.csv.write_csv(table, csv)
        pyarrow.parquet.write_table(table, parquet)
        sys.exit()
    if not parquet.exists():  # in a child, whose memory later children do not inherit
        timed(sys.executable, __file__, "--events", arguments.events, "--generate-only")
    for path in (csv, parquet):
        code = f"from srplr.ingest.reader import read_log; read_log({str(path)!r}).prepared()"
        done = timed(sys.executable, "-c", code)
        print(f"read {path.name}: {done.seconds:.1f} s, {done.peak_gb:.2f} GB")
    folder = WORK / f"scale-{arguments.events}"
    done = timed(*SRPLR, "fit", parquet, "--out", folder, *options)
    print(f"{done.output}fit: {done.seconds:.0f} s, {done.peak_gb:.2f} GB")
    report(folder)
