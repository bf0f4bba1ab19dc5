"""The mask of the object in each box, from a trained DeepLab_BOX or DeepMask."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from boxseg.inference.predictor import Predictor
from boxseg.io.supplied import supplied_scene
from boxseg.ops.box_crops import crop_one, paste_one
from boxseg.ops.devices import Batches, fast_precision
from boxseg.structures.masks import BoxMask
from boxseg.structures.records import Boxes
from boxseg.structures.scene import Scene
from boxseg.structures.windows import Mask, Window


class InstancePredictor(Predictor):
    """A box-to-mask model. Call it with an RGB image and its boxes to get a mask for each."""

    task = "instance"

    def __init__(
        self, path: Path, device: str | None = None, flip: bool | None = None, network: nn.Module | None = None
    ) -> None:
        super().__init__(path, device, network, flip=flip)
        self.batches = Batches(self.device, cpu=1, gpu=64)

    def __call__(self, image: ArrayLike, boxes: ArrayLike) -> Mask:
        """(N, H, W) booleans for an RGB image and (N, 4) boxes, `x0, y0, x1, y1` in pixels."""
        scene = supplied_scene(image, boxes, rendering=self.rendering)
        return scene.stacked(self.masks([scene]))

    def masks(self, scenes: Sequence[Scene]) -> Iterator[BoxMask]:
        """One for each box of each scene, in order. It may be empty."""
        images = [torch.tensor(scene.image, device=self.device) for scene in scenes]
        boxes = [(image, box) for image, scene in zip(images, scenes, strict=True) for box in scene.boxes]
        return self.batches.map(self._segment, boxes)

    def _segment(self, items: Sequence[tuple[Tensor, Boxes]], size: int) -> list[BoxMask]:
        boxes = torch.tensor(np.array([box for _, box in items]), dtype=torch.float32)
        side = self.model.network.image_size
        crops = [crop_one(image, box, side) for (image, _), box in zip(items, boxes, strict=True)]
        # Always a whole batch: with one shape, a box's mask cannot depend on its company.
        batch = torch.stack(crops + crops[-1:] * (size - len(crops)))
        with fast_precision(self.device):
            scores = self.network.averaged(batch, self.settings.flip).float().cpu()
        masks = []
        for (image, corners), box, inside, coarse in zip(items, boxes, batch[..., 3].cpu(), scores, strict=False):
            window = Window.of(corners, image.shape)
            foreground = paste_one(coarse[0], box, window) > 0
            masks.append(BoxMask(window, foreground.numpy(), quality=_expected_iou(coarse[0], inside)))
        return masks


def _expected_iou(scores: Tensor, box: Tensor) -> float:
    """Of the mask with one drawn from the network's own probabilities, softened because it is too sure of itself."""
    inside = torch.nn.functional.adaptive_avg_pool2d(box[None] / 255, (len(scores), len(scores)))[0]
    likely, chosen = (scores / 2).sigmoid() * inside, (scores > 0) * inside
    return float(torch.minimum(likely, chosen).sum() / torch.maximum(likely, chosen).sum().clamp(min=1e-6))
