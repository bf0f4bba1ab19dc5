"""What the boundary network sees in a whole image: its contours, and features that are alike within a segment."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray

from boxseg.inference.panoptic.leaves import Leaves
from boxseg.io.images import resize_image
from boxseg.models.networks.boundary_net import BoundaryNet, fitted
from boxseg.ops.devices import fast_precision, turn_on
from boxseg.ops.hierarchy import RegionGraph, RegionTree, find_leaves
from boxseg.structures.masks import BoxMask
from boxseg.structures.panoptic_recipe import EnergySettings
from boxseg.structures.records import Pixels
from boxseg.structures.sizes import shrunk

_SIZES = (512, 256)  # pixels; the longer side of the views that the network gets
_EMBEDDING, _CONTEXT = 13, 8  # principal components that are kept; with colour and place, they fill a leaf's sums


@dataclass(frozen=True)
class ImageFeatures:
    """An image's hierarchy of regions, with the contours and the features that it was built from."""

    tree: RegionTree
    boundary: NDArray[np.float32]
    """(h, w), the size of the tree's leaves."""
    maps: dict[str, list[NDArray[np.float32]]]
    """For each kind of feature, (h, w, C) maps of any resolution."""

    @classmethod
    def of(cls, image: Pixels, network: BoundaryNet, device: torch.device) -> "ImageFeatures":
        zoom = _SIZES[0] / max(image.shape[:2])  # a thumbnail is enlarged, so that contours mean the same in it
        shape = max(1, round(image.shape[0] * zoom)), max(1, round(image.shape[1] * zoom))
        small = resize_image(image, shape)
        views = [resize_image(small, (fitted(h), fitted(w))) for h, w in (shrunk(shape, size) for size in _SIZES)]

        def unit(maps: torch.Tensor) -> Any:
            return F.normalize(maps.float())[0].permute(1, 2, 0).contiguous().cpu().numpy()

        with turn_on(device), fast_precision(device, torch.float16):
            outputs = [network(torch.tensor(view, device=device)[None]) for view in views]
            contours = [output.logits[0, 0].float().sigmoid().cpu().numpy() for output in outputs]
            maps = {
                "embedding": [unit(output.embedding) for output in outputs],
                "context": [unit(o.trunk[-1] - o.trunk[-1].mean((2, 3), keepdim=True)) for o in outputs],
                "colour": [np.divide(cv2.cvtColor(views[-1], cv2.COLOR_RGB2Lab), (160, 40, 40), dtype=np.float32)],
            }
        contours = [resize_image(each, shape) for each in contours]
        boundary = np.mean(contours, 0)
        return cls(RegionTree.build(RegionGraph(find_leaves(contours[0], small)), boundary), boundary, maps)

    def regions(self, threshold: float, most: int | None = None) -> NDArray[np.int32]:
        """(h, w): a level of the hierarchy."""
        return np.asarray(self.tree.level(threshold, most).astype(np.int32)[self.tree.graph.leaves])

    def leaves(self, most: int, shape: tuple[int, int], masks: Sequence[BoxMask | None]) -> Leaves:
        """At the resolution `shape`, which is that of the masks."""
        return Leaves.of(self.regions(0, most), resize_image(self.boundary, shape), masks)

    def features(self, leaves: Leaves) -> dict[str, NDArray[np.float64]]:
        """(L, C) of each kind."""
        means = {kind: np.hstack([leaves.means(each) for each in maps]) for kind, maps in self.maps.items()}
        moments = leaves.geometry[0]
        return {
            "embedding": _principal(means["embedding"], moments[:, 0], _EMBEDDING),
            "context": _principal(means["context"], moments[:, 0], _CONTEXT),
            "colour": means["colour"],
            "place": moments[:, 1:3] / moments[:, :1] / (320, 160),
        }


def weighted(features: dict[str, NDArray[np.float64]], energy: EnergySettings) -> NDArray[np.float64]:
    return np.hstack([values * getattr(energy, kind, 1.0) for kind, values in features.items()])


def _principal(values: NDArray[np.float64], areas: NDArray[np.float64], count: int) -> NDArray[np.float64]:
    """The `count` directions in which the pixels vary most, by a few rounds of subspace iteration."""
    centred = torch.from_numpy(values - np.average(values, 0, areas))  # torch, unlike numpy, keeps to our threads
    spread = centred.T * torch.from_numpy(areas / areas.sum())
    basis = torch.from_numpy(np.random.default_rng(0).normal(size=(values.shape[1], count)))
    for _ in range(4):
        basis = torch.linalg.qr(spread @ (centred @ basis)).Q
    return np.asarray((centred @ basis).numpy())
