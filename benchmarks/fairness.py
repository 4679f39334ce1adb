"""How long the costliest calls within the limits delay a cheap one, and how soon SIGTERM acts.

While each call runs, a plain request and an event are sent in turn, 100 times a second.
The server runs on a copy of the model, by default Toys'.
"""

import argparse
import json
import shutil
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path

import psutil
from harness import server, toys_model

from srplr import Recommender

MOST_DELAY_MS, MOST_STOP_SECONDS = 250, 5
Call = tuple[str, str, bytes | None]


def costly_calls(folder: Path) -> dict[str, Call]:
    log = Recommender.load(folder).state.log
    ids, users = log.items.ids, log.users.ids

    def items(count: int, start: int = 0) -> list[str]:
        return [ids[(start + place) % len(ids)] for place in range(count)]

    def steered(start: int) -> dict:
        quoted = [f"id:{json.dumps(item)}" for item in items(8, start)]
        query = " AND ".join(f"({a} OR {b})" for a, b in zip(quoted[:4], quoted[4:], strict=True))
        return {"user": users[start], "dislikes": items(200, start + 8), "query": query}

    def post(path: str, body: object, method: str = "POST") -> Call:
        return method, path, json.dumps(body, separators=(",", ":")).encode()

    everything = steered(0) | {"history": items(1000, 300), "variety": 1}
    typos = [f"no such thing {number}" for number in range(20_000)]
    events = [{"user": f"u{n}", "item": f"launched-{n}"} for n in range(1000)]
    return {
        "256 requests of 200 dislikes and 16 branches": post(
            "/recommend/batch", {"requests": [steered(n) for n in range(256)]}
        ),
        "256 lists of 1,000": post(
            "/recommend/batch", {"requests": [{"user": u, "k": 1000} for u in users[:256]]}
        ),
        "One request with everything, k 1,000": post("/recommend", everything | {"k": 1000}),
        "The same, 100 items explained": post(
            "/recommend", everything | {"k": 100, "explain": True}
        ),
        "A cart of 200": post("/recommend", {"cart": items(200), "k": 100, "explain": True}),
        "41,000 unknown names": post(
            "/recommend", {"history": typos[:1000], "exclude": typos, "allow": typos}
        ),
        "A megabyte of mistakes": post(
            "/recommend/batch", {"requests": [{"exclude": [[]] * 20_000}] * 17}
        ),
        "A misspelt query": post("/recommend", {"query": '"' + "no such thing " * 100 + '"'}),
        "Similar, 200 dislikes": post(
            "/similar", {"item": ids[0], "dislikes": items(200, 1), "k": 1000}
        ),
        "An audience of 1,000": post("/audience", {"item": ids[0], "k": 1000}),
        "The dimensions' labels": ("GET", "/dimensions", None),
        "A search for 1,000": ("GET", "/items?q=a&k=1000", None),
        "1,000 events with new items": post("/events", {"events": events}),
        "1,000 changed items": post(
            "/items", {"items": [{"item": i, "stock": 3} for i in items(1000)]}, "PUT"
        ),
        "A deletion": ("DELETE", f"/users/{users[-1]}", None),
    }


def send(connection: HTTPConnection, call: Call) -> tuple[int, float]:
    began = time.perf_counter()
    connection.request(*call, {"Content-Type": "application/json"})
    response = connection.getresponse()
    response.read()
    return response.status, time.perf_counter() - began


def worst_delay(port: int, call: Call, cheap: list[Call]) -> tuple[int, float, float]:
    """The call's status and seconds, and the slowest cheap call until a second after it."""
    connection, worst, until = HTTPConnection("127.0.0.1", port), 0.0, None
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(send, HTTPConnection("127.0.0.1", port), call)
        while until is None or time.perf_counter() < until:
            for probe in cheap:
                status, seconds = send(connection, probe)
                worst = max(worst, seconds if status == 200 else float("inf"))
                time.sleep(0.01)
            until = until or (time.perf_counter() + 1 if running.done() else None)
    return *running.result(), worst


def seconds_to_stop(port: int, pid: int, call: Call) -> float:
    connection, process = HTTPConnection("127.0.0.1", port), psutil.Process(pid)
    connection.request(*call, {"Content-Type": "application/json"})
    time.sleep(0.5)
    began = time.perf_counter()
    process.terminate()
    process.wait(60)
    return time.perf_counter() - began


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path)
    model = parser.parse_args().model or toys_model()
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(model, Path(scratch, "model"))
        calls, item = costly_calls(folder), Recommender.load(folder).state.log.items.ids[0]
        cheap: list[Call] = [
            ("POST", "/recommend", json.dumps({"history": [item]}).encode()),
            ("POST", "/events", json.dumps({"events": [{"user": "probe", "item": item}]}).encode()),
        ]
        with server(folder) as (port, pid):
            delays = []
            for name, call in calls.items():
                status, seconds, delay = worst_delay(port, call, cheap)
                delays.append(1e3 * delay)
                print(f"{name:46} {status} in {seconds:5.2f} s; delay {delays[-1]:4.0f} ms")
            stop = seconds_to_stop(port, pid, next(iter(calls.values())))
    print(f"Worst delay {max(delays):.0f} ms. SIGTERM during the first call: {stop:.1f} s.")
    sys.exit(max(delays) > MOST_DELAY_MS or stop > MOST_STOP_SECONDS)
