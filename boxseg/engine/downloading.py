"""Caching the weights that a job will need, for a machine with no network."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from boxseg.labelgen.registry import Method, describe_generator, is_method
from boxseg.models.pretrained import model_folder, timm_folder
from boxseg.models.prompted_file import SHIPPED
from boxseg.structures.registry import is_class_path


@dataclass(frozen=True)
class Cached:
    """What `download` has cached."""

    folders: dict[str, Path]
    """Where each model is, by its name."""

    def __str__(self) -> str:
        return "\n".join(f"{name}: {path}" for name, path in self.folders.items()) or "nothing needs downloading"


def method_weights(method: Method, options: Mapping[str, Any], offered: Mapping[str, Any]) -> dict[str, Path]:
    """Those that a generator names."""
    return {name: model_folder(name) for name in describe_generator(method, options, offered).inner.hub_models()}


def recipe_weights(config: str, offered: Mapping[str, Any]) -> dict[str, Path]:
    """Those of a recipe's encoder, and of the methods that make its labels."""
    from boxseg.engine.recipes import load_recipe

    recipe, folders = load_recipe(config, {}), {}
    if recipe.network is None and recipe.model.pretrained and recipe.model.encoder != SHIPPED:
        name = recipe.model.encoder.removeprefix("tu-")
        is_transformers = recipe.model.architecture in ("dinov2", "box-net", "box-sam")
        folders[name] = model_folder(name) if is_transformers else timm_folder(name)
    for labels, options in ((recipe.labels, recipe.label_options), (recipe.validation_labels, {})):
        if is_method(labels) or (is_class_path(labels) and not Path(labels).exists()):
            folders |= method_weights(labels, options, offered)
    return folders


def detector_weights(name: str) -> dict[str, Path]:
    from boxseg.inference.detectors import MASK_RCNN, mask_rcnn_weights

    return {name: mask_rcnn_weights() if name == MASK_RCNN else model_folder(name)}
