"""The fully connected CRF of Krähenbühl and Koltun (2011), by mean field on two permutohedral lattices."""

from collections.abc import Callable
from functools import lru_cache
from importlib.util import find_spec

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from boxseg.ops.lattice import Lattice, build_lattice
from boxseg.structures.errors import BoxsegError
from boxseg.structures.recipe import CrfSettings

_LANES = 8  # classes in a vector
_PRUNED_AFTER = (1, 2, 3)  # iterations, from 0
_ALIVE = 0.3  # of the leader's belief
Update = Callable[[Tensor, Tensor], Tensor]
"""From scores (N, C) and messages on the vertices (V, C) to the new beliefs, summed onto the vertices (V, C)."""


def _gather(vertices: Tensor, weights: Tensor, values: Tensor) -> Tensor:
    return F.embedding_bag(vertices, values, per_sample_weights=weights, mode="sum")


def portable_update(vertices: Tensor, weights: Tensor, count: int) -> Update:
    """The mean-field step for a GPU. Points are sorted by vertex, since atomic sums would differ from run to run."""
    ordered, order = vertices.flatten().sort(stable=True)
    starts = torch.searchsorted(ordered, torch.arange(count, device=order.device, dtype=ordered.dtype))
    points, shares = order // vertices.shape[1], weights.flatten()[order]

    def update(scores: Tensor, messages: Tensor) -> Tensor:
        beliefs = _gather(vertices, weights, messages).add_(scores).softmax(1)
        return F.embedding_bag(points, beliefs, starts, per_sample_weights=shares, mode="sum")

    return update


def _normalised(lattice: Lattice) -> Lattice:
    """With the symmetric normalisation folded into the weights, which both spread and gather."""
    shape = (lattice.neighbours.shape[1],)
    if lattice.weights.is_cuda:
        ones = lattice.weights.new_zeros(len(lattice.weights), 1)
        mass = portable_update(lattice.vertices, lattice.weights, *shape)(ones, ones.new_zeros(*shape, 1))
    else:
        mass = lattice.vertices.flatten().bincount(lattice.weights.flatten(), *shape)[:, None].float()
    density = _gather(lattice.vertices, lattice.weights, lattice.blur(mass))
    return lattice._replace(weights=lattice.weights * density.add_(1e-20).rsqrt_())


def _places(batch: int, height: int, width: int, device: torch.device) -> Tensor:
    y, x = torch.meshgrid(torch.arange(height, device=device), torch.arange(width, device=device), indexing="ij")
    return torch.stack([x, y]).flatten(1).float().expand(batch, -1, -1)


@lru_cache(maxsize=8)  # most images of a data set have one of a few sizes
def _smoothness(deviation: float, batch: int, height: int, width: int, device: torch.device) -> Lattice:
    return _normalised(build_lattice(_places(batch, height, width, device) / deviation))


def _still_alive(beliefs: Tensor) -> Tensor:
    """The classes that come near the leader in some vertex's (V, C) beliefs, filled up to whole vectors.

    The others have lost everywhere, and would send next to no message from now on.
    """
    shares = (beliefs / beliefs.amax(1, keepdim=True).add_(1e-20)).amax(0)
    count = int((shares > _ALIVE).sum().clamp(min=1))
    return shares.argsort(descending=True, stable=True)[: count + -count % _LANES].sort().values


@torch.inference_mode()
def dense_crf(scores: Tensor, images: Tensor, settings: CrfSettings, portable: bool = False) -> Tensor:
    """Refined scores (B, C, H, W), whose softmax is the CRF's marginals. O(B·H·W·C) for each iteration.

    Args:
        scores: (B, C, H, W) logits or log-probabilities.
        images: (B, H, W, 3) RGB in 0..255.
        portable: Run the GPU's code on the CPU too.
    """
    if settings.backend == "pydensecrf":
        return torch.stack([_pydensecrf(*pair, settings) for pair in zip(scores, images, strict=True)])
    (batch, classes, height, width), device = scores.shape, scores.device
    places, colours = _places(batch, height, width, device), images.flatten(1, 2).mT
    appearance = _normalised(
        build_lattice(torch.cat([places / settings.bilateral_xy, colours / settings.bilateral_rgb], 1))
    )
    smoothness = _smoothness(settings.gaussian_xy, batch, height, width, device)
    counts = [lattice.neighbours.shape[1] for lattice in (appearance, smoothness)]
    vertices = torch.cat([appearance.vertices, smoothness.vertices + counts[0]], 1)
    weights = torch.cat([appearance.weights, smoothness.weights], 1)
    if portable or scores.is_cuda:
        update = portable_update(vertices, weights, sum(counts))
    else:
        from boxseg.ops.crf_numba import fused_update

        update = fused_update(vertices, weights)
    unary = scores.new_full((batch, height, width, classes + -classes % _LANES), -1e30, dtype=torch.float32)
    unary[..., :classes] = scores.permute(0, 2, 3, 1)
    unary = unary.flatten(0, 2)
    messages = unary.new_zeros(sum(counts), unary.shape[1])
    alive, own = torch.arange(unary.shape[1], device=device), unary
    for iteration in range(settings.iterations):
        beliefs = update(own, messages)
        if iteration in _PRUNED_AFTER and len(alive) > _LANES and len(kept := _still_alive(beliefs)) < len(alive):
            beliefs, alive, own = beliefs.index_select(1, kept), alive[kept], own.index_select(1, kept)
        first, second = beliefs.split(counts)
        messages = torch.cat(
            [appearance.blur(first, settings.bilateral_weight), smoothness.blur(second, settings.gaussian_weight)]
        )
    refined = unary.index_add_(1, alive, _gather(vertices, weights, messages))
    return refined.view(batch, height, width, -1)[..., :classes].permute(0, 3, 1, 2)


def require_backend(settings: CrfSettings) -> None:
    if settings.backend == "pydensecrf" and not find_spec("pydensecrf"):
        raise BoxsegError("crf.backend pydensecrf needs the extra boxseg[pydensecrf]")


def _pydensecrf(scores: Tensor, image: Tensor, settings: CrfSettings) -> Tensor:
    require_backend(settings)
    from pydensecrf.densecrf import DenseCRF2D

    classes, height, width = scores.shape
    crf = DenseCRF2D(width, height, classes)
    crf.setUnaryEnergy(np.ascontiguousarray(-scores.float().log_softmax(0).flatten(1).cpu().numpy()))
    crf.addPairwiseGaussian(settings.gaussian_xy, settings.gaussian_weight)
    pixels = image.byte().contiguous().cpu().numpy().copy()
    crf.addPairwiseBilateral(settings.bilateral_xy, settings.bilateral_rgb, pixels, settings.bilateral_weight)
    marginals = torch.tensor(np.array(crf.inference(settings.iterations)), device=scores.device)
    return marginals.clamp(min=1e-30).log().view_as(scores)
