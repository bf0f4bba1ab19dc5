"""`boxseg download`."""

import os
from dataclasses import dataclass
from pathlib import Path

from boxseg.core.files import PathLike
from boxseg.labelgen.registry import is_method, members, unknown_method
from boxseg.models.pretrained import model_folder, timm_folder


@dataclass(frozen=True)
class Cached:
    folders: dict[str, Path]

    def __str__(self) -> str:
        return "\n".join(f"{name}: {path}" for name, path in self.folders.items()) or "nothing needs downloading"


def download(*, config: PathLike | None = None, method: str | None = None, model: PathLike | None = None) -> Cached:
    """Cache the weights that a recipe or a method needs; with neither, those of the default recipe."""
    if method and not is_method(method):
        raise unknown_method(method)
    folders, methods = {}, members(method) if method else []
    if config or not method:
        from boxseg.workflows.recipes import load_recipe

        recipe = load_recipe(os.fspath(config or "default"), {})
        methods += members(recipe.labels)
        if recipe.model.pretrained:
            name = recipe.model.encoder.removeprefix("tu-")
            folders[name] = model_folder(name) if recipe.model.architecture == "dinov2" else timm_folder(name)
    if "sam" in methods:
        from boxseg.labelgen.sam import DEFAULT_MODEL

        name = os.fspath(model or DEFAULT_MODEL)
        folders[name] = model_folder(name)
    return Cached(folders)
