"""Partitions of whole images into detected objects and unknown segments (Pham et al., 2018)."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from boxseg.inference.panoptic.annealing import Chains, Landscape, anneal
from boxseg.inference.panoptic.image_features import ImageFeatures, weighted
from boxseg.inference.panoptic.leaves import Leaves
from boxseg.inference.panoptic.moves import draw_chains
from boxseg.io.images import resize_indices
from boxseg.models.networks.boundary_net import SHIPPED_WEIGHTS, shared_boundary_net
from boxseg.ops.devices import Batches, resolve_device
from boxseg.ops.hierarchy import leaf_boxes
from boxseg.structures.masks import BoxMask, box_ious
from boxseg.structures.panoptic_recipe import PanopticRecipe
from boxseg.structures.partition import Partition, Segments
from boxseg.structures.records import Boxes
from boxseg.structures.scene import Scene
from boxseg.structures.sizes import shrunk
from boxseg.structures.windows import Window

_LONGEST = 1600  # pixels; a larger image is divided at this size, and its segments are enlarged
_RIVALS = 4
_LEAST_OVERLAP = 0.25  # of a region's box with a detection, in the baseline


def _reduced(scene: Scene, shape: tuple[int, int]) -> tuple[Boxes, list[BoxMask | None]]:
    """The boxes and masks in the image at `shape`."""
    if shape == scene.shape:
        return scene.boxes, list(scene.masks)
    zoom = np.tile(np.divide(shape, scene.shape)[::-1], 2)

    def reduced(mask: BoxMask) -> BoxMask:
        window = Window.of(zoom * mask.window, shape)
        return BoxMask(window, resize_indices(mask.foreground.astype(np.uint8), window.shape) > 0)

    return scene.boxes * zoom, [mask and reduced(mask) for mask in scene.masks]


def _thinned(masks: Sequence[BoxMask | None], shape: tuple[int, int]) -> list[BoxMask | None]:
    """Only the smallest few masks may contest a pixel. Deep piles would cut the image into single pixels."""
    depth, kept = np.zeros(shape, np.uint8), list(masks)
    for _, index, mask in sorted((np.count_nonzero(m.foreground), k, m) for k, m in enumerate(masks) if m):
        free = mask.foreground & (depth[mask.window.slices] < _RIVALS)
        depth[mask.window.slices] += free
        kept[index] = BoxMask(mask.window, free)
    return kept


def _partition(scene: Scene, leaves: Leaves, labels: Segments) -> Partition:
    """From the region that the search gave each leaf, at the image's own size."""
    return Partition.of_labels(labels, resize_indices(leaves.map, scene.shape), len(scene.boxes))


class Partitioner:
    """Divides scenes, whose boxes have `scores` and `masks`, into segments.

    A partition depends on its own scene, the recipe and the seed only. Calls may come from several threads.
    `min_score` is the lowest score that a box can have.
    """

    def __init__(self, recipe: PanopticRecipe, device: str | None, seed: int, min_score: float = 0) -> None:
        self.min_score = min_score
        self.recipe, self.seed, self.device = recipe, seed, resolve_device(device)
        self.network, self.fingerprint = shared_boundary_net(SHIPPED_WEIGHTS, self.device)
        self.batches = Batches(self.device, cpu=1, gpu=128)

    def __call__(self, scenes: Sequence[Scene]) -> list[Partition]:
        if self.recipe.method != "anneal":
            return [self._baseline(scene) for scene in scenes]
        prepared = [self.prepare(scene) for scene in scenes]
        jobs = [(landscape, chains) for _, landscape, chains in prepared]
        outcomes = self.batches.map(lambda some, _: anneal(some, self.recipe.energy, self.device), jobs)
        return [
            _partition(scene, leaves, outcome.best)
            for scene, (leaves, _, _), outcome in zip(scenes, prepared, outcomes, strict=True)
        ]

    def prepare(self, scene: Scene) -> tuple[Leaves, Landscape, Chains]:
        """All that the search needs: the smallest regions, their terms of the energy, and the moves to try."""
        recipe, shape = self.recipe, shrunk(scene.shape, _LONGEST)
        seen = ImageFeatures.of(scene.image, self.network, self.device)
        boxes, masks = _reduced(scene, shape)
        leaves = seen.leaves(recipe.search.leaves, shape, _thinned(masks, shape))
        features = weighted(seen.features(leaves), recipe.energy)
        raised = np.interp(scene.scores, (self.min_score, 1), (max(self.min_score, recipe.energy.least_score), 1))
        landscape = Landscape.of(leaves, features, boxes, raised.tolist(), recipe.energy)
        return leaves, landscape, draw_chains(leaves, boxes, recipe.search, self.seed)

    def progress(self, scene: Scene, frames: int) -> Iterator[tuple[int, Partition]]:
        """The best partition after ever more steps."""
        leaves, landscape, chains = self.prepare(scene)
        for steps in np.unique((np.linspace(0, 1, frames) ** 2 * self.recipe.search.steps).astype(int)).tolist():
            part = replace(chains, moves=chains.moves[:, :steps].copy(), limits=chains.limits[:, :steps].copy())
            (outcome,) = anneal([(landscape, part)], self.recipe.energy, resolve_device("cpu"))
            yield steps, _partition(scene, leaves, outcome.best)

    def _baseline(self, scene: Scene) -> Partition:
        """Section 6.1: a level of the hierarchy, labelled by box overlap or with the masks pasted on it by score."""
        seen = ImageFeatures.of(scene.image, self.network, self.device)
        known = len(scene.boxes)  # labels below this are detections
        regions = resize_indices(seen.regions(self.recipe.threshold), scene.image.shape) + known
        if self.recipe.method == "paste":
            sizes = (scene.boxes[:, 2:] - scene.boxes[:, :2]).prod(1)
            for index in np.lexsort((-sizes, scene.scores)).tolist():
                if mask := scene.masks[index]:
                    mask.paint(regions, index)
        present = np.bincount(regions.ravel()) > 0
        partition = Partition.of_labels(
            np.flatnonzero(present).astype(np.int32), (present.cumsum() - 1)[regions], known
        )
        if self.recipe.method == "paste" or not known:
            return partition
        overlaps = box_ious(leaf_boxes(partition.segments), scene.boxes)
        return replace(partition, detections=np.where(overlaps.max(1) >= _LEAST_OVERLAP, overlaps.argmax(1), -1))
