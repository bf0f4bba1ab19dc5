"""`box`: the filled rectangle (Khoreva et al., section 3.1)."""

import numpy as np

from boxseg.labelgen.base import Generator
from boxseg.structures.masks import BoxMask
from boxseg.structures.scene import Scene
from boxseg.structures.windows import Window


class FilledBox(Generator):
    """The whole box."""

    forkable = True

    def mask(self, scene: Scene, window: Window) -> BoxMask:
        return BoxMask(window, np.ones(window.shape, bool))
