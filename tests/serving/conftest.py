import os
import shutil
import subprocess
from contextlib import contextmanager

import httpx
import pytest
from support import SRPLR


@contextmanager
def running_server(folder, api_key=""):
    command = [*SRPLR, "serve", folder, "--port", "0"]
    environment = os.environ | {"SRPLR_API_KEY": api_key}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            address = process.stdout.readline().split()[2]
            with httpx.Client(base_url=address, trust_env=False, timeout=60) as client:
                yield client
        finally:
            process.terminate()


@pytest.fixture(scope="session")
def start_server():
    return running_server


@pytest.fixture(scope="module")
def served_folder(shop_folder, tmp_path_factory):
    return shutil.copytree(shop_folder, tmp_path_factory.mktemp("served") / "model")


@pytest.fixture(scope="module")
def client(served_folder):
    with running_server(served_folder) as client:
        yield client
