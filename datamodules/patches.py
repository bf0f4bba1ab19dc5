"""One object with its surroundings, and the changes of geometry that vary it for training."""

from dataclasses import dataclass, replace
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from boxseg.io.images import resize_image
from boxseg.structures.records import Pixels


@dataclass(frozen=True)
class Patch:
    image: Pixels
    target: NDArray[np.uint8]
    """(H, W, 2) in 0..255: the share of each pixel that is the object, and the share that is labelled."""
    box: NDArray[np.float64]

    def tightened(self) -> Self:
        """With the mask's own extent as the box, if there is a mask."""
        x, y, width, height = cv2.boundingRect((self.target[..., 0] > 127).view(np.uint8))
        return replace(self, box=np.array([x, y, x + width, y + height], float)) if width else self

    def shrunk(self, scale: float) -> Self:
        if scale >= 1:
            return self
        height, width = np.maximum(1, np.rint(np.multiply(self.image.shape[:2], scale))).astype(int).tolist()
        scales = np.divide((width, height), self.image.shape[1::-1])
        image, target = (resize_image(layer, (height, width)) for layer in (self.image, self.target))
        return type(self)(image, target, self.box * np.tile(scales, 2))

    def mirrored(self) -> Self:
        x0, y0, x1, y1 = self.box
        width = self.image.shape[1]
        image, target = (np.asarray(cv2.flip(layer, 1), np.uint8) for layer in (self.image, self.target))
        return type(self)(image, target, np.array([width - x1, y0, width - x0, y1]))

    def turned(self, degrees: float) -> Self:
        """On a canvas that holds all of it. The box is the turned mask's extent."""
        sides = np.array(self.image.shape[1::-1])
        matrix = cv2.getRotationMatrix2D(((sides - 1) / 2).tolist(), degrees, 1)
        canvas = np.rint(np.abs(matrix[:, :2]) @ sides).astype(int)
        matrix[:, 2] += (canvas - sides) / 2

        def turn(layer: NDArray[np.uint8], fill: Any) -> NDArray[np.uint8]:
            return np.asarray(cv2.warpAffine(layer, matrix, canvas.tolist(), borderValue=fill))

        whole = np.array([0, 0, *canvas], float)
        return type(self)(turn(self.image, cv2.mean(self.image)), turn(self.target, 0), whole).tightened()
