"""What a format's reader returns, and the checks that turn it into a `Dataset`."""

import cmath
import math
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any, Protocol

from boxseg.core import limits
from boxseg.core.errors import BoxsegError, ImageError
from boxseg.core.files import relative_name
from boxseg.core.images import read_shapes
from boxseg.core.processes import map_cores
from boxseg.core.records import Box, ClassMap, Corners, Id, Problem, Sample, Severity, class_key, fit_box


@dataclass
class Entry:
    """One image as its annotations describe it; the boxes have not been checked."""

    path: Path
    origin: str
    """Where its boxes are written, for messages."""
    boxes: list[Box] = field(default_factory=list)
    id: Id | None = None
    stated_shape: tuple[int, int] | None = None
    relative: bool = False
    """Whether coordinates are shares of the image's size."""
    annotated: bool = True
    class_mask: Path | None = None
    object_mask: Path | None = None
    split: str | None = None
    panoptic: bool = False


class Problems(list[Problem]):
    """Collects what is wrong, so that one scan reports all of it."""

    def add(self, severity: Severity, file: object, cause: str) -> None:
        self.append(Problem(severity, str(file), cause))

    @contextmanager
    def at(self, place: object) -> Iterator[None]:
        """Record an error that the block raises, and go on after the block."""
        try:
            yield
        except BoxsegError as error:
            self.append(Problem.of(place, error))


@dataclass
class Listing:
    image_root: Path
    classes: ClassMap
    entries: list[Entry]
    searched: str
    selection: str = "all images"
    stuff_ids: tuple[Id, ...] = ()


class Format(Protocol):
    def recognises(self, path: Path, /) -> bool: ...

    def splits(self, path: Path, /) -> Mapping[str, Path]: ...

    def read(self, path: Path, split: str | None, images: Path | None, problems: Problems, /) -> Listing: ...


def number(value: Any, what: str) -> float:
    try:
        result = float(value)
    except (TypeError, ValueError, OverflowError):
        result = math.nan
    if not math.isfinite(result):
        raise BoxsegError(f"{what} must be a number, not {str(value)[:40]!r}")
    return result


def stated_shape(height: Any, width: Any) -> tuple[int, int] | None:
    """The size that an annotation states, unless it is absent or 0×0."""
    shape = round(number(height or 0, "height")), round(number(width or 0, "width"))
    return shape if min(shape) > 0 else None


def turned(corners: Corners, degrees: float, pivot: tuple[float, float] | None = None) -> Corners:
    """The extent of a box that is turned clockwise about `pivot`, by default its centre."""
    if not degrees:
        return corners
    x0, y0, x1, y1 = corners
    origin = complex(*pivot) if pivot else complex(x0 + x1, y0 + y1) / 2
    points = [
        origin + (complex(x, y) - origin) * cmath.rect(1, math.radians(degrees)) for x in (x0, x1) for y in (y0, y1)
    ]
    xs, ys = [point.real for point in points], [point.imag for point in points]
    return min(xs), min(ys), max(xs), max(ys)


def split_name(written: str) -> str:
    """CVAT's `Train` and `Validation` are the usual `train` and `val`."""
    return {"validation": "val"}.get(written.lower(), written.lower())


class ClassNames:
    """The indices of class names. Spellings that differ in case or spaces are one, unless both are declared."""

    def __init__(self, names: Iterable[str], declared: bool) -> None:
        if not declared:
            spellings: dict[str, str] = {}
            for name, _ in Counter(name.strip() for name in names).most_common():
                spellings.setdefault(class_key(name), name)
            # Numbers used as names keep their numeric order.
            names = [spellings[key] for key in sorted(spellings, key=lambda k: k.zfill(20) if k.isdigit() else k)]
        self.classes = ClassMap.numbered(tuple(names))
        self._exact = {name: index for index, name in enumerate(self.classes.names, 1)}
        self._loose = {class_key(name): index for name, index in reversed(self._exact.items())}

    def __getitem__(self, name: str) -> int:
        if index := self._exact.get(name.strip()) or self._loose.get(class_key(name)):
            return index
        raise BoxsegError(f"the class {name!r} is not among the declared classes")


def no_such_split(source: Path, split: str, available: Iterable[str]) -> BoxsegError:
    names = ", ".join(available)
    return BoxsegError(f"{source}: has no split {split!r}; " + (f"it has {names}" if names else "leave --split out"))


