"""`boxseg train`."""

import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch

from boxseg.engine.boundary_task import BoundaryTask
from boxseg.engine.data import log
from boxseg.engine.fitting import check_settings, drop_checkpoints, fit, step_count
from boxseg.engine.freshness import require_same_boxes
from boxseg.engine.instance_task import InstanceTask
from boxseg.engine.prompted_task import PromptedTask
from boxseg.engine.recipes import load_recipe
from boxseg.engine.run_record import begin_run, own_settings
from boxseg.engine.semantic_task import SemanticTask
from boxseg.engine.splits import Selection, choose_images
from boxseg.engine.task import Job, Task, given_labels
from boxseg.engine.team import join_team, on_devices
from boxseg.engine.tracking import Tracker
from boxseg.io.files import PathLike, claim, write_bytes
from boxseg.models.memo import remembering
from boxseg.models.model_file import FILE_NAME, load_model, read_model, save_model
from boxseg.models.semantic_module import SELECTION_METRIC
from boxseg.ops.devices import resolve_device
from boxseg.store.label_folder import LabelFolder
from boxseg.store.run_folder import RunFolder
from boxseg.structures.errors import BoxsegError
from boxseg.structures.reading import Reading
from boxseg.structures.recipe import Recipe
from boxseg.structures.records import Dataset, Problem
from boxseg.structures.rendering import recorded_rendering

_TASKS: dict[str, type[Task]] = {
    "semantic": SemanticTask,
    "instance": InstanceTask,
    "prompted": PromptedTask,
    "boundary": BoundaryTask,
}
_TIE = 0.01
"""Labels from boxes flatter a model that copies their errors, so a later round wins if it is this close."""


@dataclass(frozen=True)
class Trained:
    path: Path
    rounds: list[dict[str, float]]
    """The validation figures of each round's best checkpoint."""
    chosen: int
    """The round whose model is the run's, from 1."""
    problems: tuple[Problem, ...]

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        lines = [f"round {number}: {_in_words(figures)}" for number, figures in enumerate(self.rounds, 1)]
        return "\n".join([*lines, f"{self.path / FILE_NAME}: the model of round {self.chosen}"])


def _in_words(figures: dict[str, float]) -> str:
    titles = {
        SELECTION_METRIC: "mIoU against labels from the validation boxes",
        "val/miou": "against true masks",
    }
    return ", ".join(f"{titles[key]} {100 * figures[key]:.1f}" for key in titles if key in figures) or "not validated"


def train(
    data: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    config: PathLike = "default",
    labels: PathLike | None = None,
    rounds: int | None = None,
    wandb: str | None = None,
    split: str | None = None,
    val_split: str | None = None,
    val_data: PathLike | None = None,
    init: PathLike | None = None,
    true_masks: PathLike | float | None = None,
    images: PathLike | None = None,
    format: str | None = None,
    columns: str | None = None,
    bands: Sequence[int] | None = None,
    levels: Sequence[float] | None = None,
    page: int | None = None,
    unannotated: str | None = None,
    device: str | None = None,
    devices: int = 1,
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
) -> Trained:
    """Train a model in the run folder `out`. The same call goes on with a run that was stopped.

    `settings` overrides the recipe `config`, as in `{"trainer.max_steps": 100}`.
    """
    named = {"labels": labels, "rounds": rounds, "wandb.project": wandb, "true_masks": true_masks}
    given = {key: os.fspath(v) if isinstance(v, os.PathLike) else v for key, v in named.items() if v is not None}
    recipe = load_recipe(os.fspath(config), {**(settings or {}), **given}, own=own_settings(RunFolder(Path(out))))
    # Where a job runs is no part of what it computes.
    trainer = dict(recipe.trainer)
    count, accelerator = (trainer.pop(key, None) for key in ("devices", "accelerator"))
    if count in (-1, "auto"):
        count = max(1, torch.cuda.device_count()) if "cpu" not in (device, accelerator) else 1
    sources = [data] if isinstance(data, str | os.PathLike) else list(data)
    if not 0 <= seed < 1 << 31:
        raise BoxsegError(f"--seed must be from 0 to {(1 << 31) - 1}, not {seed}")
    return _train(
        Selection(
            sources, split, val_split, val_data, images, unannotated, Reading.of(format, columns, bands, levels, page)
        ),
        Path(out),
        replace(recipe, trainer=trainer),
        Path(init) if init else None,
        device or {"gpu": "cuda"}.get(accelerator, accelerator),
        seed,
        devices=devices if devices != 1 or count is None else count,
    )


