"""Finding a recipe, applying overrides to it and checking it."""

import inspect
import os
from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from importlib.resources import files
from pathlib import Path
from typing import Any, TypeVar

import jsonargparse
import yaml

from boxseg.engine.components import OBJECT, class_and_arguments
from boxseg.io.files import check_yaml, read_text
from boxseg.labelgen.registry import describe_generator, implied_method, is_method, members
from boxseg.structures.errors import BoxsegError
from boxseg.structures.panoptic_recipe import PanopticRecipe
from boxseg.structures.recipe import Recipe
from boxseg.structures.registry import class_path
from boxseg.structures.signatures import did_you_mean

_FOLDER = Path(str(files("boxseg.experiments"))) / "recipes"
PANOPTIC_FOLDER = _FOLDER / "panoptic"
Kind = TypeVar("Kind", Recipe, PanopticRecipe)
_SECTIONS = {field.name for field in fields(Recipe) if is_dataclass(field.type)}
_OURS = {
    "check_val_every_n_epoch", "default_root_dir", "enable_checkpointing", "enable_progress_bar", "fast_dev_run",
    "limit_train_batches", "max_time", "min_epochs", "num_nodes", "num_sanity_val_steps", "overfit_batches",
    "use_distributed_sampler", "val_check_interval",
}  # fmt: skip
"""Arguments of `Trainer` that the count of steps, resuming, the launcher and the run's layout depend on."""
_OPEN = ("labels", "label_options", "network", "loss", "transform", "optimiser.class_path", "optimiser.init_args")
"""Settings whose values belong to the user's own classes, so that we cannot check them. `trainer.*` are such too."""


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
    return _overlay(_read(str(base), folder, (*seen, path)) if base else {}, flatten(tree))


def _overlay(base: Mapping[str, Any], top: Mapping[str, Any]) -> dict[str, Any]:
    """Dotted settings laid over others. A setting that is replaced, or gets another class, loses its old arguments."""
    stale = [f"{key}." for key in top]
    for key in (key for key in top if key.endswith(".class_path") and top[key] != base.get(key)):
        stale.append(key.replace(".class_path", ".init_args."))
    parents = {key.removesuffix(".class_path") for key in top}
    kept = {key: value for key, value in base.items() if not key.startswith(tuple(stale)) and key not in parents}
    return kept | dict(top)


def _nested(flat: Mapping[str, Any]) -> dict[str, Any]:
    """The reverse of `flatten`. Where a value has settings below it, as `--loss a.B --loss.init_args.c 1` gives, it
    is their class."""
    tree: dict[str, Any] = {}
    for key in sorted(flat):
        *path, name = key.split(".")
        branch = tree
        for part in path:
            if not isinstance(inner := branch.get(part), dict):
                branch[part] = {} if inner is None else {"class_path": inner}
            branch = branch[part]
        branch[name] = flat[key]
    return tree


def _is_open(key: str) -> bool:
    return key.startswith("trainer.") or any(key == name or key.startswith(f"{name}.") for name in _OPEN)


def _typed(key: str, value: Any) -> Any:
    """An open setting's text from the command line as YAML. A generator's options are converted by its signature."""
    return _parse(value, key) if isinstance(value, str) and _is_open(key) and not key.startswith("label") else value


