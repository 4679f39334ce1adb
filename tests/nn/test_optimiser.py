import copy

import pytest
import torch
from support import new_network, random_sequences
from torch.testing import assert_close

from srplr.nn.optimiser import Optimiser


@pytest.mark.parametrize("chosen", [{"model": "linn"}, {"model": "sasrec", "sparse": True}])
def test_steps_equal_those_of_pytorchs_own_classes(chosen):
    ours = new_network(chosen | {"dim": 8}, random_sequences())
    theirs, optimiser = copy.deepcopy(ours), Optimiser(ours)
    table, sparse = theirs.table.weight, chosen.get("sparse")
    dense = (p for p in theirs.parameters() if not (sparse and p is table))
    groups = [{"params": [p], "weight_decay": theirs.weight_decay(p)} for p in dense]
    adams = [torch.optim.Adam(groups, 0.002)]
    adams += [torch.optim.SparseAdam([table], 0.002, eps=1e-12)] if sparse else []
    for step in range(5):
        for network in (ours, theirs):
            rows = network.table(torch.tensor([step, step, 7]))
            others = [p for p in network.parameters() if p is not network.table.weight]
            rest = sum(p.sin().sum() for p in others[step % 2 :])  # one has no gradient at times
            (rows.sin().sum() + rest).backward()
        optimiser.step()
        for adam in adams:
            adam.step()
            adam.zero_grad()
    assert_close(ours.state_dict(), theirs.state_dict())
