"""`boxseg.load`."""

from pathlib import Path
from typing import Any

from boxseg.inference.instance import InstancePredictor
from boxseg.inference.prompted import PromptedPredictor
from boxseg.inference.semantic import SemanticPredictor
from boxseg.io.files import PathLike
from boxseg.models.model_file import model_task
from boxseg.structures.errors import BoxsegError


def load(
    path: PathLike, device: str | None = None, **choices: Any
) -> SemanticPredictor | InstancePredictor | PromptedPredictor:
    """The predictor of a run, a checkpoint or an export. No code is run from the file.

    Call a semantic one with an image, and the others with an image and boxes. `choices` are `predict`'s
    `flip` and, for a semantic model, its `crf`, `scales` and `tile`.
    """
    task = model_task(Path(path))
    if task not in ("instance", "prompted"):
        return SemanticPredictor(Path(path), device, **choices)
    if unused := [name for name, value in choices.items() if value and (name, task) != ("flip", "instance")]:
        raise BoxsegError(f"{path}: is a model that segments boxes, which does not use {unused[0]}")
    if task == "prompted":
        return PromptedPredictor(path, device)
    return InstancePredictor(Path(path), device, choices.get("flip"))
