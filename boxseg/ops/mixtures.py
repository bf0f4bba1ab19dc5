"""Gaussian mixtures of colours, fitted for a batch of images at once.

A Gaussian's log-density is linear in a colour's ten monomials, so both halves of EM are matrix products.
"""

import torch
from torch import Tensor

_FIRST, _SECOND = [0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]
_SQUARE = [0, 3, 4, 3, 1, 5, 4, 5, 2]  # a symmetric 3×3 matrix from its six distinct entries


def monomials(colours: Tensor) -> Tensor:
    """(B, 3, N) to (B, 10, N): 1, the channels and their six products."""
    return torch.cat([torch.ones_like(colours[:, :1]), colours, colours[:, _FIRST] * colours[:, _SECOND]], 1)


def initial_shares(terms: Tensor, weights: Tensor, components: int) -> Tensor:
    """Pixel weights (B, M, N) of M mixtures to shares (B, M, K, N): K bands of equal mass by brightness."""
    order = terms[:, 1:4].sum(1, keepdim=True).argsort(dim=-1, stable=True).expand_as(weights)
    mass = weights.gather(-1, order).cumsum(-1)
    rank = torch.empty_like(mass).scatter_(-1, order, mass / mass[..., -1:].clamp(min=1e-6))
    band = (rank * components).floor().clamp(max=components - 1)
    return (band[:, :, None] == torch.arange(components, device=terms.device)[:, None]).float()


def fit(terms: Tensor, shares: Tensor, noise: float) -> Tensor:
    """EM's M-step: weighted shares (B, M, K, N) to coefficients (B, M, K, 10) of each log(π·density).

    `noise` is a standard deviation added to every component, so that a flat colour has a density.
    """
    moments = (shares.flatten(1, 2) @ terms.mT).unflatten(1, shares.shape[1:3]).double()
    mass = moments[..., :1] + 1e-4
    mean = moments[..., 1:4] / mass
    covariance = (moments[..., 4:] / mass - mean[..., _FIRST] * mean[..., _SECOND])[..., _SQUARE].unflatten(-1, (3, 3))
    covariance.diagonal(dim1=-2, dim2=-1).add_(noise**2)
    adjugate = torch.linalg.cross(covariance.roll(-1, -2), covariance.roll(-2, -2))
    determinant = (covariance[..., 0, :] * adjugate[..., 0, :]).sum(-1, keepdim=True).clamp(min=noise**6)
    precision = adjugate / determinant[..., None]
    linear = (precision * mean[..., None, :]).sum(-1)
    constant = (mass / mass.sum(-2, keepdim=True)).log() - (determinant.log() + (linear * mean).sum(-1, True)) / 2
    quadratic = -precision[..., _FIRST, _SECOND]
    quadratic[..., :3] /= 2
    return torch.cat([constant, linear, quadratic], -1).float()


def log_densities(terms: Tensor, coefficients: Tensor) -> Tensor:
    """(B, M, K, N): each weighted component's log-density, up to a constant."""
    return (coefficients.flatten(1, 2) @ terms).view(*coefficients.shape[:3], -1)
