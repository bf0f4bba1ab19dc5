"""`boxseg predict`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from boxseg.api.command import PathLike, command

if TYPE_CHECKING:
    from torch import nn

    from boxseg.datamodules.formats.reader import Reader
    from boxseg.engine.folder_job import Summary


@command
def predict(
    model: PathLike,
    data: PathLike,
    out: PathLike,
    *,
    detections: PathLike | None = None,
    detector: PathLike | None = None,
    min_score: float | None = None,
    category_ids: PathLike | None = None,
    crf: bool | None = None,
    flip: bool | None = None,
    scales: Sequence[float] | None = None,
    tile: int | None = None,
    network: str | nn.Module | None = None,
    network_options: Mapping[str, Any] | None = None,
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
) -> Summary:
    """Write a trained model's masks.

    A semantic model needs only images. A model that segments boxes takes them from detections, or else from a detector.

    Args:
        model: A run, a checkpoint or an export.
        data: An image, a folder of images or a data set.
        out: The label folder to write.
        crf: Refine with the dense CRF. By default, as the recipe says.
        flip: Average with the prediction for the mirrored image. By default, as the recipe says.
        scales: Average over these zooms, such as 0.75,1,1.5.
        tile: A view with a longer side, in pixels, is run in overlapping tiles. By default 1024.
        network: Your own network or its class path, if the model was trained with one.
        network_options: The arguments of that class.

    Returns:
        The same as `label`.

    Example:
        >>> masks = boxseg.predict("run", "photos", "masks", flip=True)
    """
    from boxseg.engine.detections import BoxSource, DataSource
    from boxseg.engine.loading import own_network
    from boxseg.engine.predicting import Overrides, predict_source
    from boxseg.structures.reading import Reading

    return predict_source(
        Path(model),
        DataSource(data, split, images, Reading.of(format, columns, bands, levels, page)),
        Path(out),
        boxes=BoxSource(detections, detector, min_score, category_ids),
        overrides=Overrides(crf=crf, flip=flip, scales=scales, tile=tile),
        network=own_network(network, network_options),
        device=device,
        devices=devices,
        seed=seed,
    )
