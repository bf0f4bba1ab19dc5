"""`boxseg evaluate`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from boxseg.api.command import PathLike, command
from boxseg.structures.errors import BoxsegError

if TYPE_CHECKING:
    from boxseg.datamodules.formats.reader import Reader
    from boxseg.engine.evaluate_boundaries import BoundaryScores
    from boxseg.engine.evaluate_masks import Scores
    from boxseg.engine.evaluate_partitions import PartitionScores


@command
def evaluate(
    folder: PathLike,
    data: PathLike,
    *,
    known: PathLike | Sequence[str] | None = None,
    split: str | None = None,
    images: PathLike | None = None,
    format: str | Reader | None = None,
    columns: str | None = None,
) -> Scores | PartitionScores | BoundaryScores:
    """Score a label folder against true masks.

    Classes are matched by name.

    Args:
        folder: A label folder. On BSDS500: a boundary network, a folder of boundary maps, or `shipped`.
        data: The data set that has the true masks.
        known: For partitions, the known classes: voc, coco, names, or a file of names. By default the folder's own.

    Returns:
        The scores, from 0 to 1. Their `as_dict()` is what `--json` prints.

    Example:
        >>> boxseg.evaluate("labels", "VOC2007", split="val").label_iou
    """
    from boxseg.engine.data import going_on_in, known_classes, load_dataset
    from boxseg.engine.evaluate_masks import score_folder
    from boxseg.engine.evaluate_partitions import score_partitions
    from boxseg.store.label_folder import LabelFolder
    from boxseg.structures.reading import Reading

    dataset = load_dataset(data, split, images, reading=going_on_in(folder, Reading.of(format, columns)))
    if dataset.format == "BSDS500":
        from boxseg.engine.evaluate_boundaries import evaluate_boundaries

        return evaluate_boundaries(None if folder == "shipped" else Path(folder), dataset)
    labels = LabelFolder(folder)
    if labels.kind == "partitions":
        return score_partitions(labels, dataset, known_classes(known))
    if known:
        raise BoxsegError(f"{folder}: was not made by `panoptic`, so --known does not apply")
    return score_folder(labels, dataset)
