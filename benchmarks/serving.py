"""Recommendations and events at fixed rates on a real server, over loopback.

Each call carries one request or one event. Latency counts from when a call was due, so a stall
cannot hide by delaying the sender. The server runs on a copy of the model, by default Toys'.
"""

import argparse
import asyncio
import gc
import json
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import psutil
import uvloop
from harness import server, toys_model

from srplr import Recommender

CONNECTIONS = 64  # for each route
MOST_P99_MS = 25
NEW_USER_SHARE = 0.1


def traffic(folder: Path, count: int) -> tuple[list[dict], list[dict]]:
    """Requests, half by stored user and half by history; and events of users old and new."""
    log, rng = Recommender.load(folder).state.log, np.random.default_rng(0)
    events, items = log.events, log.items.ids
    requests, taken = [], []
    for number, user in enumerate(rng.integers(events.n_users, size=count)):
        history = events.items[events.offsets[user] : events.offsets[user + 1]][-100:]
        asked = {"history": [items[code] for code in history]}
        requests.append(asked if number % 2 else {"user": log.users.ids[user]})
        who = f"new-{number}" if rng.random() < NEW_USER_SHARE else log.users.ids[user]
        item = items[events.items[rng.integers(len(events.items))]]
        taken.append({"events": [{"user": who, "item": item, "id": str(number)}]})
    return requests, taken


async def post(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, path: str, body: bytes
) -> int:
    writer.write(
        b"POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
        b"Content-Length: %d\r\n\r\n%s" % (path.encode(), len(body), body)
    )
    head = await reader.readuntil(b"\r\n\r\n")
    await reader.readexactly(int(head.split(b"content-length: ")[1].split()[0]))
    return int(head.split()[1])


async def load(port: int, path: str, bodies: list[dict], rate: int) -> bool:
    calls = enumerate([json.dumps(body).encode() for body in bodies])
    started, latencies, statuses = time.perf_counter() + 0.5, [], Counter()

    async def client() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for number, body in calls:
            due = started + number / rate
            await asyncio.sleep(due - time.perf_counter())
            statuses[await post(reader, writer, path, body)] += 1
            latencies.append(time.perf_counter() - due)
        writer.close()

    await asyncio.gather(*(client() for _ in range(min(CONNECTIONS, rate))))
    p50, p99, worst = 1e3 * np.percentile(latencies, [50, 99, 100])
    print(
        f"{path}: {len(latencies) / (time.perf_counter() - started):.0f} a second, "
        f"{dict(statuses)}; p50 {p50:.1f} ms, p99 {p99:.1f} ms, worst {worst:.0f} ms"
    )
    return p99 < MOST_P99_MS and set(statuses) == {200}


async def run(port: int, process: psutil.Process, loads: list[tuple[str, list[dict], int]]) -> bool:
    memory, before, began = [], sum(process.cpu_times()[:2]), time.perf_counter()
    running = asyncio.gather(*(load(port, *one) for one in loads if one[2]))
    while not running.done():
        await asyncio.wait([running], timeout=10)
        memory.append(round(process.memory_info().rss / 1e6))
    used, calls = sum(process.cpu_times()[:2]) - before, sum(len(one[1]) for one in loads)
    print(
        f"Server: {used / (time.perf_counter() - began):.0%} of a core, "
        f"{1e3 * used / calls:.2f} ms of CPU a call; MB every 10 s: {memory}"
    )
    return all(running.result())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--rate", type=int, default=500, help="recommendations a second")
    parser.add_argument("--event-rate", type=int, default=500)
    parser.add_argument("--seconds", type=int, default=60)
    arguments = parser.parse_args()
    rates = arguments.rate, arguments.event_rate
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(arguments.model or toys_model(), Path(scratch, "model"))
        sent = traffic(folder, max(rates) * arguments.seconds)
        loads = [
            (path, bodies[: rate * arguments.seconds], rate)
            for path, bodies, rate in zip(("/recommend", "/events"), sent, rates, strict=True)
        ]
        gc.freeze()  # a collection in the sender would count as the server's latency
        with server(folder) as (port, pid):
            held = uvloop.run(run(port, psutil.Process(pid), loads))
    sys.exit(None if held else f"A call failed, or p99 is not under {MOST_P99_MS} ms.")
