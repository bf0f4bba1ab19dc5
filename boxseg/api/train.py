"""`boxseg train`."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from boxseg.api.command import PathLike, command
from boxseg.structures.errors import BoxsegError

if TYPE_CHECKING:
    from boxseg.datamodules.formats.reader import Reader
    from boxseg.engine.trained import Trained
    from boxseg.labelgen.base import Generator
    from boxseg.structures.recipe import Recipe

RECIPE = "boxseg.structures.recipe.Recipe"
_SEEDS = 1 << 31


def resolve_recipe(
    config: PathLike, settings: Mapping[str, Any] | None, out: PathLike | None, wandb: str | None, **named: Any
) -> Recipe:
    """The recipe `config`, changed by the `settings`, and then by the `named` options that are settings too.

    A run that was begun in `out` keeps its own methods.
    """
    from boxseg.engine.recipes import load_recipe
    from boxseg.engine.run_record import own_settings
    from boxseg.store.run_folder import RunFolder

    named["wandb.project"] = wandb
    given = {key: os.fspath(v) if isinstance(v, os.PathLike) else v for key, v in named.items() if v is not None}
    own = own_settings(RunFolder(Path(out))) if out else None
    return load_recipe(os.fspath(config), {**(settings or {}), **given}, own=own)


@command
def train(
    data: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    config: PathLike = "default",
    labels: PathLike | Generator | None = None,
    rounds: int | None = None,
    wandb: str | None = None,
    split: str | None = None,
    val_split: str | None = None,
    val_data: PathLike | None = None,
    leave_out: PathLike | None = None,
    init: PathLike | None = None,
    true_masks: float | PathLike | None = None,
    images: PathLike | None = None,
    format: str | Reader | None = None,
    columns: str | None = None,
    bands: Sequence[int] | None = None,
    levels: Sequence[float] | None = None,
    page: int | None = None,
    unannotated: Literal["negatives", "skip"] | None = None,
    device: str | None = None,
    devices: int = 1,
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
) -> Trained:
    """Train a model from boxes. The same call goes on with a run that was stopped.

    Args:
        data: One or more data sets, whose classes are joined by name.
        out: The run's folder.
        config: A recipe's name, or a YAML file.
        labels: A method, a generator or its class path, a label folder, or ground-truth. By default box-sam.
        rounds: How many times to train. Before each later round, the model relabels the training images.
        wandb: The Weights & Biases project to log to.
        split: The split to train on. By default train, or trainval.
        val_split: The split to validate on. By default val, or a tenth of the images.
        val_data: Another data set to validate on.
        leave_out: A file that names images to leave out, one on each line, such as the report's rejected.txt.
        init: A run, a checkpoint or an export to start from.
        true_masks: The images that train on their true masks: a share, or a file of their names.
        unannotated: What the images with no label file are: negatives, or images to skip.
        settings: Overrides of the recipe, such as `{"optimiser.lr": 0.002}`. From Python, the network, the loss, the
            transform, and the Trainer's callbacks, loggers, plugins and strategy may be objects.

    Returns:
        The run's `path`, each round's metrics as `rounds`, and the `chosen` round. It can be passed as a path.

    Example:
        >>> stop = EarlyStopping("val/box_miou", mode="max")
        >>> run = boxseg.train("boxes.csv", "run", settings={"trainer.callbacks": [stop]})
    """
    from boxseg.engine.recipes import without_placement
    from boxseg.engine.rounds import Request, train_in_rounds
    from boxseg.engine.splits import Selection
    from boxseg.structures.reading import Reading

    if not 0 <= seed < _SEEDS:
        raise BoxsegError(f"--seed must be from 0 to {_SEEDS - 1}, not {seed}")
    recipe = resolve_recipe(config, settings, out, wandb, labels=labels, rounds=rounds, true_masks=true_masks)
    recipe, device, devices = without_placement(recipe, device, devices)
    selection = Selection(
        sources=[data] if isinstance(data, str | os.PathLike) else list(data),
        split=split,
        val_split=val_split,
        val_data=val_data,
        images=images,
        unannotated=unannotated,
        leave_out=leave_out,
        reading=Reading.of(format, columns, bands, levels, page),
    )
    start = Path(init) if init else None
    request = Request(selection=selection, recipe=recipe, out=Path(out), init=start, device=device, seed=seed)
    return train_in_rounds(request, devices=devices)
