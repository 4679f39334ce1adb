import numpy as np
import pytest
import torch

from srplr.pipeline import ranker_training
from srplr.pipeline.ranker import RankerNetwork
from srplr.pipeline.ranker_training import ranking_loss


def test_the_served_ranker_is_the_trained_one_whatever_the_order_of_columns():
    torch.manual_seed(0)
    network = RankerNetwork(np.array([0.5, -1, 2]), -3, (5, 4))
    torch.nn.init.normal_(network.layers[-1].weight)
    low, high, centre, spread = scales = np.array([[-1] * 3, [1] * 3, [0.1, 0, 2], [1, 2, 3]], "f4")
    inputs = np.random.default_rng(0).normal(size=(2, 6, 4)).astype("f4")
    standard = (inputs[..., [3, 0, 1]].clip(low, high) - centre) / spread
    expected = network(torch.from_numpy(standard).flatten(0, 1)).detach().numpy().reshape(2, 6)
    expected = np.where(expected < -0.2, expected, -0.04 / (expected + 0.4))
    inputs[..., 2] = 0
    ranker = network.frozen(["a", "prior", "b"], scales)
    assert ranker(inputs, ("prior", "b", "no_history", "a")) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("usual", [0.0, 1.0])
def test_the_loss_by_hand(usual):
    chances = torch.tensor([0.2, 0.1, 0.3, 0.05, 1.0])
    cases, hits = torch.tensor([0, 0, 0, 1, 2]), torch.tensor([1.0, 0, 0, 0, 1])
    novel, weights = torch.tensor([1.0, 1, 0, 1, 1]), torch.tensor([2.0, 3, 1, 4, 1])
    order, novel_order = -np.log(0.4 / 1.0), -np.log(0.4 / 0.7)
    level = usual * (0.8 - np.log(0.8)) + ranker_training.MISSES_KEPT * 0.2
    expected = (order + novel_order + ranker_training.LEVEL_WEIGHT * level) / 2
    kinds = torch.tensor([usual, usual, usual, 1, 1])
    loss = ranking_loss(chances.log(), cases, hits, novel, weights.log(), kinds)
    assert float(loss) == pytest.approx(expected, abs=1e-5)
