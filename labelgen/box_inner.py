"""`box-i`: the inner fifth of the box is foreground, and the rest is ignore (Khoreva et al., section 3.1)."""

from typing import Any

import numpy as np

from boxseg.labelgen.base import Generator
from boxseg.structures.masks import BoxMask
from boxseg.structures.scene import Scene
from boxseg.structures.windows import Window

SHARE = 0.2  # of the area


class InnerBox(Generator):
    """The middle fifth of the box, with the rest unsure."""

    forkable = True

    def mask(self, scene: Scene, window: Window) -> BoxMask:
        inner = np.zeros(window.shape, bool)
        height, width = (max(1, round(side * SHARE**0.5)) for side in window.shape)
        top, left = (window.shape[0] - height) // 2, (window.shape[1] - width) // 2
        inner[top : top + height, left : left + width] = True
        return BoxMask(window, inner, ~inner)

    def settings(self) -> dict[str, Any]:
        return {"share": SHARE}