def recipe_record(value: Any) -> Any:
    """A recipe as plain values, for its run's files. An object from Python is recorded by the name of its class."""
    if isinstance(value, Recipe):
        sections = {key: vars(each) if key in _SECTIONS else each for key, each in vars(value).items()}
        return recipe_record(sections)
    if isinstance(value, Mapping):
        return {key: recipe_record(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [recipe_record(each) for each in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value if isinstance(value, str | int | float | None) else {OBJECT: class_path(value)}


def load_recipe(config: str, overrides: Mapping[str, Any], own: Mapping[str, Any] | None = None) -> Recipe:
    """`config` is a recipe's name or file. `overrides` has dotted or nested keys.

    `own` has the settings of a resumed run. They stand where nothing but the default recipe names others.
    """
    read, own = _read(config, _FOLDER), dict(own or {})
    return build_recipe(config, _overlay(read, own) if config == "default" else _overlay(own, read), overrides)


def build_recipe(config: str, base: Mapping[str, Any], overrides: Mapping[str, Any]) -> Recipe:
    """The recipe with the dotted settings `base`, and `overrides` on top. Messages call it `config`."""
    given = flatten({key: _typed(key, value) for key, value in flatten(overrides).items()})
    flat = _overlay(base, given)
    if "trainer.max_epochs" in given:
        flat.pop("trainer.max_steps", None)
    recipe = _build(Recipe, config, {key: value for key, value in flat.items() if not _is_open(key)})
    free = _nested({key: value for key, value in flat.items() if _is_open(key)})
    _check_trainer_keys(free.get("trainer", {}))
    if isinstance(free.get("labels"), dict):
        free["labels"], arguments = class_and_arguments(free["labels"], "labels")
        free["label_options"] = arguments | free.get("label_options", {})
    free["optimiser"] = replace(recipe.optimiser, **free.get("optimiser", {}))
    free.setdefault("labels", implied_method(offered_options(recipe) | free.get("label_options", {})))
    if "validation_labels" not in flat:
        free["validation_labels"] = implied_method({"plain": recipe.plain})
    recipe = replace(recipe, **free)
    if not is_method(recipe.validation_labels) or "box-net" in members(recipe.validation_labels):
        raise BoxsegError(f"validation_labels takes a method that needs no model, not {recipe.validation_labels!r}")
    if recipe.labels in ("box-sam", "box-sam-fast"):
        describe_generator(recipe.labels, offered_options(recipe))  # refuses `plain` and `boundaries`
    return recipe


def without_placement(recipe: Recipe, device: str | None, devices: int) -> tuple[Recipe, str | None, int]:
    """The recipe less `trainer.accelerator` and `trainer.devices`, and the device and their number.

    Where a job runs is no part of what it computes. `device` and `devices` win if they are given.
    """
    import torch

    trainer = dict(recipe.trainer)
    count, accelerator = trainer.pop("devices", None), trainer.pop("accelerator", None)
    device = device or {"gpu": "cuda"}.get(accelerator, accelerator)
    if count in (-1, "auto"):
        count = 1 if device == "cpu" else max(1, torch.cuda.device_count())
    return replace(recipe, trainer=trainer), device, devices if devices != 1 or count is None else count


def offered_options(recipe: Recipe) -> dict[str, Any]:
    """The recipe's settings for the generators that take them."""
    return {key: value for key, value in {"plain": recipe.plain, "boundaries": recipe.boundaries}.items() if value}


def _check_trainer_keys(arguments: Mapping[str, Any]) -> None:
    from pytorch_lightning import Trainer

    known = {f"trainer.{name}" for name in inspect.signature(Trainer).parameters if name not in _OURS}
    for name in arguments:
        if name in _OURS:
            raise BoxsegError(f"boxseg sets trainer.{name} itself")
        _require_known(f"trainer.{name}", known)


def _require_known(key: str, known: set[str]) -> None:
    if key.startswith(("model.class_path", "model.init_args")):
        raise BoxsegError(f"there is no setting {key}; did you mean {key.replace('model', 'network', 1)}?")
    if key not in known:
        raise BoxsegError(f"there is no setting {key}{did_you_mean(key, known)}")


def load_panoptic_recipe(config: str, overrides: Mapping[str, Any]) -> PanopticRecipe:
    return _build(PanopticRecipe, config, _read(config, PANOPTIC_FOLDER) | flatten(overrides))


def _build(kind: type[Kind], config: str, flat: dict[str, Any]) -> Kind:
    """The settings, checked and converted by the annotations of `kind`."""
    known = set[str]()
    for field in fields(kind):
        known |= (
            {f"{field.name}.{inner.name}" for inner in fields(field.type)} if is_dataclass(field.type) else {field.name}
        )
    for key in flat:
        _require_known(key, known)
    parser = jsonargparse.ArgumentParser(exit_on_error=False)
    parser.add_class_arguments(kind, "recipe")
    try:
        recipe: Kind = parser.instantiate(parser.parse_object({"recipe": _nested(flat)})).recipe
    except jsonargparse.ArgumentError as error:
        raise BoxsegError(f"{config}: {str(error).replace('recipe.', '')}") from error
    return recipe
