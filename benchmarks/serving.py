"""Load on a real server over loopback, at a fixed rate, with the default Toys model.

Latency counts from when a request was due, so a stall cannot hide by delaying the sender.
"""

import argparse
import asyncio
import json
import time
from collections import Counter
from pathlib import Path

import numpy as np
import psutil
from harness import server, toys_model

from srplr import Recommender

CONNECTIONS = 64


def bodies(folder: Path) -> list[bytes]:
    """Real users' histories, sent as items."""
    log = Recommender.load(folder).state.log
    rows = np.split(log.events.items, log.events.offsets[1:-1])[:20_000]
    return [
        json.dumps({"history": [log.items.ids[c] for c in row[-1000:]]}).encode() for row in rows
    ]


async def load(
    port: int, process: psutil.Process, sent: list[bytes], rate: int, seconds: int
) -> None:
    numbers, started = iter(range(rate * seconds)), time.perf_counter() + 0.2
    latencies, statuses, memory = [], Counter(), []

    async def client() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for number in numbers:
            due, body = started + number / rate, sent[number % len(sent)]
            await asyncio.sleep(due - time.perf_counter())
            writer.write(
                b"POST /recommend HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
                b"Content-Length: %d\r\n\r\n%s" % (len(body), body)
            )
            head = await reader.readuntil(b"\r\n\r\n")
            await reader.readexactly(int(head.split(b"content-length: ")[1].split()[0]))
            latencies.append(time.perf_counter() - due)
            statuses[int(head.split()[1])] += 1
            if number % (rate * 10) == rate:
                memory.append(round(process.memory_info().rss / 1e6))
        writer.close()

    await asyncio.gather(*(client() for _ in range(CONNECTIONS)))
    p50, p99, worst = 1e3 * np.percentile(latencies, [50, 99, 100])
    print(
        f"{len(latencies) / (time.perf_counter() - started):.0f} requests/s, {dict(statuses)}; "
        f"p50 {p50:.1f} ms, p99 {p99:.1f} ms, worst {worst:.0f} ms; MB every 10 s: {memory}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--rate", type=int, default=500)
    parser.add_argument("--seconds", type=int, default=60)
    arguments = parser.parse_args()
    folder = arguments.model or toys_model()
    sent = bodies(folder)
    with server(folder) as (port, pid):
        asyncio.run(load(port, psutil.Process(pid), sent, arguments.rate, arguments.seconds))
