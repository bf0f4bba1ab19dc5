"""The record that a run begins with, which keeps a resumed run from mixing other data or settings in."""

import json
import uuid
from dataclasses import asdict
from pathlib import Path
from typing import Any

import yaml

from boxseg.engine.labelling import own_method
from boxseg.engine.recipes import flatten
from boxseg.engine.splits import fully_supervised
from boxseg.engine.task import Job, Task
from boxseg.io.files import file_digest, write_text
from boxseg.io.threads import map_threads
from boxseg.labelgen.registry import is_method
from boxseg.models.model_file import model_path
from boxseg.store.run_folder import VALIDATION_LABELS, RunFolder
from boxseg.structures.digests import digest
from boxseg.structures.errors import BoxsegError
from boxseg.structures.recipe import Recipe

_FREE_TO_CHANGE = (
    "rounds",
    "wandb.",
    "data.workers",
    "trainer.precision",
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


def begin_run(job: Job, task: Task, init: Path | None, steps: int) -> dict[str, Any]:
    """Start the run's record, or check that the run being resumed is this one."""
    recipe = json.loads(json.dumps(asdict(job.recipe)))
    identity = {key: value for key, value in flatten(recipe).items() if not key.startswith(_FREE_TO_CHANGE)}
    identity |= {
        "seed": job.seed,
        "init": init and file_digest(model_path(init)),
        "images or boxes": digest(
            [
                (
                    data.classes.names,
                    [(s.name, s.path.stat().st_size, [(b.corners, b.label) for b in s.boxes]) for s in data.samples],
                )
                for data in filter(None, [*job.training, job.validation])
            ]
        ),
        _CONTENTS: digest(list(map_threads(file_digest, task.files())), task.true_codes()),
        "rendering": task.description.get("rendering"),
        "labels": job.label_fingerprint(),
        "true_masks": digest(
            sorted(path.name for path in fully_supervised(job.training, job.recipe.true_masks, job.seed))
        ),
    }
    identity = dict(json.loads(json.dumps(identity)))
    state: dict[str, Any] = {"id": uuid.uuid4().hex[:12], "rounds": []}
    if job.run.exists() and (job.run.read()["rounds"] or (job.run.round(1) / "checkpoints").exists()):
        state = job.run.read()
        # A setting that the run's release did not have had its default.
        begun = flatten(json.loads(json.dumps(asdict(Recipe()))))
        begun |= {_CONTENTS: identity[_CONTENTS], "rendering": identity["rendering"], **state["identity"]}
        for key in sorted(identity.keys() | state["identity"].keys()):
            if identity.get(key) != begun.get(key):
                raise BoxsegError(
                    f"{job.run.path}: was begun with other {key} ({begun.get(key)}); "
                    "choose another --out, or delete it to start again"
                )
    write_text(job.run.path / "config.yaml", yaml.safe_dump(recipe, sort_keys=False, allow_unicode=True))
    sources = [f"{data.source} ({data.selection}, {len(data.samples)} images)" for data in job.training]
    state |= {"identity": identity, "steps": steps, "data": sources}
    state |= {key: task.description[key] for key in ("task", "rendering") if key in task.description}
    return job.run.update(**state)
