import os
import shutil
import subprocess
import time
from contextlib import contextmanager

import httpx
import pytest
from support import SRPLR


@contextmanager
def running_server(folder, *options, api_key="", lists_key="", prefix=()):
    """A client of a real server, whose `process` is at hand too."""
    command = [*prefix, *SRPLR, "serve", folder, "--port", "0", *options]
    environment = os.environ | {"SRPLR_API_KEY": api_key, "SRPLR_LISTS_KEY": lists_key}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            address = process.stdout.readline().split()[2]
            with httpx.Client(base_url=address, trust_env=False, timeout=120) as client:
                client.process = process
                yield client
        finally:
            process.kill()


@pytest.fixture(scope="session")
def start_server():
    return running_server


@pytest.fixture(scope="session")
def eventually():
    def wait(condition):
        deadline = time.monotonic() + 90
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.05)

    return wait


@pytest.fixture(scope="module")
def served_folder(shop_folder, tmp_path_factory):
    return shutil.copytree(shop_folder, tmp_path_factory.mktemp("served") / "model")


@pytest.fixture(scope="module")
def client(served_folder):
    with running_server(served_folder) as client:
        yield client
