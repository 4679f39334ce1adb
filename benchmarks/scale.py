"""Reading, training and recommending on a generated log with a large catalogue."""

import argparse
import json
import os
import sys
from pathlib import Path
from urllib.request import Request, urlopen

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from harness import SRPLR, WORK, server, timed

MOST_ITEMS, LARGEST_CSV = 1_000_000, 20_000_000


def generate(events: int) -> pa.Table:
    """20 events a user, and 40 or more an item. Popularity is skewed, a few histories are very
    long, and half of all steps follow a planted successor.
    """
    rng, users, items = np.random.default_rng(0), events // 20, min(events // 40, MOST_ITEMS)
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


def serve(folder: Path) -> None:
    """The server's memory after plain requests, and after those that build further tables."""
    kinds = {"plain": {}, "steered": {"dislikes": ["5"], "explain": True}, "cart": {"cart": ["5"]}}
    with server(folder) as (port, pid):
        for name, fields in kinds.items():
            for user in range(100, 50_000, 100):
                body, headers = {"user": str(user)} | fields, {"Content-Type": "application/json"}
                url = f"http://127.0.0.1:{port}/recommend"
                urlopen(Request(url, json.dumps(body).encode(), headers)).read()
            memory = psutil.Process(pid).memory_info()
            mapped = getattr(memory, "shared", 0) / 1e9
            print(f"serving, {name}: {memory.rss / 1e9:.2f} GB, of which mapped files {mapped:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to `srplr fit`.")
    parser.add_argument("--events", type=int, default=20_000_000)
    parser.add_argument("--generate-only", action="store_true")
    parser.add_argument("--processes", type=int, default=1, help="of torchrun; only fits")
    arguments, options = parser.parse_known_args()
    sys.stdout.reconfigure(line_buffering=True)
    WORK.mkdir(exist_ok=True)
    csv, parquet = (WORK / f"scale-{arguments.events}.{kind}" for kind in ("csv", "parquet"))
    if arguments.generate_only:
        table = generate(arguments.events)
        if arguments.events <= LARGEST_CSV:
            pyarrow.csv.write_csv(table, csv)
        pyarrow.parquet.write_table(table, parquet)
        sys.exit()
    if not parquet.exists():  # in a child, whose memory later children do not inherit
        timed(sys.executable, __file__, "--events", arguments.events, "--generate-only")
    folder = WORK / f"scale-{arguments.events}"
    if "LOCAL_RANK" in os.environ:
        done = timed(*SRPLR, "fit", parquet, "--out", f"{folder}-shared", *options)
        rank = os.environ["LOCAL_RANK"]
        print(f"{done.output}process {rank}: {done.seconds:.0f} s, {done.peak_gb:.2f} GB")
        sys.exit()
    if arguments.processes > 1:
        torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
        print(timed(*torchrun, "--nproc-per-node", arguments.processes, *sys.argv).output)
        sys.exit()
    for path in filter(Path.exists, (csv, parquet)):
        code = f"from srplr.ingest.reader import read_log; read_log({str(path)!r}).prepared()"
        done = timed(sys.executable, "-c", code)
        print(f"read {path.name}: {done.seconds:.1f} s, {done.peak_gb:.2f} GB")
    done = timed(*SRPLR, "fit", parquet, "--out", folder, *options)
    print(f"{done.output}fit: {done.seconds:.0f} s, {done.peak_gb:.2f} GB")
    serve(folder)
