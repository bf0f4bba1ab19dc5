"""`box-net`: the masks of a trained DeepLab_BOX or DeepMask (Khoreva et al., section 5)."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from torch import nn

from boxseg.inference.instance import InstancePredictor
from boxseg.io.files import PathLike
from boxseg.labelgen.base import Generator
from boxseg.structures.errors import BoxsegError
from boxseg.structures.masks import BoxMask
from boxseg.structures.scene import Scene


class BoxNet(Generator):
    """An instance model that you have trained.

    Args:
        model: Its run, checkpoint or export.
        flip: Average with the mask of the mirrored crop. By default, as its recipe says.
        network: An instance of your own network, if the model was trained with one.
    """

    unrecorded = ("model", "flip", "network")

    def __init__(
        self, model: PathLike | None = None, flip: bool | None = None, network: nn.Module | None = None
    ) -> None:
        if not model:
            raise BoxsegError("box-net needs --model RUN; `boxseg train DATA --config box-net --out RUN` makes one")
        self.model, self.flip, self.network = model, flip, network

    def setup(self, device: str | None, seed: int) -> None:
        self.predictor = InstancePredictor(Path(self.model), device, self.flip, self.network)
        self.batch_size = self.predictor.batches.size

    def __call__(self, scenes: Sequence[Scene]) -> list[list[BoxMask]]:
        masks = self.predictor.masks(scenes)
        return [list(islice(masks, len(scene.boxes))) for scene in scenes]

    def settings(self) -> dict[str, Any]:
        return {"flip": self.predictor.settings.flip}

    def fingerprint(self) -> str:
        return self.predictor.fingerprint
