"""The objects of one image as columns of arrays, for use in memory."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boxseg.structures.errors import BoxsegError
from boxseg.structures.partition import Segments
from boxseg.structures.records import Boxes, Pixels
from boxseg.structures.windows import Mask


@dataclass(frozen=True, eq=False)
class Instances:
    """The N objects of an image of H by W pixels, in the order of their boxes.

    Example:
        >>> instances = boxseg.segment_instances("street.jpg", [[120, 80, 340, 210]])
        >>> good = instances.masks[instances.quality > 0.8]
    """

    boxes: Boxes
    """(N, 4) of `x0, y0, x1, y1`, cut to the image."""
    masks: Mask
    """(N, H, W) booleans: the sure foreground."""
    quality: NDArray[np.float64] | None = None
    """(N,): each mask's estimated IoU with the true one. The segments of a partition have none."""
    unsure: Mask | None = None
    """(N, H, W) booleans: neither foreground nor background. None for a method that is sure of every pixel."""
    scores: NDArray[np.float64] | None = None
    """(N,): the detector's confidence, if the boxes came with it."""
    class_ids: NDArray[np.int64] | None = None
    """(N,), if the boxes came with them."""
    class_names: tuple[str, ...] | None = None
    detections: Any = field(default=None, repr=False)
    """supervision's `Detections`, if the boxes came as such."""

    def __len__(self) -> int:
        return len(self.boxes)

    def to_supervision(self) -> Any:
        """supervision's `Detections` with these masks, and `quality` in their `data`.

        If the boxes came as `Detections`, all else that those had is kept, such as tracker ids.
        """
        try:
            import supervision
        except ImportError as error:
            raise BoxsegError("to_supervision needs the package supervision: pip install supervision") from error
        given = self.detections
        data = dict(getattr(given, "data", {}))
        if self.class_names is not None:
            data["class_name"] = np.array(self.class_names, str)
        data.pop("quality", None)  # that of other masks
        if self.quality is not None:
            data["quality"] = self.quality
        class_ids = self.class_ids
        if class_ids is None:  # supervision's annotators colour by them
            class_ids = np.unique(self.class_names or [""] * len(self), return_inverse=True)[1]
        return supervision.Detections(
            xyxy=self.boxes,
            mask=self.masks,
            confidence=self.scores,
            class_id=class_ids,
            tracker_id=getattr(given, "tracker_id", None),
            data=data,
            metadata=dict(getattr(given, "metadata", {})),
        )


@dataclass(frozen=True, eq=False)
class PartitionedImage:
    """An image of H by W pixels, divided into S segments: detected objects, and unknown objects or stuff.

    Example:
        >>> result = boxseg.partition("street.jpg", [[120, 80, 340, 210]])
        >>> unknown = result.detections[result.segments] < 0  # (H, W)
    """

    segments: Segments
    """(H, W): each pixel's segment, numbered from 0 without gaps."""
    detections: NDArray[np.int64]
    """(S,): the index in `instances` of the detection that explains each segment, or −1 if it is unknown."""
    instances: Instances
    """Each detection with its segment as its mask. That of a detection which the search rejected is empty."""
    overlay: Pixels = field(repr=False)
    """(H, W, 3): a picture of the partition, shrunk if the image is large."""
