import math

import pytest
import torch
from torch.nn.functional import cross_entropy
from torch.testing import assert_close

from srplr.nn import losses


def assert_same(ours, plain, inputs):
    assert_close(ours, plain)
    gradients = (torch.autograd.grad(3 * loss, inputs, retain_graph=True) for loss in (ours, plain))
    assert_close(*gradients)


@pytest.fixture(params=[(1, 1.0), (300, 1.0), (300, 30.0)], ids=["one", "tiles", "huge logits"])
def problem(request, monkeypatch):
    monkeypatch.setattr(losses, "CPU_TILE_CELLS", 1)
    count, scale = request.param
    torch.manual_seed(0)
    queries, vectors = (scale * torch.randn(n, 8, dtype=torch.float64) for n in (count, 50))
    return queries.requires_grad_(), vectors.requires_grad_(), torch.randint(50, (count,))


def test_the_tiled_softmax_equals_the_plain_one(problem):
    queries, vectors, targets = problem
    ours = losses.full_softmax_loss(queries, vectors, targets)
    assert_same(ours, cross_entropy(queries @ vectors.T, targets), [queries, vectors])


def test_the_sampled_softmax_is_the_plain_one_over_the_target_and_the_sample(problem):
    queries, vectors, targets = problem
    negatives, every = torch.arange(0, 45, 3), torch.arange(50)
    spared = torch.stack([targets, (targets + 3) % 50, torch.full_like(targets, -1)], dim=1)
    counted = torch.isin(every, negatives) & (every != spared[:, 1:2]) | (every == spared[:, :1])
    plain = cross_entropy((queries @ vectors.T).masked_fill(~counted, -torch.inf), targets)
    ours = losses.sampled_softmax_loss(
        queries, vectors[targets], vectors[negatives], spared, negatives
    )
    assert_same(ours, plain, [queries, vectors])


@pytest.mark.parametrize("offset", [0.0, 5.0], ids=["centred", "far from zero"])
def test_bfloat16_products_keep_the_loss_and_its_gradients(offset):
    torch.manual_seed(0)
    queries = torch.randn(300, 16, requires_grad=True)
    vectors = (offset + 0.5 * torch.randn(200, 16)).requires_grad_()
    targets = torch.randint(200, (300,))
    ours = losses.full_softmax_loss(queries, vectors, targets, torch.bfloat16)
    plain = cross_entropy(queries @ vectors.T, targets)
    assert ours.item() == pytest.approx(plain.item(), rel=1e-3)
    gradients = (torch.autograd.grad(loss, [queries, vectors]) for loss in (ours, plain))
    for rounded, exact in zip(*gradients, strict=True):
        assert 0 < (rounded - exact).norm() < 0.02 * exact.norm()


def test_the_contrastive_loss_by_hand():
    views = torch.eye(2)  # each row meets its counterpart at 1, and two others at 0
    assert losses.contrastive_loss(views, views).item() == pytest.approx(math.log(math.e + 2) - 1)
