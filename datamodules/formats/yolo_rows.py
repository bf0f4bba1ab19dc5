"""The rows of a YOLO label file: boxes, polygons and turned boxes, told apart from keypoints."""

from collections.abc import Iterable
from typing import Any

from boxseg.core import limits
from boxseg.core.errors import BoxsegError
from boxseg.core.records import Box
from boxseg.datamodules.formats.listing import number

POSE = "looks like pose data (a box, then keypoints); in data.yaml, declare `kpt_shape`, or else `task: segment`"
_NO_POSE = ("segment", "obb")


def read_row(row: list[str], labels: dict[int, int], config: dict[str, Any]) -> Box:
    """A box row, with or without a score or keypoints, or a polygon row (which a rotated box also is)."""
    id, *values = (number(text.replace(",", "."), f"column {k}") for k, text in enumerate(row, 1))
    if not id.is_integer() or not 0 <= id < limits.CLASSES or (labels and id not in labels):
        raise BoxsegError(f"the class {row[0]} is not among the data set's class numbers")
    label = labels[int(id)] if labels else int(id) + 1
    if len(values) < 4:
        raise BoxsegError(f"has {len(row)} columns; a box is `class x_centre y_centre width height`")
    if "kpt_shape" in config:
        values = values[:4]
    elif config.get("task") not in _NO_POSE and _looks_like_pose(values):
        raise BoxsegError(POSE)
    score = values.pop() if len(values) % 2 else None
    if max(values) > 2:
        raise BoxsegError(f"has the value {max(values):g}; YOLO's coordinates are shares of the image, 0 to 1")
    if score is not None and not 0 <= score <= 1:
        raise BoxsegError(f"ends with {score:g}, which is no score; rotated boxes must be given by their corners")
    if len(values) == 4:
        x, y, w, h = values
        return Box((x - w / 2, y - h / 2, x + w / 2, y + h / 2), label, score=score)
    xs, ys = values[::2], values[1::2]
    return Box((min(xs), min(ys), max(xs), max(ys)), label, score=score, truth=[values])


def _keypoints_fit(values: list[float]) -> bool:
    """Whether a row can be a box in the image, and then pairs or triples that lie in it (0 0 is unseen)."""
    (x, y, w, h), points = values[:4], values[4:]
    if len(points) == 4 and max(abs(x + points[0] - w - points[2]), abs(y + points[1] - h - points[3])) < 0.002:
        return False  # the corners of a turned box
    if not points or w / 2 > min(x, 1 - x) + 0.01 or h / 2 > min(y, 1 - y) + 0.01:
        return False
    return any(
        all(
            abs(px - x) <= 0.6 * w and abs(py - y) <= 0.6 * h
            for px, py in zip(points[::size], points[1::size], strict=True)
            if px or py
        )
        for size in (2, 3)
        if len(points) % size == 0
    )


def _looks_like_pose(values: list[float]) -> bool:
    """What one row can show; a small polygon in the middle of an image fits as keypoints too."""
    flags = values[6::3]
    if len(values) % 3 == 1 and flags and set(flags) <= {0, 1, 2} and (2 in flags or len(flags) > 1 or len(values) % 2):
        return True
    if len(values) < 10 or not _keypoints_fit(values):
        return False
    # Read as a polygon, (w, h) would be a vertex. In a real polygon it lies near the others.
    w, h, xs, ys = values[2], values[3], [values[0], *values[4:-1:2]], [values[1], *values[5::2]]
    reach = max(max(xs) - min(xs), max(ys) - min(ys))
    return len(values) % 2 == 1 or max(min(xs) - w, w - max(xs), min(ys) - h, h - max(ys)) > reach / 2


def are_keypoints(boxes: Iterable[Box], config: dict[str, Any]) -> bool:
    """What only many rows can show: all of a data set's polygons have one length, and most fit as keypoints."""
    rows = [box.truth[0] + [box.score] * (box.score is not None) for box in boxes if box.truth]
    alike = len(rows) >= 3 and config.get("task") not in _NO_POSE and len(set(map(len, rows))) == 1
    return alike and sum(map(_keypoints_fit, rows)) > 0.8 * len(rows)
