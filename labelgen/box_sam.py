"""`box-sam` and `box-sam-fast`: a network that looks at the crop of each box. Their weights ship with boxseg."""

from collections.abc import Sequence
from typing import Any

from boxseg.inference.prompted import PromptedPredictor, checked_reach
from boxseg.io.files import PathLike
from boxseg.labelgen.base import Generator
from boxseg.models.prompted_file import shipped_path
from boxseg.structures.masks import BoxMask
from boxseg.structures.scene import Scene


class BoxSam(Generator):
    """SAM 2.1 tiny, cut down and fine-tuned on the crops of boxes.

    Args:
        model: A run that has fine-tuned the network further. By default, the weights that ship.
        reach: The share of its box by which a mask may pass each side, from 0 to 0.125. It is for boxes that cut
            their objects.
    """

    architecture = "box-sam"
    unrecorded = ("model", "reach")

    def __init__(self, model: PathLike | None = None, reach: float = 0.0) -> None:
        self.model, self.reach = model, checked_reach(reach)

    def setup(self, device: str | None, seed: int) -> None:
        source = self.model or shipped_path(self.architecture)
        self.predictor = PromptedPredictor(source, device, self.architecture, self.reach)
        self.batch_size = self.predictor.runner.batch
        self.takes_clicks = self.predictor.card.takes_clicks

    def __call__(self, scenes: Sequence[Scene]) -> list[list[BoxMask]]:
        return self.predictor.masks(scenes)

    def settings(self) -> dict[str, Any]:
        return {"network": self.architecture} | ({"reach": self.reach} if self.reach else {})

    def fingerprint(self) -> str:
        return self.predictor.fingerprint


class BoxSamFast(BoxSam):
    """A MobileNet that learnt from the same masks as `box-sam`."""

    architecture = "box-sam-fast"
