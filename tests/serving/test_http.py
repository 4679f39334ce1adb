"""Against a real server process."""

import asyncio
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from support import frame

from srplr import Recommender, Request
from srplr.errors import RequestError
from srplr.serving import worker
from srplr.serving.guard import RefusalError


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"history": ["laptop", "ghost"], "k": 3}, "laptop ghost -k 3"),
        ({"user": "shopper-3", "explain": True}, "--user shopper-3 --explain"),
        ({"user": "nobody"}, "--user nobody"),
        ({"query": "tent|hose", "dislikes": ["trowel"]}, "--query tent|hose --dislike trowel"),
        (
            {
                "history": ["tent"],
                "categories": ["Camping", "Coffee"],
                "max_per_category": 2,
                "exclude": ["kettle"],
            },
            "tent --category Camping --category Coffee --max-per-category 2 --exclude kettle",
        ),
        (
            {"history": ["tent"], "candidates": ["hose", "compass"]},
            "tent --candidate hose --candidate compass",
        ),
    ],
)
def test_http_the_command_line_and_python_agree(client, cli, shop_folder, shop_model, body, words):
    answer = client.post("/recommend", json=body).json()
    assert answer["items"]
    assert answer == json.loads(cli("recommend", shop_folder, *words.split(), "--json")[1])
    assert answer == shop_model.recommend(**body).to_dict()
    assert client.post("/recommend/batch", json={"requests": [body]}).json() == {
        "results": [answer]
    }


def test_the_other_routes(client, shop_model):
    assert (
        client.get("/similar?item=tent&k=3").json() == shop_model.similar_items("tent", 3).to_dict()
    )
    assert {e["item"] for e in client.get("/items?q=MOUSE+gam").json()["items"]} == {"gaming-mouse"}
    assert (
        client.post("/taste", json={"history": ["tent"]}).json()
        == shop_model.taste(["tent"]).to_dict()
    )
    assert client.get("/model").json()["items"] == 96
    assert {client.get(path).status_code for path in ("/health", "/ready", "/docs", "/")} == {200}
    assert 'srplr_requests_total{path="/similar",status="200"}' in client.get("/metrics").text


@pytest.mark.parametrize(
    ("body", "status", "field"),
    [
        ({"k": 1001}, 422, "k"),
        ({"history": ["tent"] * 1001}, 422, "history"),
        ({"history": [{}]}, 422, "history.0"),
        ({"histroy": []}, 422, "histroy"),
        ({"query": "tent AND"}, 422, "query"),
        ({"k": 101, "explain": True}, 422, "explain"),
        ({"user": "x" * 2**20}, 413, "body"),
        (b"{", 422, "body"),
        (b'{"k": NaN}', 422, "k"),
        (b'{"query": "\\ud800"}', 422, "query"),
        (b"[" * 100_000, 400, "body"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_bad_input_names_its_field(client, body, status, field):
    content = body if isinstance(body, bytes) else json.dumps(body)
    response = client.post(
        "/recommend", content=content, headers={"content-type": "application/json"}
    )
    assert (response.status_code, response.json()["field"]) == (status, field)


def test_limits_hold_for_batches_and_bodies_of_unstated_length(client):
    assert (
        client.post("/recommend/batch", json={"requests": [{}] * 257}).json()["field"] == "requests"
    )
    assert client.post("/recommend", content=iter([b" " * 2**19] * 3)).status_code == 413


def test_a_foreign_host_header_is_refused(client):
    assert client.get("/model", headers={"host": "shop.example"}).status_code == 400
    assert client.get("/model", headers={"host": "localhost:1"}).status_code == 200


@pytest.mark.parametrize("mode", list(schemathesis.GenerationMode))
def test_requests_generated_from_the_schema_never_cause_a_500(client, mode):
    schema = schemathesis.openapi.from_dict(client.get("/openapi.json").json())
    routes = {
        "/recommend": "POST",
        "/recommend/batch": "POST",
        "/taste": "POST",
        "/similar": "GET",
        "/items": "GET",
    }
    for path, method in routes.items():

        @settings(max_examples=25, suppress_health_check=list(HealthCheck))
        @given(schema[path][method].as_strategy(generation_mode=mode))
        def answered(case):
            assert case.call(base_url=str(client.base_url)).status_code < 500

        answered()


def test_a_swap_under_load_loses_nothing_and_a_damaged_model_is_not_taken(
    start_server, shop_model, tmp_path
):
    shop_model.save(tmp_path)
    done = threading.Event()

    def load(client):
        firsts, deadline = [], time.monotonic() + 60
        while not done.is_set() and time.monotonic() < deadline:
            response = client.post("/recommend", json={"history": ["laptop"]}).raise_for_status()
            firsts.append(response.json()["items"][0]["item"])
        return firsts

    def wait_until(condition):
        deadline = time.monotonic() + 40
        while not condition(client.get("/model").json()):
            assert time.monotonic() < deadline
            time.sleep(0.05)

    with start_server(tmp_path, api_key="secret") as client, ThreadPoolExecutor(3) as pool:
        assert [client.get(path).status_code for path in ("/model", "/metrics", "/health")] == [
            401,
            401,
            200,
        ]
        assert client.get("/model", headers={"authorization": "Bearer wrong"}).status_code == 401
        client.headers["authorization"] = "Bearer secret"
        loads = [pool.submit(load, client) for _ in range(3)]
        try:
            Recommender.load(tmp_path).update(
                frame([["tent", "hose"]]), retire=["keyboard"], out=tmp_path
            )
            wait_until(lambda model: model["retired"] == 1)
            (tmp_path / "model.json").write_text("{")
            wait_until(lambda model: "damaged" in str(model["problem"]))
        finally:
            done.set()
        for firsts in (future.result() for future in loads):
            assert firsts[0] == "keyboard" != firsts[-1]


def test_overload_is_refused_at_once_and_one_mistake_fails_alone(shop_model):
    async def scenario():
        one, release = worker.Worker(SimpleNamespace(model=shop_model)), threading.Event()
        blocker = asyncio.create_task(one.run(lambda _: release.wait(30)))
        await asyncio.sleep(0.01)
        requests = [Request(categories=["Toys"])] + [
            Request(history=["tent"])
        ] * worker.MOST_WAITING
        tasks = [asyncio.create_task(one.run(request)) for request in requests]
        with pytest.raises(RefusalError, match="overloaded"):
            await tasks.pop()
        release.set()
        return await asyncio.gather(blocker, *tasks, return_exceptions=True)

    _, mistake, *answers = asyncio.run(scenario())
    assert isinstance(mistake, RequestError)
    assert {answer["items"][0]["item"] for answer in answers} == {"sleeping-bag"}
