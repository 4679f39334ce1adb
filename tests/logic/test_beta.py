import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.distributions import Beta as TorchBeta
from torch.distributions import kl_divergence
from torch.testing import assert_close

from srplr.logic import Attention, Beta, conjunction, disjunction, kl, kl_to_all
from srplr.logic.beta import symmetric_kl

seeds = st.integers(0, 10_000)


def draw(seed, *shape):
    generator = torch.Generator().manual_seed(seed)
    return Beta.split(torch.empty(*shape, 8).uniform_(-3, 3, generator=generator).exp())


def attention():
    torch.manual_seed(0)
    return Attention(4)


@given(seeds)
def test_not_is_its_own_inverse(seed):
    assert_close((~~draw(seed)).joined, draw(seed).joined)


@given(seeds, st.integers(1, 6), st.sampled_from([conjunction, disjunction]))
def test_and_and_or_are_idempotent(seed, count, operator):
    item = draw(seed)
    assert_close(operator(Beta.stack(*[item] * count), attention()).joined, item.joined)


@given(seeds, st.permutations(range(5)), st.sampled_from([conjunction, disjunction]))
def test_order_does_not_matter(seed, order, operator):
    items = draw(seed, 5)
    assert_close(operator(items[order], attention()).joined, operator(items, attention()).joined)


def test_operators_by_hand():
    a, b = Beta(torch.tensor([4.0]), torch.tensor([1.0])), Beta(torch.ones(1), torch.tensor([3.0]))
    assert (a & b).joined.tolist() == [2.5, 2.0]
    assert (a | b).joined.tolist() == pytest.approx([1.6, 1.5])  # harmonic means
    assert (a.mean.item(), a.concentration.item()) == pytest.approx((0.8, 5))


@given(seeds)
def test_and_is_a_softmax_average_in_each_dimension(seed):
    items, weigh = draw(seed, 5), attention()
    weights = weigh(items).softmax(0)
    assert weights.std(0).min() > 1e-3
    assert_close(conjunction(items, weigh).alpha, (weights * items.alpha).sum(0))
    assert_close(conjunction(items, weigh).beta, (weights * items.beta).sum(0))


@given(seeds)
def test_masked_operands_have_no_weight(seed):
    items = draw(seed, 5)
    items.alpha[3:] = 1e9
    masked = conjunction(items, attention(), torch.arange(5) < 3)
    assert_close(masked.joined, conjunction(items[:3], attention()).joined)


@given(seeds)
def test_kl_agrees_with_torch_distributions(seed):
    items, users = (Beta.split(draw(seed + n, n).joined.double()) for n in (7, 3))
    expected = kl_divergence(
        TorchBeta(items.alpha, items.beta), TorchBeta(users.alpha[:, None], users.beta[:, None])
    ).sum(-1)
    assert_close(kl(items, users[:, None]), expected)
    assert_close(kl_to_all(items, users), expected)
    both_ways = symmetric_kl(users.symmetric_terms(), items.symmetric_terms())
    assert_close(both_ways, expected + kl_to_all(users, items).T)


def test_extreme_values_stay_finite():
    raw = torch.tensor([[-1e30, 1e30] * 4, [1e30] * 8, [0.0] * 8], requires_grad=True)
    items = Beta.clamped(raw)
    user = conjunction(Beta.split(torch.cat([items.joined, (~items).joined])), attention())
    distance = kl(items, user).sum()
    distance.backward()
    assert distance.isfinite() and raw.grad.isfinite().all()


@given(seeds)
def test_the_gradients_of_kl_equal_those_of_torch_distributions(seed):
    raw = [draw(seed + n).joined.double().requires_grad_() for n in range(2)]
    ours = kl(*map(Beta.split, raw))
    theirs = kl_divergence(*(TorchBeta(*part.chunk(2)) for part in raw)).sum()
    assert_close(torch.autograd.grad(ours, raw), torch.autograd.grad(theirs, raw))
