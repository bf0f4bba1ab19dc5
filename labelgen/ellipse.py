"""`ellipse`: the ellipse that fits in the box."""

from boxseg.labelgen.base import Generator
from boxseg.structures.masks import BoxMask, inscribed_ellipse
from boxseg.structures.scene import Scene
from boxseg.structures.windows import Window


class Ellipse(Generator):
    """The ellipse that touches the box's four sides."""

    forkable = True

    def mask(self, scene: Scene, window: Window) -> BoxMask:
        return BoxMask(window, inscribed_ellipse(window.shape))
