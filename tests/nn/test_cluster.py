"""Machines that we lack, through stand-ins for what PyTorch does on them."""

from types import SimpleNamespace

import pytest
import torch
from torch import nn

from srplr.errors import SettingsError
from srplr.nn import cluster


@pytest.fixture
def cards(monkeypatch):
    """Two cards. One listed in `cards.unfit` gives memory, but runs no kernel."""
    machine, ones = SimpleNamespace(unfit=set()), torch.ones

    def filled(*shape, device=None, **options):
        if device in machine.unfit:
            raise RuntimeError("CUDA error: no kernel image is available\nCompile with ...")
        return ones(*shape, **options)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", filled)
    return machine


@pytest.fixture
def second_of_two(monkeypatch):
    for name, value in {"TORCHELASTIC_RUN_ID": "x", "WORLD_SIZE": "2", "LOCAL_RANK": "1"}.items():
        monkeypatch.setenv(name, value)


def test_auto_passes_over_a_card_without_kernels_and_naming_it_is_an_error(cards):
    assert cluster.pick_device("auto") == torch.device("cuda:0")
    cards.unfit.add("cuda:0")
    assert cluster.pick_device("auto") == cluster.CPU
    with pytest.raises(SettingsError, match=r"no kernel image is available$"):
        cluster.pick_device("cuda")


@pytest.mark.parametrize(("name", "index"), [("auto", 1), ("cuda", 1), ("cuda:0", 0)])
def test_each_process_takes_its_own_card(cards, second_of_two, name, index):
    assert cluster.pick_device(name) == torch.device("cuda", index)


@pytest.mark.parametrize("name", ["mps", "meta", "gpu"])
def test_an_unsupported_device_is_refused(name):
    with pytest.raises(SettingsError, match="Choose auto, cpu or cuda"):
        cluster.pick_device(name)


def test_seeding_touches_only_the_device_in_use_and_is_undone(monkeypatch):
    generators = torch.Generator(), torch.Generator()
    monkeypatch.setattr(torch.cuda, "default_generators", generators)
    before = [g.get_state() for g in (torch.default_generator, *generators)]
    draws = []
    for seed in (3, 3, 4):
        with cluster.seeded(seed, device=torch.device("cuda:1")):
            draws.append((torch.rand(1).item(), torch.rand(1, generator=generators[1]).item()))
            assert generators[0].get_state().equal(before[1])
    assert draws[0] == draws[1]
    assert all(a != b for a, b in zip(draws[0], draws[2], strict=True))
    after = [g.get_state() for g in (torch.default_generator, *generators)]
    assert all(map(torch.equal, before, after, strict=True))


@pytest.mark.parametrize(
    ("sparse", "has_nccl", "other_card", "group"),
    [
        (False, True, "another", "nccl"),
        (True, True, "another", None),
        (False, False, "another", None),
        (False, True, None, None),
        (False, True, "own", None),
    ],
)
def test_nccl_carries_only_dense_gradients_between_cards(
    second_of_two, monkeypatch, sparse, has_nccl, other_card, group
):
    network = nn.Sequential(nn.Embedding(3, 2, sparse=sparse))
    card = SimpleNamespace(device=torch.device("cuda:1"), uuid="own")
    monkeypatch.setattr(network, "parameters", lambda: iter([card]))
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: card)
    monkeypatch.setattr(cluster.dist, "is_nccl_available", lambda: has_nccl)
    peers = SimpleNamespace(count=2, gather=lambda own: [other_card, own])
    monkeypatch.setattr(cluster, "_new_group", lambda backend: backend)
    monkeypatch.setattr(nn.parallel, "DistributedDataParallel", lambda _, **options: options)
    assert cluster.in_parallel(network, peers) == {"process_group": group}
