"""Live events, items and deletions, against real server processes."""

import os
import shutil
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import httpx
import pytest
from support import events_of

from srplr import Recommender


def history(client, user):
    return [event["item"] for event in client.get(f"/users/{user}").json().get("events", [])]


def files_naming(folder, user):
    return [p.name for p in folder.rglob("*") if p.is_file() and user.encode() in p.read_bytes()]


def test_an_event_shapes_the_next_list_here_and_on_the_command_line(client, cli, served_folder):
    sent = {"events": [{"user": "a/b c", "item": "tent", "type": "buy", "id": 7}]}
    assert client.post("/events", json=sent).json() == {
        "accepted": 1,
        "duplicates": 0,
        "left_out": {},
    }
    answer = client.post("/recommend", json={"user": "a/b c", "k": 1}).json()
    assert (answer["items"][0]["item"], answer["fallback"]) == ("sleeping-bag", None)
    assert client.post("/events", json=sent).json()["duplicates"] == 1
    (event,) = client.get("/users/a%2Fb c").json()["events"]
    assert (event["item"], event["title"], event["type"]) == ("tent", "Tent", "buy")
    assert client.get("/users?q=a/").json() == {"users": ["a/b c"]}
    assert "Sleeping bag" in cli("recommend", served_folder, "--user", "a/b c", "-k", 1)[1]


def test_events_without_times_keep_their_order_and_their_repeats(client):
    items = ["tent", "kettle", "tent", "tent", "unheard-of"]
    sent = {"events": [{"user": "bob", "item": item} for item in items], "id": "order-1"}
    assert [client.post("/events", json=sent).json()["accepted"] for _ in range(2)] == [5, 0]
    assert history(client, "bob") == items


@pytest.mark.parametrize(
    ("event", "field"),
    [({"time": "2100-01-01"}, "time"), ({"time": "soon"}, "time"), ({"item": " "}, "item")],
)
def test_one_bad_event_stores_none(client, event, field):
    good = {"user": "carl", "item": "tent"}
    refusal = client.post("/events", json={"events": [good, good | event]})
    assert (refusal.status_code, refusal.json()["field"]) == (422, f"events.1.{field}")
    assert client.get("/users/carl").status_code == 404


def test_items_change_at_once_and_keep_what_was_not_sent(client):
    def put(*rows):
        return client.put("/items", json={"items": rows}).json()

    def in_stock():
        answer = client.post("/recommend", json={"history": ["tent"], "where": "on_shelf"})
        return {entry["item"] for entry in answer.json()["items"]}

    launched = {"item": "hammock", "title": "Camping hammock", "on_shelf": True, "cost": 30}
    receipt = put(launched, {"item": "kettle", "on_shelf": True})
    assert receipt == {"accepted": 2, "new_items": 1, "new_attributes": ["on_shelf", "cost"]}
    assert in_stock() == {"hammock", "kettle"}
    put({"item": "hammock", "on_shelf": False})
    assert in_stock() == {"kettle"}
    assert "'dear'" in put({"item": "kettle", "cost": 5}, {"item": "tent", "cost": "dear"})["error"]
    hammock, kettle = client.get("/items?id=hammock&id=kettle").json()["items"]
    assert hammock["title"] == "Camping hammock"
    assert hammock["attributes"] == {"on_shelf": False, "cost": 30}
    assert "cost" not in kettle["attributes"]


def test_events_and_deletions_hold_through_a_kill_an_update_and_a_swap(
    start_server, client, served_folder, cli, eventually
):
    """Senders retry on the other server when theirs is killed. That one sees the folder change."""
    done, sent, items = threading.Event(), Counter(), ["tent", "kettle", "hose"]

    def send(user, servers):
        for number in count():
            if done.wait(0.02):
                return
            event = {"user": user, "item": items[number % 3], "id": number}
            try:
                servers[0].post("/events", json={"events": [event]}).raise_for_status()
            except httpx.TransportError:
                servers.pop(0)
                servers[0].post("/events", json={"events": [event]}).raise_for_status()
            sent[user] += 1

    def after_more_events(action):
        goal = sent.total() + 20
        eventually(lambda: sent.total() > goal)
        return action()

    def revision():
        return client.get("/model").json()["revision"]

    leaving = [{"user": user, "item": "tent"} for user in ("leaver-one", "leaver-two")]
    with start_server(served_folder) as other, ThreadPoolExecutor(3) as pool:
        senders = [pool.submit(send, f"sender-{n}", [other, client]) for n in range(3)]
        try:
            other.post("/events", json={"events": leaving})
            assert history(client, "leaver-one") == ["tent"]
            after_more_events(other.process.kill)
            before = revision()
            assert after_more_events(lambda: cli("update", served_folder, "--quiet"))[0] == 0
            eventually(lambda: revision() != before)

            client.post("/events", json={"events": leaving})  # now in the model and the journal
            assert len(files_naming(served_folder, "leaver-one")) >= 2
            answer = client.delete("/users/leaver-one").json()
            assert answer["known"]
            assert client.get("/users/leaver-one").status_code == 404
            eventually(lambda: not files_naming(served_folder, "leaver-one") or answer["erased"])
            assert not files_naming(served_folder, "leaver-one")
            assert cli("forget", served_folder, "leaver-two")[0] == 0
            assert client.get("/users/leaver-two").status_code == 404
            assert not files_naming(served_folder, "leaver-two")
            late = {"user": "leaver-two", "item": "tent", "time": "2020-01-01"}
            assert client.post("/events", json={"events": [late]}).json()["left_out"] == {
                "user was deleted": 1
            }
            after_more_events(lambda: None)
        finally:
            done.set()
        for sender in senders:
            sender.result()
    stored = Recommender.load(served_folder)
    for user, total in sent.items():
        expected = [items[number % 3] for number in range(total)]
        assert history(client, user) == expected[-1000:]
        assert events_of(stored.state.log)[user] == expected


def test_a_read_only_folder_serves_its_journal_and_refuses_writes(
    start_server, client, served_folder, tmp_path
):
    client.post("/events", json={"events": [{"user": "dora", "item": "hose"}]})
    folder = shutil.copytree(served_folder, tmp_path / "model")
    for path in [*folder.iterdir(), folder]:
        path.chmod(0o555)
    bound_by_modes = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    with start_server(folder, prefix=bound_by_modes) as server:
        assert history(server, "dora") == ["hose"]
        for refusal in (
            server.post("/events", json={"events": [{"user": "dora", "item": "tent"}]}),
            server.put("/items", json={"items": [{"item": "tent"}]}),
            server.delete("/users/dora"),
        ):
            assert refusal.status_code == 403
            assert "read-only" in refusal.json()["error"]
        assert server.get("/model").json()["problem"] is None
        server.process.terminate()
        assert server.process.wait(60) in (0, -15)
    folder.chmod(0o755)
