"""`mcg`: the segment proposal that best fits the box (Khoreva et al., section 3.2.2)."""

from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from boxseg.io.files import PathLike
from boxseg.io.images import resize_image
from boxseg.labelgen.base import Generator
from boxseg.labelgen.boundaries import Boundaries
from boxseg.labelgen.mcg_files import Chooser, read_proposals
from boxseg.ops.hierarchy import RegionGraph, RegionTree, check_leaves, find_leaves
from boxseg.ops.outline import full_resolution
from boxseg.ops.proposals import Pick, best_group
from boxseg.structures.errors import BoxsegError
from boxseg.structures.masks import BoxMask, inscribed_ellipse
from boxseg.structures.scene import Scene
from boxseg.structures.sizes import shrunk
from boxseg.structures.windows import Window

ZOOM, SIZES = 0.75, (384, 640)
"""Hierarchies are built on the image at this zoom, or as near as keeps its longer side within these pixels."""
SCALES = (1.0, 0.5)


class Mcg(Generator):
    """The group of up to four neighbouring regions of a hierarchy that best fits the box.

    Args:
        plain: Pick by the overlap of boxes alone, as the paper does.
        boundaries: A boundary network's run or weights, or a folder of boundary maps. By default, the shipped network.
        proposals: A folder of MCG's precomputed `.mat` files, which replace the hierarchy.
        leaves: The hierarchy's smallest regions: watershed basins, or one of OpenCV's two kinds of superpixel.
    """

    unrecorded = ("plain", "boundaries", "proposals", "leaves")

    def __init__(
        self,
        plain: bool = False,
        boundaries: PathLike | None = None,
        proposals: PathLike | None = None,
        leaves: Literal["watershed", "slic", "seeds"] = "watershed",
    ) -> None:
        self.plain, self.boundaries, self.proposals, self.leaves = plain, boundaries, proposals, leaves

    def setup(self, device: str | None, seed: int) -> None:
        check_leaves(self.leaves)
        self.pick = Pick(shape=0, boundary=0) if self.plain else Pick()
        self.folder = Path(self.proposals) if self.proposals else None
        if not self.folder:
            self.boundary_net = Boundaries(self.boundaries, device)
        elif not self.folder.is_dir():
            raise BoxsegError(f"{self.folder}: --proposals must be a folder of .mat files")

    def settings(self) -> dict[str, Any]:
        source = (
            {"proposals": "files"}
            if self.folder
            else {"zoom": ZOOM, "size": SIZES, "scales": SCALES, "leaves": self.leaves}
        )
        return {"pick": asdict(self.pick), **source}

    def fingerprint(self) -> str | None:
        return None if self.folder else self.boundary_net.fingerprint

    def inputs(self, name: str) -> list[Path]:
        return [self.folder / f"{name}.mat"] if self.folder else self.boundary_net.files(name)

    def _proposals(self, scene: Scene) -> tuple[NDArray[np.int32], Chooser]:
        """One hierarchy for the finest scale's boundaries and one for the mean of all scales, on the same leaves."""
        if self.folder:
            return read_proposals(self.inputs(scene.name)[0], scene.image.shape[:2])
        longest = int(np.clip(ZOOM * max(scene.shape), *SIZES))
        shape = shrunk(scene.shape, longest)
        views = [shrunk(shape, max(1, round(max(shape) * scale))) for scale in SCALES]
        maps = [resize_image(self.boundary_net.whole(scene, view), shape) for view in views]
        combined = np.mean(maps, 0)
        graph = RegionGraph(find_leaves(maps[0], resize_image(scene.image, shape), self.leaves))
        strengths = graph.strengths(combined)
        trees = [RegionTree.build(graph, maps[0]), RegionTree.over(graph, strengths)]
        return graph.leaves, lambda box, in_ellipse, pick: best_group(trees, strengths, box, in_ellipse, pick)

    def mask(self, scene: Scene, window: Window) -> BoxMask:
        if "proposals" not in scene.shared:
            scene.shared["proposals"] = self._proposals(scene)
        leaves, choose = scene.shared["proposals"]
        zoom_y, zoom_x = np.divide(leaves.shape, scene.shape)
        scaled = Window.of(np.multiply(window, (zoom_x, zoom_y, zoom_x, zoom_y)), leaves.shape)
        inside = leaves[scaled.slices]
        in_ellipse = np.bincount(inside[inscribed_ellipse(scaled.shape)], minlength=leaves.max() + 1)
        foreground = choose(np.array(scaled, float), in_ellipse, self.pick)[inside]
        if scaled != window:
            foreground = full_resolution(foreground.view(np.uint8) * np.uint8(255), scene.image, window)
        return BoxMask(window, foreground if foreground.any() else inscribed_ellipse(window.shape))