@on_devices
def _train(
    selection: Selection, out: Path, recipe: Recipe, init: Path | None, device: str | None, seed: int, devices: int
) -> Trained:
    team, run = join_team(device), RunFolder(out)
    if recipe.data.batch_size % team.size:
        raise BoxsegError(
            f"data.batch_size ({recipe.data.batch_size}) is global, so it must be a multiple of the {team.size} devices"
        )
    check_settings(recipe)
    resolve_device(device)  # so that a device that cannot train is refused before any labelling
    labels = given_labels(recipe)
    training, validation = team.on_rank_zero(lambda: _choose(selection, recipe, run, labels, init, seed))
    job = Job(recipe, training, validation, run, team, device, seed, labels)
    pl.seed_everything(seed, verbose=False)
    task = _TASKS[recipe.task](job, init)
    if rendering := next(filter(None, (dataset.rendering.record() for dataset in training)), None):
        task.description["rendering"] = rendering
    steps, tracker = step_count(recipe, task.examples()), Tracker()
    with team.holding(claim(out, "run")), nullcontext() if recipe.optimiser.encoder_lr else remembering():
        state = team.on_rank_zero(lambda: begin_run(job, task, init, steps))
        figures: list[dict[str, float]] = state["rounds"][: recipe.rounds]
        with team.holding(tracker.tracking(recipe, out, state["id"])):
            for number in range(len(figures) + 1, recipe.rounds + 1):
                tracker.offset = (number - 1) * steps
                figures.append(_train_round(job, task, number, tracker))
                team.on_rank_zero(lambda: run.update(rounds=figures))
                log.info("round %d: %s", number, _in_words(figures[-1]))
            scores = [each.get(SELECTION_METRIC, 0) for each in figures]
            chosen = max(number for number, score in enumerate(scores, 1) if score >= max(scores) - _TIE)
            team.on_rank_zero(lambda: _finish(job, chosen, tracker))
    problems = tuple(problem for dataset in filter(None, [*training, validation]) for problem in dataset.problems)
    return Trained(out, figures, chosen, problems)


def _choose(
    selection: Selection, recipe: Recipe, run: RunFolder, labels: LabelFolder | None, init: Path | None, seed: int
) -> tuple[list[Dataset], Dataset | None]:
    """The images are shown as the begun run, the given labels or the starting model had them, in that order."""
    reading = selection.reading
    for record in (run.exists() and run.read(), labels and labels.manifest, init and read_model(init, None)[0]):
        reading = reading.inheriting(recorded_rendering(record or {}))
    if recipe.task == "prompted" and (selection.val_split or selection.val_data):
        raise BoxsegError(f"{recipe.model.architecture} trains without validation; score it with `evaluate` afterwards")

    def check(dataset: Dataset) -> None:
        if labels:
            require_same_boxes(labels, dataset)

    return choose_images(replace(selection, reading=reading), recipe.data, seed, check)


def _train_round(job: Job, task: Task, number: int, tracker: Tracker) -> dict[str, float]:
    folder, recipe = job.run.round(number), job.recipe
    module, datasets = task.prepare(number)
    seed = job.seed + 1000 * (number - 1)
    pl.seed_everything(seed + job.team.rank, verbose=False)
    device = resolve_device(job.device)
    checkpoint, figures = fit(
        module,
        datasets,
        step_count(recipe, task.examples()),
        recipe,
        folder,
        task.description,
        job.team,
        device,
        seed,
        [tracker],
    )

    def keep() -> None:
        save_model(folder / FILE_NAME, task.description, load_model(checkpoint, recipe.task)[1])
        if tracker.run:
            tracker.log_metrics(
                {"round": number} | {f"best/{k}": v for k, v in figures.items()}, module.global_step - 1
            )
            task.show(folder, tracker, module.global_step - 1)

    job.team.on_rank_zero(keep)
    if number > 1:
        job.team.on_rank_zero(lambda: drop_checkpoints(job.run.round(number - 1)))
    return figures


def _finish(job: Job, chosen: int, tracker: Tracker) -> None:
    write_bytes(job.run.path / FILE_NAME, (job.run.round(chosen) / FILE_NAME).read_bytes())
    job.run.update(chosen=chosen)
    if tracker.run and job.recipe.wandb.artifact:
        tracker.log_model(job.run.path / FILE_NAME)
