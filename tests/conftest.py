import os

import pytest
import torch
from hypothesis import settings
from support import TINY

from srplr import Recommender
from srplr.data.synthetic import shop

# The suite runs in several processes, and starts more.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)

settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shop_tables():
    return shop(users=800)


@pytest.fixture(scope="session")
def shop_folder(shop_tables, tmp_path_factory):
    """A saved default model of the synthetic shop. Tests that change it take a copy."""
    folder = tmp_path_factory.mktemp("shop") / "model"
    Recommender(**TINY, epochs=10).fit(*shop_tables, out=folder)
    return folder


@pytest.fixture(scope="session")
def shop_model(shop_folder):
    return Recommender.load(shop_folder)


@pytest.fixture
def cli(capfd):
    """Run the command in this process; returns its exit status, output and errors."""
    from srplr.cli import main

    def run(*words):
        with pytest.raises(SystemExit) as stop:
            main([str(word) for word in words])
        return stop.value.code or 0, *capfd.readouterr()

    return run
