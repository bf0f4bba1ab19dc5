"""The record that a run begins with, which keeps a resumed run from mixing other data or settings in."""

import json
import re
import uuid
from pathlib import Path
from typing import Any

import yaml

from boxseg.engine.labelling import own_method
from boxseg.engine.recipes import flatten, recipe_record
from boxseg.engine.splits import fully_supervised
from boxseg.engine.training_data import TrainingData
from boxseg.io.files import file_digest, write_text
from boxseg.io.threads import map_threads
from boxseg.labelgen.registry import describe_generator, is_method
from boxseg.models.model_file import model_path
from boxseg.store.run_folder import VALIDATION_LABELS, RunFolder
from boxseg.structures.digests import digest
from boxseg.structures.errors import BoxsegError
from boxseg.structures.recipe import Recipe
from boxseg.structures.records import Dataset

_FREE_TO_CHANGE = (
    "rounds",
    "wandb.",
    "data.workers",
    "trainer.callbacks",
    "trainer.logger",
    "trainer.plugins",
    "trainer.precision",
    "trainer.profiler",
    "trainer.strategy",
    "trainer.log_every_n_steps",
    "validation_labels",  # their own folder refuses another method
)
"""Settings that may differ when a run is resumed."""
_CONTENTS = "contents of images or masks"


def own_settings(run: RunFolder) -> dict[str, Any]:
    """The settings that a begun run keeps although boxseg's defaults have changed: its methods, and its kind of CRF."""
    identity = run.read().get("identity", {}) if run.exists() else {}
    methods = {"labels": identity.get("labels"), "validation_labels": own_method(run.path / VALIDATION_LABELS)}
    own = {key: method for key, method in methods.items() if method and is_method(method)}
    return own | {key: identity.get(key, False) for key in ("predict.crf", "predict.edges") if identity}


def _contents(data: TrainingData) -> str:
    """A digest of the images and the masks that training reads."""
    samples = [sample for dataset in data.datasets for sample in dataset.samples]
    files = [sample.path for sample in samples]
    files += [path for s in samples if s.path in data.supervised for path in (s.class_mask, s.object_mask) if path]
    if data.given_labels:  # its fingerprint covers these too, but runs of format version 1 recorded them
        files += sorted(data.given_labels.path.glob("semantic/**/*.png"))
    supervised = [sample for dataset in data.training for sample in dataset.samples if sample.path in data.supervised]
    true_masks = [digest([box.truth for box in sample.boxes]) for sample in supervised]
    return digest(list(map_threads(file_digest, files)), true_masks)


def _boxes(dataset: Dataset) -> Any:
    images = [(s.name, s.path.stat().st_size, [(b.corners, b.label) for b in s.boxes]) for s in dataset.samples]
    return dataset.classes.names, images


def _labels(recipe: Recipe, data: TrainingData) -> dict[str, Any]:
    if data.given_labels:
        return {"labels": data.given_labels.fingerprint}
    if isinstance(recipe.labels, str):
        return {"labels": recipe.labels}
    generator = describe_generator(recipe.labels, recipe.label_options)
    return {"labels": generator.name, "arguments of the generator": generator.arguments()}


def _objects(recipe: Recipe) -> dict[str, str]:
    """A digest of how each object from Python prints, and of its plain attributes. The recipe has only its class."""
    digests = {}
    for name in ("network", "loss", "transform"):
        if callable(given := getattr(recipe, name)) and not isinstance(given, type):
            attributes = getattr(given, "__dict__", {}).items()
            plain = {key: value for key, value in attributes if isinstance(value, str | int | float)}
            plain.pop("training", None)
            printed = re.sub(r" at 0x\w+", "", repr(given))
            digests[f"arguments of the {name}"] = digest(printed, plain)
    return digests


def _identity(recipe: Recipe, data: TrainingData, init: Path | None, seed: int) -> dict[str, Any]:
    """All that a run's result depends on."""
    identity = {
        key: value for key, value in flatten(recipe_record(recipe)).items() if not key.startswith(_FREE_TO_CHANGE)
    }
    identity |= {
        "seed": seed,
        "init": init and file_digest(model_path(init)),
        "images or boxes": digest([_boxes(dataset) for dataset in data.datasets]),
        _CONTENTS: _contents(data),
        "rendering": data.rendering.record() or None,
        "true_masks": digest(sorted(path.name for path in fully_supervised(data.training, recipe.true_masks, seed))),
        **_labels(recipe, data),
        **_objects(recipe),
    }
    return dict(json.loads(json.dumps(identity)))


def _require_same(run: RunFolder, identity: dict[str, Any], recorded: dict[str, Any]) -> None:
    # A setting that the run's release did not have had its default.
    begun = flatten(recipe_record(Recipe())) | {key: identity[key] for key in (_CONTENTS, "rendering")} | recorded
    for key in sorted(identity.keys() | recorded.keys()):
        if identity.get(key) != begun.get(key):
            raise BoxsegError(
                f"{run.path}: was begun with other {key} ({begun.get(key)}); "
                "choose another --out, or delete it to start again"
            )


def begin_run(
    run: RunFolder, recipe: Recipe, data: TrainingData, *, init: Path | None, seed: int, steps: int
) -> dict[str, Any]:
    """Start the run's record, or check that the run being resumed is this one. Returns the record."""
    identity = _identity(recipe, data, init, seed)
    state: dict[str, Any] = {"id": uuid.uuid4().hex[:12], "rounds": []}
    if run.exists() and (run.read()["rounds"] or run.checkpoints(1).exists()):
        state = run.read()
        _require_same(run, identity, state["identity"])
    write_text(run.path / "config.yaml", yaml.safe_dump(recipe_record(recipe), sort_keys=False, allow_unicode=True))
    sources = [f"{each.source} ({each.selection}, {len(each.samples)} images)" for each in data.training]
    state |= {"identity": identity, "steps": steps, "data": sources, "task": recipe.task}
    if identity["rendering"]:
        state["rendering"] = identity["rendering"]
    return run.update(**state)
