"""`box`: the filled rectangle (Khoreva et al., section 3.1)."""

import numpy as np

from boxseg.core.masks import BoxMask
from boxseg.core.windows import Window
from boxseg.labelgen.base import BoxwiseGenerator, Scene


class FilledBox(BoxwiseGenerator):
    forkable = True

    def mask(self, scene: Scene, window: Window) -> BoxMask:
        return BoxMask(window, np.ones(window.shape, bool))
