"""`boxseg download`."""

import os
from dataclasses import dataclass
from pathlib import Path

from boxseg.io.files import PathLike
from boxseg.labelgen.registry import is_method, members, unknown_method
from boxseg.models.pretrained import model_folder, timm_folder
from boxseg.models.prompted_file import SHIPPED


@dataclass(frozen=True)
class Cached:
    folders: dict[str, Path]

    def __str__(self) -> str:
        return "\n".join(f"{name}: {path}" for name, path in self.folders.items()) or "nothing needs downloading"


def download(
    *,
    config: PathLike | None = None,
    method: str | None = None,
    model: PathLike | None = None,
    detector: PathLike | None = None,
) -> Cached:
    """Cache the weights that a recipe, a method or a detector needs; with none of them, those of the default recipe."""
    if method and not is_method(method):
        raise unknown_method(method)
    folders, methods = {}, members(method) if method else []
    if config or not (method or detector):
        from boxseg.engine.recipes import load_recipe

        recipe = load_recipe(os.fspath(config or "default"), {})
        methods += members(recipe.labels)
        methods += members(recipe.validation_labels)
        if recipe.model.pretrained and recipe.model.encoder != SHIPPED:
            name = recipe.model.encoder.removeprefix("tu-")
            folders[name] = (
                model_folder(name)
                if recipe.model.architecture in ("dinov2", "box-net", "box-sam")
                else timm_folder(name)
            )
    if "sam" in methods:
        from boxseg.labelgen.sam import DEFAULT_MODEL

        name = os.fspath(model or DEFAULT_MODEL)
        folders[name] = model_folder(name)
    if detector:
        from boxseg.inference.detectors import MASK_RCNN, mask_rcnn_weights

        folders[os.fspath(detector)] = (
            mask_rcnn_weights() if detector == MASK_RCNN else model_folder(os.fspath(detector))
        )
    return Cached(folders)
