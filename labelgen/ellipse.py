"""`ellipse`: the ellipse that fits in the box."""

from boxseg.core.masks import BoxMask, inscribed_ellipse
from boxseg.core.windows import Window
from boxseg.labelgen.base import BoxwiseGenerator, Scene


class Ellipse(BoxwiseGenerator):
    forkable = True

    def mask(self, scene: Scene, window: Window) -> BoxMask:
        return BoxMask(window, inscribed_ellipse(window.shape))
