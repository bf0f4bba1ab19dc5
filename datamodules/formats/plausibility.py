"""Misreadings that no single box shows: wrong units, a wrong layout, or boxes drawn on images of another size."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from boxseg.datamodules.formats.listing import Entry, Problems

_FAR = 0.25  # of a box's area; with more outside its image, it is far outside
_MOST_FAR = 0.5  # of the boxes
_SLACK = 2.0  # pixels


def check_boxes(
    entries: Sequence[Entry], shapes: Mapping[Path, tuple[int, int]], problems: Problems, confirmed: bool = False
) -> None:
    """`shapes` has each usable image's. If the user has `confirmed` the format or the columns, boxes may overhang."""
    rows = [(box, entry) for entry in entries if entry.path in shapes for box in entry.boxes]
    if not rows:
        return
    origin, sizes = rows[0][1].origin, np.array([shapes[entry.path][::-1] for _, entry in rows], float)
    is_relative = np.array([[entry.relative] for _, entry in rows])
    corners = np.array([box.corners for box, _ in rows], float) * np.where(is_relative, np.tile(sizes, 2), 1)
    sides = corners[:, 2:] - corners[:, :2]
    if not is_relative.any() and corners.max() <= 2 < sizes.min() and (corners % 1).any():
        problems.add("error", origin, "all coordinates lie between 0 and 1, but this format takes pixels")
    elif (sides.round() == sizes).all() and (abs(corners[:, :2]).sum(1) > _SLACK).any():
        problems.add("error", origin, "every box has its image's size; are width and height the image's?")
    else:
        inside = abs(corners[:, 2:].clip(0, sizes) - corners[:, :2].clip(0, sizes)).prod(1)
        far = inside < (1 - _FAR) * abs(sides.prod(1))
        overhanging = (corners[:, 2:] > sizes + _SLACK).any(1)
        fit_as_corners = ((corners[:, :2] < sides) & (sides <= sizes + _SLACK)).all()
        if (
            not confirmed
            and all(box.bbox for box, _ in rows)
            and fit_as_corners
            and overhanging.sum() >= max(2, 0.05 * len(rows))
        ):
            cause = (
                "its boxes reach far outside their images, and all would fit if bbox were x0,y0,x1,y1; "
                "say which it is by --columns x0,y0,x1,y1 or --columns x,y,w,h"
            )
            problems.add("error", origin, cause)
        elif not confirmed and far.sum() >= 2 and far.mean() > _MOST_FAR:
            cause = (
                f"{far.sum()} of {len(rows)} boxes reach far outside their images; were the images resized, or do the "
                "numbers mean something else? If they are right, name the format with --format"
            )
            problems.add("error", rows[int(far.argmax())][1].origin, cause)
        else:
            for box, entry in (rows[index] for index in np.flatnonzero(far & (inside > 0))):
                where = ", ".join(f"{value:g}" for value in box.corners)
                problems.add("note", entry.origin, f"the box {where} reaches far outside {entry.path.name}, and is cut")
