"""The rows of a YOLO label file: boxes, polygons and turned boxes, told apart from keypoints."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from boxseg.datamodules.formats.listing import UndeclaredClassError, corners_of, extent, number, turned
from boxseg.io.images import read_header
from boxseg.structures import limits
from boxseg.structures.errors import BoxsegError, ImageError
from boxseg.structures.reading import LAYOUTS, Columns
from boxseg.structures.records import Box

POSE = "looks like pose data (a box, then keypoints); in data.yaml, declare `kpt_shape`, or else `task: segment`"
_NO_POSE = ("segment", "obb")
_BOX = ("class", "cx", "cy", "w", "h")
_OVERSHOOT = 0.1  # by which a box's centre or size may leave 0 to 1
_TURNED = "may be a turned box; say what its last column is: --columns class,cx,cy,w,h,angle (or degrees, or score)"


def split_rows(text: str) -> Iterator[tuple[int, list[str]]]:
    """Each row's line number and cells."""
    rows = (line.partition("#")[0].split() for line in text.splitlines())
    return ((line, row) for line, row in enumerate(rows, 1) if row)


def _is_whole(cell: str) -> bool:
    return cell.removeprefix("-").isdecimal()


@dataclass(frozen=True)
class Rows:
    """How a data set's rows are read. What a sixth or seventh column is shows only in all of them together."""

    config: dict[str, Any]
    orders: dict[int, tuple[str, ...] | None] = field(default_factory=dict)
    """For a number of columns, their fields; None where they may be a turned box or a scored one."""
    stated: bool = False
    """Whether the user has given the one order."""

    @classmethod
    def of(cls, texts: Iterable[str], config: dict[str, Any], columns: Columns) -> Self:
        if columns:
            if columns.named or "class" not in columns.order or not _layout(columns.order):
                raise BoxsegError("for YOLO's rows, --columns lists all in order, as in class,cx,cy,w,h,angle")
            return cls(config, {len(columns.order): columns.order}, stated=True)
        orders: dict[int, tuple[str, ...] | None] = {5: _BOX}
        if "kpt_shape" in config:
            return cls(config, orders)
        files = [[row for _, row in split_rows(text) if len(row) in (6, 7)] for text in texts]
        if any(six := [[row for row in rows if len(row) == 6] for rows in files]):
            orders[6] = _six_columns(six, is_turned=config.get("task") == "obb")
        seven = [row for rows in files for row in rows if len(row) == 7]
        if seven and all(map(_is_tracked, seven)) and config.get("task") != "segment":
            orders[7] = (*_BOX, "score", "track")  # and otherwise a triangle
        return cls(config, orders)

    @property
    def note(self) -> str | None:
        extra = [",".join(order) for count, order in self.orders.items() if count > 5 and order and not self.stated]
        return f"rows are read as {' and '.join(extra)}; --columns changes that" if extra else None

    def read(self, row: list[str], labels: dict[int, int], image: Path) -> Box:
        """A box row, with or without further columns, or a polygon row (which a box of four corners also is)."""
        values = [number(text.replace(",", "."), f"column {k}") for k, text in enumerate(row, 1)]
        values = values[:5] if "kpt_shape" in self.config and not self.stated else values
        if len(values) < 5 or (self.stated and len(values) not in self.orders):
            expected = ",".join(self.orders[min(self.orders)] or ())
            raise BoxsegError(f"has {len(row)} columns; a box is {expected}")
        if len(values) not in self.orders:
            return self._polygon(row, values, labels)
        if (order := self.orders[len(values)]) is None:
            raise BoxsegError(_TURNED)
        return _box(dict(zip(order, values, strict=True)), labels, image)

    def _polygon(self, row: list[str], values: list[float], labels: dict[int, int]) -> Box:
        id, *points = values
        if self.config.get("task") not in _NO_POSE and _looks_like_pose(points):
            raise BoxsegError(POSE)
        if _is_whole(row[-1]) and (points[-1] > 1 or len(points) % 2):
            points.pop()  # a track's id
        score = _score(points.pop()) if len(points) % 2 else None
        if max(points) > 2:
            raise BoxsegError(f"has the value {max(points):g}; YOLO's coordinates are shares of the image, 0 to 1")
        return Box(extent(points), _label(id, labels), score=score, truth=[points] if len(points) > 4 else None)


