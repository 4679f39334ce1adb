"""Against a real server process."""

import json
import socket
from contextlib import ExitStack

import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings

from srplr.serving import bodies

JSON = {"content-type": "application/json"}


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


@pytest.mark.parametrize(
    ("path", "method", "asked"),
    [
        ("/similar", "similar_items", {"item": "tent"}),
        ("/trending", "trending", {}),
        ("/new", "newest", {}),
    ],
)
def test_placements_take_every_filter(client, shop_model, path, method, asked):
    plain = getattr(shop_model, method)(**asked, k=30)
    filters = {"k": 5, "exclude": plain.ids[:2], "max_per_category": 1, "at": "2024-05-01"}
    filters |= {"boost": {"category:Coffee": 3}, "user": "shopper-3", "explain": True}
    expected = getattr(shop_model, method)(**asked, **filters)
    assert expected.ids != plain.ids[:5]
    assert client.post(path, json=asked | filters).json() == expected.to_dict()
    query = asked | filters | {"boost": json.dumps(filters["boost"])}
    assert client.get(path, params=query).json() == expected.to_dict()
    assert client.get(path, params=asked | {"colour": "red"}).json()["field"] == "colour"


def test_a_mixed_batch_keeps_its_order(client, shop_model):
    events = [{"item": "tent", "time": "2024-05-01T09:30Z"}, {"item": "kettle", "time": 1714555900}]
    kinds = [{"history": events, "at": "2024-05-02"}, {"cart": ["laptop"]}, {"query": "hose"}]
    requests = [{"user": f"shopper-{n}"} for n in range(40)] + kinds * 2
    results = client.post("/recommend/batch", json={"requests": requests}).json()["results"]
    assert [[entry["item"] for entry in result["items"]] for result in results] == [
        answer.ids for answer in shop_model.recommend_many(requests)
    ]


def test_dimensions_are_named_by_the_items_at_their_ends(client, shop_model):
    low, high = (client.get("/dimensions").json()["dimensions"][3][end] for end in ("low", "high"))
    means = {
        entry["title"]: shop_model.taste([entry["item"]]).mean[3]
        for entry in shop_model.search("", 96)
    }
    assert (low["items"][0], high["items"][0]) == (
        min(means, key=means.get),
        max(means, key=means.get),
    )


def test_the_other_routes(client, shop_model):
    assert (
        client.get("/similar?item=tent&k=3").json() == shop_model.similar_items("tent", 3).to_dict()
    )
    assert {e["item"] for e in client.get("/items?q=MOUSE+gam").json()["items"]} == {"gaming-mouse"}
    assert (
        client.post("/taste", json={"history": ["tent"]}).json()
        == shop_model.taste(["tent"]).to_dict()
    )
    audience = client.post("/audience", json={"item": "tent", "k": 3}).json()
    assert audience == shop_model.audience("tent", 3).to_dict()
    assert client.get("/model").json()["items"] == 96
    assert {client.get(path).status_code for path in ("/health", "/ready", "/docs", "/")} == {200}
    assert 'srplr_requests_total{path="/similar",status="200"}' in client.get("/metrics").text


@pytest.mark.parametrize(
    ("body", "status", "field"),
    [
        ({"k": 1001}, 422, "k"),
        ({"history": ["tent"] * 1001}, 422, "history"),
        ({"history": [{}]}, 422, "history"),
        ({"histroy": []}, 422, "histroy"),
        ({"query": "tent AND"}, 422, "query"),
        ({"k": 101, "explain": True}, 422, "explain"),
        ({"user": "x" * 2**20}, 413, "body"),
        (b"{", 422, "body"),
        (b'{"k": NaN}', 422, "k"),
        ({"at": "tomorrow"}, 422, "at"),
        ({"exclude": [[]] * 20_000}, 422, "exclude.0"),
        (b'{"query": "\\ud800"}', 422, "body"),
        (b"[" * 100_000, 422, "body"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_bad_input_names_its_field(client, body, status, field):
    content = body if isinstance(body, bytes) else json.dumps(body)
    response = client.post("/recommend", content=content, headers=JSON)
    assert (response.status_code, response.json()["field"]) == (status, field)


def test_limits_hold_for_batches_and_bodies_of_unstated_length(client):
    assert (
        client.post("/recommend/batch", json={"requests": [{}] * 257}).json()["field"] == "requests"
    )
    assert client.post("/recommend", content=iter([b" " * 2**19] * 3)).status_code == 413


def test_a_foreign_host_header_is_refused(client):
    assert client.get("/model", headers={"host": "shop.example"}).status_code == 400
    assert client.get("/model", headers={"host": "localhost:1"}).status_code == 200


def test_stalled_bodies_lock_no_one_out(client):
    head = b"%b HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{"
    with ExitStack() as stack:
        for line in [b"GET /health", b"POST /health", b"POST /recommend"] * 270:
            ours = socket.create_connection((client.base_url.host, client.base_url.port))
            stack.enter_context(ours).sendall(head % line)
        large = {"exclude": ["x" * 100] * (bodies.SMALL_BYTES // 50)}
        assert {client.post("/recommend", json=body).status_code for body in ({}, large)} == {200}


def operations(client):
    api = client.get("/openapi.json").json()
    return api, [(path, method) for path, methods in api["paths"].items() for method in methods]


def test_every_example_in_the_schema_works(client):
    api, routes = operations(client)
    for path, method in routes:
        if body := api["paths"][path][method].get("requestBody"):
            name = body["content"]["application/json"]["schema"]["$ref"].split("/")[-1]
            for example in api["components"]["schemas"][name]["examples"]:
                answer = client.request(method, path, json=example).raise_for_status().json()
                assert not answer.get("ignored")


@pytest.mark.parametrize("mode", list(schemathesis.GenerationMode))
def test_requests_generated_from_the_schema_never_cause_a_500(client, served_folder, mode):
    api, routes = operations(client)
    schema = schemathesis.openapi.from_dict(api)
    for path, method in routes:
        if api["paths"][path][method].keys() & {"parameters", "requestBody"} and method != "delete":

            @settings(max_examples=12, suppress_health_check=list(HealthCheck))
            @given(schema[path][method].as_strategy(generation_mode=mode))
            def answered(case):
                assert case.call(base_url=str(client.base_url)).status_code < 500

            answered()
    assert client.get("/model").json()["problem"] is None
