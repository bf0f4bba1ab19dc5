"""What the formats share that name an image and each box's class in words, and have no ids."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from boxseg.datamodules.formats.finder import ImageFinder
from boxseg.datamodules.formats.listing import ClassNames, Entry, Listing, Problems, Request
from boxseg.io.files import is_ours
from boxseg.structures.errors import BoxsegError
from boxseg.structures.records import Box, Corners


class Shape(NamedTuple):
    """One box with the name of its class, such as `Shape("dog", (10, 20, 110, 220))`."""

    name: str | None
    """Of its class; None for a region that is to be ignored, whatever it shows."""
    corners: Corners
    """`x0, y0, x1, y1` in pixels from 0, with the far edge exclusive."""
    score: float | None = None
    difficult: bool = False
    polygons: list[list[float]] | None = None
    """Its true outline, as COCO gives one."""
    bbox: list[float] | None = None
    """The x, y, width and height, where the file has a list that might also be corners."""


@dataclass
class Record:
    """One image with its boxes, such as `Record("a.jpg", [Shape("dog", (10, 20, 110, 220))], split="train")`."""

    image: str
    """Its file's name or path. It is looked for near the annotations, or in `--images`."""
    boxes: list[Shape] = field(default_factory=list)
    shape: tuple[int, int] | None = None
    """The height and width that the annotations state."""
    relative: bool = False
    """Whether the corners are shares of the image's size."""
    annotated: bool = True
    split: str | None = None
    origin: Path | None = None
    """Its label file, where each image has one."""


@contextmanager
def parsing(problems: Problems, place: object, program: str) -> Iterator[None]:
    """As `problems.at`, for a block that takes JSON apart and trusts it to have the usual members."""
    with problems.at(place):
        try:
            yield
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            raise BoxsegError(f"is not as {program} writes it: {error!r}") from error


def as_listing(request: Request, records: Sequence[Record], declared: Sequence[str] = ()) -> Listing:
    """The classes are those `declared`, or else those in use."""
    path, problems = request.path, request.problems
    used = [shape.name for record in records for shape in record.boxes if shape.name is not None]
    names = ClassNames(
        declared or used or ["object"] * any(record.boxes for record in records), declared=bool(declared)
    )
    here = path if path.is_dir() else path.parent
    places = [place for place in (here / "images", here) if not is_ours(place, here)]
    find = ImageFinder.near(request, places, [record.image for record in records])
    entries = []
    for record in records:
        with problems.at(record.origin or f"{path}, image {record.image}"):
            if any(shape.name is not None and not shape.name.strip() for shape in record.boxes):
                raise BoxsegError("a box's class is empty")
            boxes = [
                Box(
                    shape.corners,
                    label=1 if shape.name is None else names[shape.name],
                    crowd=shape.name is None,
                    difficult=shape.difficult,
                    score=shape.score,
                    bbox=shape.bbox,
                    truth=shape.polygons,
                )
                for shape in record.boxes
            ]
            entry = Entry(
                find(record.image),
                origin=str(record.origin or path),
                boxes=boxes,
                stated_shape=record.shape,
                relative=record.relative,
                annotated=record.annotated,
                split=record.split,
            )
            entries.append(entry)
    return Listing(find.root, names.classes, entries, str(path))
