"""Median times of requests through Python, HTTP and the command line, and of other commands."""

import argparse
import json
import shutil
import sys
import tempfile
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
from harness import SRPLR, median_ms, server, timed, toys_model

from srplr import Recommender

REQUESTS = 100


def requests_of(model: Recommender) -> dict[str, list[dict]]:
    log = model.state.log
    users, items = log.users.ids[:REQUESTS], log.items.ids
    others = log.users.ids[REQUESTS : 2 * REQUESTS]  # whose items' neighbours are not yet cached
    either = '"{}" OR "{}"'.format(*items[:2])
    return {
        "one user": [{"user": user} for user in users],
        "with a dislike": [{"user": user, "dislikes": items[:1]} for user in users],
        "with an OR query": [{"user": user, "query": either} for user in log.users.ids[-REQUESTS:]],
        "with reasons": [{"user": user, "explain": True} for user in others],
    }


def words_of(request: dict) -> list[str]:
    words = ["--explain"] * ("explain" in request)
    words += [f"--{name}={request[name]}" for name in ("user", "query") if name in request]
    return words + [f"--dislike={item}" for item in request.get("dislikes", ())]


def time_requests(folder: Path) -> None:
    model = Recommender.load(folder)
    with server(folder) as (port, _):
        connection = HTTPConnection("127.0.0.1", port)

        def post(request: dict) -> None:
            headers = {"Content-Type": "application/json"}
            connection.request("POST", "/recommend", json.dumps(request), headers)
            assert "items" in json.load(connection.getresponse())

        for name, requests in requests_of(model).items():
            connection.close()  # the server drops it while a slow command runs
            python = median_ms(lambda request: model.recommend(**request), requests)
            command = timed(*SRPLR, "recommend", folder, *words_of(requests[0])).seconds
            print(
                f"{name}: Python {python:.2f} ms, HTTP {median_ms(post, requests):.2f} ms, "
                f"command {command:.1f} s"
            )


def time_observe(folder: Path) -> None:
    model, rng = Recommender.load(folder), np.random.default_rng(0)
    log = model.state.log
    users = rng.integers(len(log.users), size=(20, 1000))
    items = rng.choice(log.events.items, users.shape)
    batches = [
        [{"user": log.users.ids[u], "item": log.items.ids[i]} for u, i in zip(*own, strict=True)]
        for own in zip(users, items, strict=True)
    ]
    print(
        f"observe: {1e6 / median_ms(model.observe, batches):,.0f} events a second, 1,000 at a time"
    )


def time_commands(folder: Path, events: str) -> None:
    log = Recommender.load(folder).state.log
    with tempfile.TemporaryDirectory() as scratch:
        copy, new = shutil.copytree(folder, Path(scratch, "model")), Path(scratch, "new.csv")
        later = int(log.events.times.max()) + 10**9
        rows = zip(log.users.ids[:1000], log.items.ids, strict=False)
        lines = ["user,item" + ",time" * log.timed]
        lines += [f"{user},{item}" + f",{later}" * log.timed for user, item in rows]
        new.write_text("\n".join(lines))
        commands = [
            ["--help"],
            ["inspect", events],
            ["similar", folder, log.items.ids[0]],
            ["export", folder, "--no-onnx", "--out", scratch],
            ["update", copy, new, "--quiet"],
        ]
        if len(log.users) <= 100_000:
            commands.append(["recommend", folder, "--all-users", "--out", Path(scratch, "all.csv")])
        for command in commands:
            done = timed(*SRPLR, *command)
            print(f"{command[0]}: {done.seconds:.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, help="default: the Toys model")
    parser.add_argument("--events", default="toys", help="the log that it was fitted on")
    arguments = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    chosen = arguments.model or toys_model()
    time_requests(chosen)
    time_observe(chosen)
    time_commands(chosen, arguments.events)
