"""`box-sam` and `box-sam-fast`: a network that looks at the crop of each box. Their weights ship with boxseg."""

from collections.abc import Sequence
from typing import Any

from boxseg.inference.prompted import PromptedPredictor
from boxseg.labelgen.base import Generator, Options, Scene
from boxseg.models.prompted_file import shipped_path
from boxseg.structures.masks import BoxMask


class BoxSam(Generator):
    """SAM 2.1 tiny, fine-tuned on crops. `options.model` is a run that has fine-tuned it further."""

    architecture = "box-sam"

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        source = options.model or shipped_path(self.architecture)
        self.predictor = PromptedPredictor(source, options.device, self.architecture)
        self.batch = self.predictor.runner.batch
        self.takes_clicks = self.predictor.card.takes_clicks

    def settings(self) -> dict[str, Any]:
        return {"network": self.architecture}

    def weights(self) -> str:
        return self.predictor.fingerprint

    def __call__(self, scenes: Sequence[Scene]) -> list[list[BoxMask]]:
        return self.predictor.masks([(scene.image, scene.boxes, scene.clicks) for scene in scenes])


class BoxSamFast(BoxSam):
    """A MobileNet that learnt from the same masks."""

    architecture = "box-sam-fast"
