"""`boxseg convert`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from boxseg.api.command import PathLike, command

if TYPE_CHECKING:
    from boxseg.datamodules.formats.writers import Writer


@command
def convert(
    folder: PathLike,
    out: PathLike,
    *,
    to: str | Writer,
    polygons: bool = False,
    leave_out: PathLike | None = None,
    images: PathLike | None = None,
    seed: int = 0,
) -> Path:
    """Write a label folder, with its images and its edits, as a data set for other tools.

    Args:
        folder: A label folder.
        out: The folder to write.
        to: The format: coco, yolo or voc; or the class path of a `Writer`, or in Python the object.
        polygons: For coco: polygons instead of run-length codes.
        leave_out: A file of images to skip, one on each line, as the report saves them.
        images: Where the images are now, if they have moved.
        seed: Chooses the validation images where the format needs some and the data has none.

    Returns:
        The file or folder that names the new data set.

    Example:
        >>> boxseg.convert("labels", "yolo-seg", to="yolo")
    """
    from boxseg.engine.converting import convert_folder

    return convert_folder(folder, out, to=to, polygons=polygons, leave_out=leave_out, images=images, seed=seed)