def _is_tracked(row: list[str]) -> bool:
    """Whether seven columns are a box in the image, a score and an id."""
    try:
        x, y, width, height = map(float, row[1:5])
    except ValueError:
        return False
    fits = width / 2 <= min(x, 1 - x) + 0.02 and height / 2 <= min(y, 1 - y) + 0.02
    return fits and "." in row[5] and _is_whole(row[6])


def _may_be_degrees(files: list[list[list[str]]]) -> bool:
    """Trackers count from 1, and give an id to one object of an image. People round an angle."""
    values = {int(row[5]) for rows in files for row in rows}
    repeated = any(len({(row[0], row[5]) for row in rows}) < len(rows) for rows in files)
    return len(values) > 1 and (repeated or min(values) < -1 or all(value % 15 == 0 for value in values))


def _six_columns(files: list[list[list[str]]], is_turned: bool) -> tuple[str, ...] | None:
    rows = [row for rows in files for row in rows]
    if is_turned:
        return (*_BOX, "angle")
    if all(_is_whole(row[1]) and not _is_whole(row[5]) for row in rows):  # as JDE and FairMOT write tracks
        return ("class", "track", *_BOX[1:])
    if all(_is_whole(row[5]) for row in rows):
        return None if _may_be_degrees(files) else (*_BOX, "track")
    try:
        return (*_BOX, "score") if all(0 < number(row[5].replace(",", "."), "") <= 1 for row in rows) else None
    except BoxsegError:  # it is named when its row is read
        return (*_BOX, "score")


def _layout(fields: Iterable[str]) -> str | None:
    return next((name for name, needed in LAYOUTS.items() if set(needed) <= set(fields)), None)


def _label(id: float, labels: dict[int, int]) -> int:
    if not id.is_integer() or not 0 <= id < limits.CLASSES:
        raise BoxsegError(f"the class {id:g} is no class number")
    if labels and id not in labels:
        raise UndeclaredClassError(f"the class {id:g} is not among the data set's class numbers")
    return labels[int(id)] if labels else int(id) + 1


def _score(value: float) -> float:
    if not 0 <= value <= 1:
        raise BoxsegError(f"has {value:g} for a score, which must be from 0 to 1")
    return value


def _box(fields: dict[str, float], labels: dict[int, int], image: Path) -> Box:
    layout = str(_layout(fields))
    values = [fields[name] for name in LAYOUTS[layout]]
    angle = fields.get("degrees", math.degrees(fields.get("angle", 0)))
    most = 2 if angle else 1 + _OVERSHOOT  # a turned box may be longer than the image is wide
    if stray := [f"{value:g}" for value in values if not -1 - _OVERSHOOT <= value <= most]:
        raise ImageError(f"has {' and '.join(stray)}, far outside 0 to 1; YOLO's coordinates are shares of the image")
    corners = corners_of(layout, *values)
    if angle:  # shares of the width and of the height are other lengths
        height, width = read_header(image).upright
        x0, y0, x1, y1 = turned(
            (corners[0] * width, corners[1] * height, corners[2] * width, corners[3] * height), angle
        )
        corners = x0 / width, y0 / height, x1 / width, y1 / height
    return Box(corners, _label(fields["class"], labels), score=_score(fields["score"]) if "score" in fields else None)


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
    rows = [
        box.truth[0] + ([] if box.score is None else [box.score])
        for box in boxes
        if isinstance(box.truth, list) and box.truth
    ]
    alike = len(rows) >= 3 and config.get("task") not in _NO_POSE and len(set(map(len, rows))) == 1
    return alike and sum(map(_keypoints_fit, rows)) > 0.8 * len(rows)
