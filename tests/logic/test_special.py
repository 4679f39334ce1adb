import numpy as np
import scipy.special
import torch

from srplr.logic.special import FEWEST_VALUES, digamma


def test_the_fast_digamma_and_its_gradient_are_scipys_over_the_whole_clamp():
    x = torch.logspace(-9, 9, 2 * FEWEST_VALUES).view(100, -1).T.requires_grad_()
    values = digamma(x)
    assert type(values.grad_fn).__name__ == "_DigammaBackward"
    (2 * values).sum().backward()
    exact = x.detach().double().numpy()
    np.testing.assert_allclose(values.detach(), scipy.special.digamma(exact), rtol=1e-6, atol=1e-6)
    np.testing.assert_allclose(x.grad, 2 * scipy.special.polygamma(1, exact), rtol=2e-6)
