import numpy as np
import torch
from scipy.stats import multivariate_normal

from boxseg.ops import mixtures


def test_densities_are_those_of_the_weighted_gaussians():
    rng = np.random.default_rng(0)
    colours, shares = rng.normal(0, 0.2, (300, 3)) @ rng.uniform(0, 1, (3, 3)), rng.uniform(0, 1, (2, 300)) ** 3
    terms = mixtures.monomials(torch.tensor(colours.T[None]).float())
    found = mixtures.log_densities(terms, mixtures.fit(terms, torch.tensor(shares[None, None]).float(), 0.05))[0, 0]
    for ours, share in zip(found, shares, strict=True):
        covariance = np.cov(colours.T, aweights=share, bias=True) + 0.05**2 * np.eye(3)
        density = multivariate_normal(np.average(colours, 0, share), covariance).logpdf(colours)
        np.testing.assert_allclose(
            ours - 1.5 * np.log(2 * np.pi), density + np.log(share.sum() / shares.sum()), atol=1e-2
        )
