"""`boxseg panoptic`."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from boxseg.api.command import PathLike, command, generator_options

if TYPE_CHECKING:
    from boxseg.datamodules.formats.reader import Reader
    from boxseg.engine.folder_job import Summary
    from boxseg.labelgen.registry import Method
    from boxseg.structures.panoptic_recipe import PanopticRecipe

RECIPE = "boxseg.structures.panoptic_recipe.PanopticRecipe"


def resolve_recipe(config: PathLike, settings: Mapping[str, Any] | None, **named: Any) -> PanopticRecipe:
    """The recipe `config`, changed by the `settings`, and then by the `named` options that are settings too."""
    from boxseg.engine.recipes import load_panoptic_recipe

    given = {key: value for key, value in named.items() if value is not None}
    if "detector" in given or "detections" in given:  # either takes the place of both of the recipe's
        given = {"detector": None, "detections": None} | given
    return load_panoptic_recipe(os.fspath(config), {**(settings or {}), **given})


@command
def panoptic(
    data: PathLike,
    out: PathLike,
    *,
    detections: PathLike | None = None,
    detector: PathLike | None = None,
    min_score: float | None = None,
    category_ids: PathLike | None = None,
    known: PathLike | Sequence[str] | None = None,
    masks_from: str | Method | None = None,
    masks_from_options: Mapping[str, Any] | None = None,
    model: PathLike | None = None,
    method: Literal["anneal", "threshold", "paste"] | None = None,
    config: PathLike = "default",
    animate: str | None = None,
    split: str | None = None,
    images: PathLike | None = None,
    format: str | Reader | None = None,
    columns: str | None = None,
    bands: Sequence[int] | None = None,
    levels: Sequence[float] | None = None,
    page: int | None = None,
    device: str | None = None,
    devices: int = 1,
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
) -> Summary:
    """Divide images into known objects and unknown segments.

    Every pixel ends in one segment. With no detections given, a detector runs.

    Args:
        data: An image, a folder of images or a data set.
        out: The label folder to write.
        min_score: Drop detections that score less. By default 0.5 for a detector, and 0.3 for a file.
        known: The known classes: voc, coco, names joined by commas, or a file of names. By default the input's, or
            else the detector's.
        masks_from: The labelling method that first turns all boxes into masks, or none. By default a detection keeps
            its own mask, and a bare box gets box-sam's.
        masks_from_options: The arguments of that method's generator.
        model: That method's model, as for `label`.
        method: The search, which is the default, or one of the two baselines.
        config: A recipe's name, such as default or paper, or its file.
        animate: Also write search.gif, which shows the search in the image of this name.
        settings: Changes to the recipe, such as `{"search.steps": 9000}`.

    Returns:
        The same as `label`.

    Example:
        >>> partitions = boxseg.panoptic("photos", "partitions", settings={"energy.region": 1000})
    """
    from boxseg.engine.detections import BoxSource, DataSource
    from boxseg.engine.partitioning import partition_source
    from boxseg.structures.reading import Reading

    return partition_source(
        DataSource(data, split, images, Reading.of(format, columns, bands, levels, page)),
        Path(out),
        recipe=resolve_recipe(config, settings, method=method),
        boxes=BoxSource(detections, detector, min_score, category_ids),
        known=known,
        masks_from=masks_from,
        options=generator_options({"model": model}, masks_from_options),
        animate=animate,
        device=device,
        devices=devices,
        seed=seed,
    )