def build_samples(listing: Listing, problems: Problems) -> tuple[Sample, ...]:
    """Measure each image, put its boxes in order, and give ids to what has none."""
    named: dict[str, Entry] = {}
    for entry in listing.entries:
        inside = relative_name(entry.path, listing.image_root)
        name = entry.path.stem if inside.startswith("../") else inside.removesuffix(entry.path.suffix)
        if (other := named.setdefault(name, entry)) is not entry:
            cause = (
                "is listed twice" if other.path == entry.path else f"would share a mask with {other.path}; rename one"
            )
            problems.add("error", entry.path, cause)
    has_ids = all(entry.id is not None for entry in named.values())
    box_ids = count(1)
    samples = []
    names = list(named) if has_ids else sorted(named)
    frames = list(map_cores(_frame, [named[name] for name in names]))
    for position, (name, frame) in enumerate(zip(names, frames, strict=True), 1):
        entry = named[name]
        with problems.at(entry.path):
            if len(os.fsencode(name.rpartition("/")[2])) > limits.NAME_BYTES:
                raise BoxsegError(f"its name is longer than the limit of {limits.NAME_BYTES} bytes; shorten it")
            if isinstance(frame, ImageError):
                raise frame
            shape, upright = frame
            if len(entry.boxes) > limits.BOXES_PER_IMAGE:
                raise BoxsegError(f"has {len(entry.boxes):,} boxes; the limit is {limits.BOXES_PER_IMAGE:,}")
            boxes = tuple(usable_boxes(entry, shape, box_ids, problems))
            id = position if entry.id is None else entry.id
            samples.append(
                Sample(
                    name,
                    entry.path,
                    id,
                    shape,
                    boxes,
                    upright,
                    entry.annotated,
                    entry.class_mask,
                    entry.object_mask,
                    entry.split,
                    entry.panoptic,
                )
            )
        if not entry.annotated:
            problems.add("note", entry.path, "has no label file, so it is taken to show no object")
    check_units(listing.entries, samples, problems)
    return tuple(samples)


def check_units(entries: list[Entry], samples: list[Sample], problems: Problems) -> None:
    """Two mistakes that no single box shows."""
    shapes = {sample.path: sample.shape for sample in samples}
    boxes = [
        (box.corners, entry) for entry in entries if entry.path in shapes and not entry.relative for box in entry.boxes
    ]
    if (
        boxes
        and all(max(corners) <= 2 < min(shapes[entry.path]) for corners, entry in boxes)
        and any(value % 1 for corners, _ in boxes for value in corners)
    ):
        problems.add("error", boxes[0][1].origin, "all coordinates lie between 0 and 1, but this format takes pixels")
    image_sized = ((round(y1 - y0), round(x1 - x0)) == shapes[entry.path] for (x0, y0, x1, y1), entry in boxes)
    if all(image_sized) and any(abs(corners[0]) + abs(corners[1]) > 2 for corners, _ in boxes):
        problems.add("error", boxes[0][1].origin, "every box has its image's size; are width and height the image's?")


def _frame(entry: Entry) -> tuple[tuple[int, int], bool] | ImageError:
    """The size that the boxes refer to, and whether that is after EXIF rotation."""
    try:
        upright, stored = read_shapes(entry.path)
    except ImageError as error:
        return ImageError(*error.args)  # without the frames of its traceback
    stated = entry.stated_shape or upright
    if stated not in (upright, stored):
        return ImageError(
            f"is {upright[1]}×{upright[0]}, but {entry.origin} says {stated[1]}×{stated[0]}, so its boxes may not fit"
        )
    return stated, stated == upright


def usable_boxes(entry: Entry, shape: tuple[int, int], ids: Iterator[int], problems: Problems) -> Iterator[Box]:
    height, width = shape
    sx, sy = (width, height) if entry.relative else (1, 1)
    for position, box in enumerate(entry.boxes, 1):
        xa, ya, xb, yb = (round(float(v * s), 6) for v, s in zip(box.corners, (sx, sy, sx, sy), strict=True))
        (corners, fault), swapped = fit_box((xa, ya, xb, yb), shape), xa > xb or ya > yb
        if swapped or fault:
            which = f"box {position} of {entry.path.name} ({xa:g}, {ya:g}, {xb:g}, {yb:g})"
            if fault:
                problems.add("box left out", entry.origin, f"{which} {fault}")
                continue
            problems.add("note", entry.origin, f"{which} had its corners swapped")
        truth = box.truth
        if entry.relative and truth:
            truth = [[value * (sy if k % 2 else sx) for k, value in enumerate(polygon)] for polygon in truth]
        id = next(ids) if box.id is None else box.id
        yield replace(box, corners=corners, id=id, bbox=None if swapped else box.bbox, truth=truth)
