"""`ellipse`: the ellipse that fits in the box."""

from boxseg.labelgen.base import BoxwiseGenerator, Scene
from boxseg.structures.masks import BoxMask, inscribed_ellipse
from boxseg.structures.windows import Window


class Ellipse(BoxwiseGenerator):
    forkable = True

    def mask(self, scene: Scene, window: Window) -> BoxMask:
        return BoxMask(window, inscribed_ellipse(window.shape))
