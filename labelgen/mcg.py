"""`mcg`: the segment proposal that best fits the box (Khoreva et al., section 3.2.2)."""

from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boxseg.io.images import resize_image
from boxseg.labelgen.base import BoxwiseGenerator, Options, Scene
from boxseg.labelgen.boundaries import Boundaries
from boxseg.labelgen.mcg_files import Chooser, read_proposals
from boxseg.ops.hierarchy import RegionGraph, RegionTree, check_leaves, find_leaves
from boxseg.ops.outline import full_resolution
from boxseg.ops.proposals import Pick, best_group
from boxseg.structures.errors import BoxsegError
from boxseg.structures.masks import BoxMask, inscribed_ellipse
from boxseg.structures.sizes import shrunk
from boxseg.structures.windows import Window

ZOOM, SIZES = 0.75, (384, 640)
"""Hierarchies are built on the image at this zoom, or as near as keeps its longer side within these pixels."""
SCALES = (1.0, 0.5)


class Mcg(BoxwiseGenerator):
    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self.pick = Pick(shape=0, boundary=0) if options.plain else Pick()
        self.folder = Path(options.proposals) if options.proposals else None
        if self.folder and not self.folder.is_dir():
            raise BoxsegError(f"{self.folder}: --proposals must be a folder of .mat files")
        check_leaves(options.leaves)

    @cached_property
    def boundaries(self) -> Boundaries:
        """Precomputed proposals need none."""
        return Boundaries(self.options)

    def settings(self) -> dict[str, Any]:
        source = (
            {"proposals": "files"}
            if self.folder
            else {"zoom": ZOOM, "size": SIZES, "scales": SCALES, "leaves": self.options.leaves}
        )
        return {"pick": asdict(self.pick), **source}

    def weights(self) -> str | None:
        return None if self.folder else self.boundaries.fingerprint

    def inputs(self, name: str) -> list[Path]:
        return [self.folder / f"{name}.mat"] if self.folder else self.boundaries.files(name)

    def _proposals(self, scene: Scene) -> tuple[NDArray[np.int32], Chooser]:
        """One hierarchy for the finest scale's boundaries and one for the mean of all scales, on the same leaves."""
        if self.folder:
            return read_proposals(self.inputs(scene.name)[0], scene.image.shape[:2])
        shape = shrunk(scene.image.shape, int(np.clip(ZOOM * max(scene.image.shape[:2]), *SIZES)))
        maps = [
            resize_image(self.boundaries.whole(scene, shrunk(shape, round(max(shape) * s) or 1)), shape) for s in SCALES
        ]
        combined = np.mean(maps, 0)
        graph = RegionGraph(find_leaves(maps[0], resize_image(scene.image, shape), self.options.leaves))
        strengths = graph.strengths(combined)
        trees = [RegionTree.build(graph, maps[0]), RegionTree.over(graph, strengths)]
        return graph.leaves, lambda box, in_ellipse, pick: best_group(trees, strengths, box, in_ellipse, pick)

    def mask(self, scene: Scene, window: Window) -> BoxMask:
        if "proposals" not in scene.shared:
            scene.shared["proposals"] = self._proposals(scene)
        leaves, choose = scene.shared["proposals"]
        scaled = Window.of(
            np.multiply(window, np.tile(np.divide(leaves.shape, scene.image.shape[:2])[::-1], 2)),
            leaves.shape,
        )
        inside = leaves[scaled.slices]
        in_ellipse = np.bincount(inside[inscribed_ellipse(scaled.shape)], minlength=leaves.max() + 1)
        foreground = choose(np.array(scaled, float), in_ellipse, self.pick)[inside]
        if scaled != window:
            foreground = full_resolution(foreground.view(np.uint8) * np.uint8(255), scene.image, window)
        return BoxMask(window, foreground if foreground.any() else inscribed_ellipse(window.shape))
