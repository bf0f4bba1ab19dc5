"""Finding a recipe, applying overrides to it and checking it."""

import inspect
from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from difflib import get_close_matches
from importlib.resources import files
from pathlib import Path
from typing import Any, TypeVar

import jsonargparse
import yaml

from boxseg.io.files import check_yaml, read_text
from boxseg.labelgen.registry import describe_generator, implied_method, is_method, members
from boxseg.structures.errors import BoxsegError
from boxseg.structures.panoptic_recipe import PanopticRecipe
from boxseg.structures.recipe import Recipe

_FOLDER = Path(str(files("boxseg.experiments"))) / "recipes"
PANOPTIC_FOLDER = _FOLDER / "panoptic"
Kind = TypeVar("Kind", Recipe, PanopticRecipe)
_OURS = {
    "accumulate_grad_batches", "callbacks", "check_val_every_n_epoch", "default_root_dir", "enable_checkpointing",
    "fast_dev_run", "limit_train_batches", "logger", "max_time", "overfit_batches", "plugins", "strategy",
    "val_check_interval", "enable_progress_bar", "min_epochs", "min_steps", "num_nodes", "num_sanity_val_steps",
    "use_distributed_sampler",
}  # fmt: skip
"""Arguments of `Trainer` that the count of steps, resuming, the launcher and the run's layout depend on."""


def recipe_names(folder: Path = _FOLDER) -> list[str]:
    return sorted(path.stem for path in folder.glob("*.yaml"))


def _parse(text: str, origin: object) -> Any:
    try:
        check_yaml(text, origin)
        return jsonargparse.get_loader("yaml")(text)
    except yaml.YAMLError as error:
        raise BoxsegError(f"{origin}: not valid YAML: {error}") from error


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
    return flat


def _read(config: str, folder: Path, seen: tuple[Path, ...] = ()) -> dict[str, Any]:
    """Dotted keys of a recipe, laid over those of its `base`."""
    beside = (seen[-1].parent if seen else Path()) / config
    path = (beside if beside.is_file() else folder / f"{config}.yaml").resolve()
    if not path.is_file():
        raise BoxsegError(f"{config}: no such file or recipe; the recipes are {', '.join(recipe_names(folder))}")
    tree = _parse(read_text(path), path)
    if not isinstance(tree, dict) or path in seen:
        raise BoxsegError(f"{path}: " + ("is its own base" if path in seen else "a recipe must be a map of settings"))
    base = tree.pop("base", None)
    return (_read(str(base), folder, (*seen, path)) if base else {}) | flatten(tree)


def load_recipe(config: str, overrides: Mapping[str, Any], own: Mapping[str, Any] | None = None) -> Recipe:
    """`config` is a recipe's name or file. `overrides` has dotted or nested keys.

    `own` has the settings of a resumed run. They stand where nothing but the default recipe names others.
    """
    from pytorch_lightning import Trainer

    given = flatten(overrides)
    read, own = _read(config, _FOLDER), dict(own or {})
    flat = (read | own if config == "default" else own | read) | given
    if "trainer.max_epochs" in given:
        flat.pop("trainer.max_steps", None)
    trainer_keys = {f"trainer.{name}" for name in inspect.signature(Trainer).parameters if name not in _OURS}
    recipe = _build(Recipe, config, flat, known=trainer_keys)
    options = {"plain": recipe.plain, "boundaries": recipe.boundaries}
    implied = {"labels": implied_method(options), "validation_labels": implied_method({"plain": recipe.plain})}
    chosen: dict[str, Any] = {key: method for key, method in implied.items() if key not in flat}
    recipe = replace(recipe, **chosen)
    if not is_method(recipe.validation_labels) or "box-net" in members(recipe.validation_labels):
        raise BoxsegError(f"validation_labels takes a method that needs no model, not {recipe.validation_labels!r}")
    if recipe.labels in ("box-sam", "box-sam-fast"):
        describe_generator(recipe.labels, {name: value for name, value in options.items() if value})
    return recipe


def load_panoptic_recipe(config: str, overrides: Mapping[str, Any]) -> PanopticRecipe:
    return _build(PanopticRecipe, config, _read(config, PANOPTIC_FOLDER) | flatten(overrides), set())


def _build(kind: type[Kind], config: str, flat: dict[str, Any], known: set[str]) -> Kind:
    """`known` has the keys that are allowed beside the fields of `kind`."""
    for field in fields(kind):
        known |= (
            {f"{field.name}.{inner.name}" for inner in fields(field.type)} if is_dataclass(field.type) else {field.name}
        )
    for key in flat.keys() - known:
        hint = "".join(f"; did you mean {name}?" for name in get_close_matches(key, known, 1))
        raise BoxsegError(
            f"boxseg sets {key} itself" if key.removeprefix("trainer.") in _OURS else f"there is no setting {key}{hint}"
        )
    tree: dict[str, Any] = {}
    for key, value in flat.items():
        section, _, name = key.rpartition(".")
        if section == "trainer" and isinstance(value, str):
            value = _parse(value, key)
        (tree.setdefault(section, {}) if section else tree)[name] = value
    parser = jsonargparse.ArgumentParser(exit_on_error=False)
    parser.add_class_arguments(kind, "recipe")
    try:
        recipe: Kind = parser.instantiate(parser.parse_object({"recipe": tree})).recipe
    except jsonargparse.ArgumentError as error:
        raise BoxsegError(f"{config}: {str(error).replace('recipe.', '')}") from error
    return recipe
