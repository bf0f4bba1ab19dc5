"""`grabcut+i`: a vote among perturbed runs of GrabCut+ (Khoreva et al., section 3.2.1)."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from boxseg.labelgen.grabcut_plus import GrabCutPlus
from boxseg.ops.grabcut import Crops, Runs, grabcut_plus
from boxseg.ops.outline import full_resolution
from boxseg.structures.masks import BoxMask
from boxseg.structures.records import Pixels
from boxseg.structures.windows import Window

RUNS = 150
JITTER = 0.05  # of the box's size, for each side
RING = (0.1, 0.6)  # of the box's size
BIAS = 1.5  # nats either way; the paper's runs vary only in box and ring
FOREGROUND, BACKGROUND = 0.7, 0.2  # shares of the votes
_STEPS = 40  # a vote needs no fully converged runs


class GrabCutVote(GrabCutPlus):
    """A vote among 150 runs of `grabcut+`, which is unsure where they disagree.

    All runs of a box are one batch, and share its crop, its boundaries and its affinities. Each takes 40 steps of
    the solver, whatever `energy` says.
    """

    margin = 80
    batch_sizes = (1, 8)

    def setup(self, device: str | None, seed: int) -> None:
        super().setup(device, seed)
        self.energy = replace(self.energy, steps=_STEPS, last_steps=_STEPS)
        rng = np.random.default_rng(abs(seed))
        boxes = np.array([0, 0, 1, 1]) + rng.uniform(-JITTER, JITTER, (RUNS, 4))
        rings = boxes + rng.uniform(*RING, (RUNS, 1)) * (-1, -1, 1, 1)
        biases = np.linspace(-1, 1, RUNS) * (0 if self.plain else BIAS)
        self.runs = Runs(
            *(torch.tensor(a, dtype=torch.float32, device=self.boundary_net.device) for a in (boxes, rings, biases))
        )

    def settings(self) -> dict[str, Any]:
        vote = {
            "runs": RUNS,
            "jitter": JITTER,
            "ring": RING,
            "foreground": FOREGROUND,
            "background": BACKGROUND,
        }
        return super().settings() | vote | {"bias": float(self.runs.biases.max())}

    def solve(self, crops: Crops) -> tuple[Tensor, Tensor]:
        level, score = grabcut_plus(crops, self.energy, self.runs)
        return (level > 0.5).float().mean(1), score.mean(1)

    def finish(self, level: NDArray[np.uint8], image: Pixels, window: Window, quality: float) -> BoxMask:
        def voted(share: float) -> NDArray[np.uint8]:
            return (level >= 255 * share).astype(np.uint8) * np.uint8(255)

        whole = super().finish(voted(0.5), image, window, quality).foreground
        sure = whole & full_resolution(voted(FOREGROUND), image, window)
        sure = sure if sure.any() else whole
        possible = whole | full_resolution(voted(BACKGROUND), image, window)
        return BoxMask(window, sure, possible & ~sure, quality, whole)
