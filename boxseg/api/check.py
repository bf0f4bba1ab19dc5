"""`boxseg check`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from boxseg.api.command import PathLike, command

if TYPE_CHECKING:
    from boxseg.datamodules.formats.reader import Reader
    from boxseg.engine.checking import Findings


@command
def check(
    data: PathLike,
    *,
    split: str | None = None,
    images: PathLike | None = None,
    format: str | Reader | None = None,
    columns: str | None = None,
    bands: Sequence[int] | None = None,
    levels: Sequence[float] | None = None,
    page: int | None = None,
) -> Findings:
    """List a data set's classes, counts and problems.

    Every image and true mask is decoded. Of a label folder, it checks the masks, and that they still belong to their
    images and boxes.

    Args:
        data: A VOC or YOLO folder, a COCO .json, a .csv of boxes, an annotation tool's export, or a label folder.

    Returns:
        `dataset`, `counts` and `problems`.

    Example:
        >>> print(boxseg.check("boxes.csv"))
    """
    from boxseg.datamodules.formats.registry import scan
    from boxseg.engine.checking import check_dataset, check_folder
    from boxseg.store.label_folder import LabelFolder
    from boxseg.store.layout import begun_manifest
    from boxseg.structures.reading import Reading

    if begun_manifest(Path(data)):
        return check_folder(LabelFolder(data, images), images)
    return check_dataset(scan(data, split, images, Reading.of(format, columns, bands, levels, page)))
