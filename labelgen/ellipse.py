"""`ellipse`: the ellipse that fits in the box."""

import numpy as np

from boxseg.core.masks import BoxMask, Mask, Window
from boxseg.labelgen.base import BoxwiseGenerator, Scene


def inscribed_ellipse(shape: tuple[int, int]) -> Mask:
    """Never empty, which makes it the answer where another method finds nothing."""
    y, x = ((2 * np.arange(side, dtype=np.float32) + 1) / side - 1 for side in shape)
    return np.asarray(x**2 <= 1 - y[:, None] ** 2)


class Ellipse(BoxwiseGenerator):
    def mask(self, scene: Scene, window: Window) -> BoxMask:
        return BoxMask(window, inscribed_ellipse(window.shape))
