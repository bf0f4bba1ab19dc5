"""An image in memory with its boxes: what generators, predictors and the partitioner all take."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from boxseg.structures.masks import BoxMask
from boxseg.structures.records import Boxes, ClassMap, Clicks, Pixels, Sample
from boxseg.structures.windows import Mask, Window


@dataclass(eq=False)
class Scene:
    """One image with its boxes. `classes`, `scores`, `clicks` and `masks` have one item for each box, or are empty.

    Example:
        >>> scene = Scene(np.zeros((40, 60, 3), np.uint8), np.array([[10.0, 5, 30, 25]]))
        >>> scene.image[scene.windows[0].slices].shape
        (20, 20, 3)
    """

    image: Pixels
    """(H, W, 3) uint8 RGB."""
    boxes: Boxes = field(default_factory=lambda: np.zeros((0, 4)))
    """(N, 4) floats: `x0, y0, x1, y1` in pixels from 0, within the image, with the far edge exclusive."""
    name: str = "image"
    """The image's path below its data set's image folder, without the extension."""
    classes: Sequence[str] = ()
    """The name of each box's class."""
    scores: Sequence[float] = ()
    """A detector's confidence in each box, from 0 to 1."""
    clicks: Sequence[Clicks] = ()
    """(K, 3) for each box: x, y, and 1 for a click on the object or 0 for one beside it."""
    masks: Sequence[BoxMask | None] = ()
    """The masks that detections come with. Only the partitioner reads them."""
    shared: dict[str, Any] = field(default_factory=dict, repr=False)
    """Room for what is computed once for the image and used for each of its boxes."""
    _sample: Sample | None = field(default=None, repr=False)

    @classmethod
    def of(cls, sample: Sample, image: Pixels, classes: ClassMap | None = None) -> Self:
        """A data set's image with the boxes that get a mask. A box that has no score counts as certain."""
        objects = sample.objects
        names = [classes.names[box.label - 1] for box in objects] if classes else ()
        scores = [1.0 if box.score is None else box.score for box in objects]
        return cls(image, sample.corners, sample.name, classes=names, scores=scores, _sample=sample)

    @property
    def sample(self) -> Sample:
        """The data set's record of the image. Only a scene that `of` has made has one."""
        assert self._sample, "this scene is of no data set"
        return self._sample

    @property
    def shape(self) -> tuple[int, int]:
        """The image's height and width."""
        return self.image.shape[0], self.image.shape[1]

    @property
    def windows(self) -> list[Window]:
        """The whole pixels of each box."""
        return [Window.of(box, self.shape) for box in self.boxes]

    def with_boxes(self, indices: Sequence[int]) -> Self:
        """The same image with only some of its boxes."""
        columns = {name: getattr(self, name) for name in ("classes", "scores", "clicks", "masks")}
        chosen: dict[str, Any] = {name: [items[k] for k in indices] for name, items in columns.items() if len(items)}
        return replace(self, boxes=self.boxes[list(indices)], **chosen)

    def stacked(self, masks: Iterable[BoxMask]) -> Mask:
        """(N, H, W) booleans: the foreground of each mask at the image's size."""
        return np.array([mask.full(self.shape) for mask in masks], bool).reshape(-1, *self.shape)
