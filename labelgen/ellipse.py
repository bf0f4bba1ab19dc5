"""`ellipse`: the ellipse that fits in the box."""

import numpy as np

from boxseg.core.masks import BoxMask
from boxseg.core.windows import Mask, Window
from boxseg.labelgen.base import BoxwiseGenerator, Scene


def inscribed_ellipse(shape: tuple[int, int]) -> Mask:
    """Never empty, which makes it the answer where another method finds nothing."""
    y, x = ((2 * np.arange(side, dtype=np.float32) + 1) / side - 1 for side in shape)
    return np.asarray(x**2 <= 1 - y[:, None] ** 2)


class Ellipse(BoxwiseGenerator):
    forkable = True

    def mask(self, scene: Scene, window: Window) -> BoxMask:
        return BoxMask(window, inscribed_ellipse(window.shape))


def or_ellipse(mask: BoxMask) -> BoxMask:
    """The mask, or where a network found nothing in the box, an ellipse that reviewers see first."""
    return mask if mask.foreground.any() else BoxMask(mask.window, inscribed_ellipse(mask.window.shape), quality=0.0)
