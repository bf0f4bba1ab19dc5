"""What a format's reader gets and returns, and the helpers that all readers share."""

import cmath
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from boxseg.structures.errors import BoxsegError, ImageError
from boxseg.structures.reading import Columns
from boxseg.structures.records import Box, ClassMap, Corners, Id, Problem, Severity, class_key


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


class UndeclaredClassError(ImageError):
    """A box has a class that the data set does not list. If that is rare, only its image is skipped."""


class Problems(list[Problem]):
    """Collects what is wrong, so that one scan reports all of it."""

    undeclared = 0
    """How many images were skipped for an `UndeclaredClassError`."""

    def add(self, severity: Severity, file: object, cause: str) -> None:
        self.append(Problem(severity, str(file), cause))

    @contextmanager
    def at(self, place: object) -> Iterator[None]:
        """Record an error that the block raises, and go on after the block."""
        try:
            yield
        except BoxsegError as error:
            self.undeclared += isinstance(error, UndeclaredClassError)
            self.append(Problem.of(place, error))


@dataclass
class Listing:
    image_root: Path
    classes: ClassMap
    entries: list[Entry]
    searched: str
    selection: str = "all images"
    stuff_ids: tuple[Id, ...] = ()


@dataclass(frozen=True)
class Request:
    """What a reader is asked for."""

    path: Path
    problems: Problems
    split: str | None = None
    """One of the format's own `splits`. A format that has none is asked for all images."""
    images: Path | None = None
    columns: Columns = field(default_factory=Columns)


class Format(Protocol):
    def recognises(self, path: Path, /) -> bool: ...

    def splits(self, path: Path, /) -> Mapping[str, Path]:
        """The splits that can be read on their own, by `split_name`."""

    def read(self, request: Request, /) -> Listing: ...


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


def corners_of(layout: str, a: float, b: float, c: float, d: float) -> Corners:
    """Four numbers in one of the `LAYOUTS`."""
    if layout == "centre":
        return a - c / 2, b - d / 2, a + c / 2, b + d / 2
    return (a, b, c, d) if layout == "corners" else (a, b, a + c, b + d)


def extent(points: Sequence[float]) -> Corners:
    """Of x, y, x, y and so on."""
    if len(points) < 4 or len(points) % 2:
        raise BoxsegError(f"a shape needs at least two points of x and y, not {len(points)} numbers")
    xs, ys = points[::2], points[1::2]
    return min(xs), min(ys), max(xs), max(ys)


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
        raise UndeclaredClassError(f"the class {name!r} is not among the declared classes")


def no_such_split(source: Path, split: str, available: Iterable[str]) -> BoxsegError:
    names = ", ".join(available)
    return BoxsegError(f"{source}: has no split {split!r}; " + (f"it has {names}" if names else "leave --split out"))
