"""`box-net`: the masks of a trained DeepLab_BOX or DeepMask (Khoreva et al., section 5)."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from boxseg.inference.instance import InstancePredictor
from boxseg.labelgen.base import Generator, Options, Scene
from boxseg.structures.errors import BoxsegError
from boxseg.structures.masks import BoxMask, or_ellipse


class BoxNet(Generator):
    def __init__(self, options: Options, flip: bool | None = None) -> None:
        super().__init__(options)
        if not options.model:
            raise BoxsegError("box-net needs --model RUN; `boxseg train DATA --config box-net --out RUN` makes one")
        self.predictor = InstancePredictor(Path(options.model), options.device, flip)
        self.batch = self.predictor.batches.size

    def settings(self) -> dict[str, Any]:
        return {"flip": self.predictor.settings.flip}

    def weights(self) -> str:
        return self.predictor.fingerprint

    def __call__(self, scenes: Sequence[Scene]) -> list[list[BoxMask]]:
        masks = map(or_ellipse, self.predictor.masks([(scene.image, scene.boxes) for scene in scenes]))
        return [list(islice(masks, len(scene.boxes))) for scene in scenes]
