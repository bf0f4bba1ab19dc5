"""`boxseg.load`."""

from pathlib import Path
from typing import Any

from boxseg.core.errors import BoxsegError
from boxseg.core.files import PathLike
from boxseg.inference.instance import InstancePredictor
from boxseg.inference.semantic import SemanticPredictor
from boxseg.models.model_file import model_task


def load(path: PathLike, device: str | None = None, **choices: Any) -> SemanticPredictor | InstancePredictor:
    """The predictor of a run, a checkpoint or an export. No code is run from the file.

    Call a semantic one with an image, and an instance one with an image and boxes. `choices` are `predict`'s
    `flip` and, for a semantic model, its `crf`, `scales` and `tile`.
    """
    if model_task(Path(path)) != "instance":
        return SemanticPredictor(Path(path), device, **choices)
    if unused := [name for name, value in choices.items() if name != "flip" and value]:
        raise BoxsegError(f"{path}: is an instance model, which does not use {unused[0]}")
    return InstancePredictor(Path(path), device, choices.get("flip"))
