"""Who may call what. The application runs in this process."""

import mimetypes
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest
import uvicorn

from srplr.errors import SettingsError
from srplr.serving import scheduler
from srplr.serving.app import create_app
from srplr.serving.guard import PUBLIC, Access
from srplr.serving.server import serve
from srplr.serving.watcher import LiveModel
from srplr.serving.writer import Writer

EVENT = {"events": [{"user": "ann", "item": "tent"}]}
WRITES = [("POST", "/events"), ("PUT", "/items"), ("DELETE", "/users/shopper-1")]


@pytest.fixture(scope="module")
def app_with(shop_folder, tmp_path_factory):
    folder = shutil.copytree(shop_folder, tmp_path_factory.mktemp("guarded") / "model")
    live = LiveModel(folder)

    @contextmanager
    def client(access, read_only=False):
        app = create_app(live, Writer(folder, read_only), access)
        server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
        with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as thread:
            thread.submit(server.run, [listener])
            address = f"http://127.0.0.1:{listener.getsockname()[1]}"
            try:
                with httpx.Client(base_url=address, trust_env=False, timeout=60) as caller:
                    yield caller
            finally:
                server.should_exit = True

    return client


def test_each_route_asks_for_the_key_that_its_description_states(app_with):
    with app_with(Access(api_key="full", lists_key="lists")) as client:
        api, open_to_lists = client.get("/openapi.json").json(), set()
        for path, operations in api["paths"].items():
            for method, operation in operations.items():
                keys = {}, {"x-api-key": "wrong"}, {"authorization": "Bearer lists"}
                none, wrong, lists = (client.request(method, path, headers=key) for key in keys)
                assert ("security" in operation) == (path not in PUBLIC)
                assert none.status_code == wrong.status_code == (200 if path in PUBLIC else 401)
                if path not in PUBLIC and lists.status_code != 403:
                    open_to_lists.add(f"{method} {path}")
                    assert "lists key" in operation["description"]
        assert client.post("/events", json=EVENT, headers={"x-api-key": "full"}).status_code == 200
    placements = {f"{m} {p}" for m in ("get", "post") for p in ("/similar", "/trending", "/new")}
    assert open_to_lists == {"post /recommend", "post /recommend/batch", "get /items", *placements}


@pytest.mark.parametrize(
    "access",
    [{"host": "0.0.0.0"}, {"lists_key": "a"}, {"api_key": "a", "lists_key": "a"}],
)
def test_a_server_that_would_be_open_does_not_start(tmp_path, access):
    with pytest.raises(SettingsError, match="SRPLR_API_KEY"):
        serve(tmp_path, **access)


def test_a_page_of_another_site_cannot_write(app_with):
    foreign = [
        {"origin": "https://shop.example"},
        {"origin": "http://localhost:3000"},
        {"origin": "null"},
        {"sec-fetch-site": "cross-site"},
        {"sec-fetch-site": "same-site"},
    ]
    with app_with(Access()) as client:
        before = client.get("/model").json()
        for headers in foreign:
            for write in WRITES:
                assert client.request(*write, json=EVENT, headers=headers).status_code == 403
        for headers in ({}, {"content-type": "text/plain"}):  # as an old browser's form would
            body = b'{"events": [{"user": "ann", "item": "tent"}]}'
            assert client.post("/events", content=body, headers=headers).status_code == 422
        assert (
            client.post("/events", json=EVENT, headers={"host": "shop.example"}).status_code == 400
        )
        assert client.get("/model").json() == before
        own = {"origin": str(client.base_url).rstrip("/"), "sec-fetch-site": "same-origin"}
        assert client.post("/events", json=EVENT, headers=own).json()["accepted"] == 1


def test_scripts_keep_their_type_where_the_system_has_another(app_with):
    mimetypes.add_type("text/plain", ".js")
    with app_with(Access()) as client:
        for path in ("/static/explorer.js", "/viewer/swagger-ui-bundle.js"):
            assert client.get(path).headers["content-type"].startswith("text/javascript")


def test_a_server_started_read_only_refuses_writes_and_a_stalled_one_is_not_ready(
    app_with, monkeypatch
):
    with app_with(Access(), read_only=True) as client:
        assert "--read-only" in client.post("/events", json=EVENT).json()["error"]
        monkeypatch.setattr(scheduler, "STALLED_SECONDS", -1)
        assert [client.get(path).status_code for path in ("/health", "/ready")] == [200, 503]
