"""`boxseg.load`."""

from pathlib import Path
from typing import Any

from boxseg.core.files import PathLike
from boxseg.inference.instance import InstancePredictor
from boxseg.inference.semantic import SemanticPredictor
from boxseg.models.model_file import model_task


def load(path: PathLike, device: str | None = None, **choices: Any) -> SemanticPredictor | InstancePredictor:
    """The predictor of a run, a checkpoint or an export. No code is run from the file.

    Call a semantic one with an image, and an instance one with an image and boxes. `choices` are `predict`'s
    `flip` and, for a semantic model, its `crf`, `scales` and `tile`.
    """
    kind = InstancePredictor if model_task(Path(path)) == "instance" else SemanticPredictor
    return kind(Path(path), device, **choices)
