"""What every reader returns.

A box is float `x0, y0, x1, y1` in pixels, 0-based, with the far edge exclusive.
"""

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from boxseg.structures.errors import BoxsegError, ImageError
from boxseg.structures.reading import Reading
from boxseg.structures.rendering import Rendering

GROUND_TRUTH = "ground-truth"
"""In place of a labelling method: the data set's own masks."""

Id = int | str
Corners = tuple[float, float, float, float]
Boxes = NDArray[np.float64]
"""(N, 4) corners."""
Clicks = NDArray[np.float64]
"""(N, 3) of x, y, and 1 for a click on the object or 0 for one beside it."""
Pixels = NDArray[np.uint8]
"""(H, W, 3) RGB."""
Segmentation = dict[str, Any] | list[list[float]]
"""A mask as COCO has it: a run-length code, or polygons."""
MaskState = Literal["generated", "accepted", "corrected", "rejected", "deleted"]
"""What a person has said of a mask; `generated` if nothing."""


def fit_box(corners: Sequence[float], shape: Sequence[int]) -> tuple[Corners, str | None]:
    """A box with its corners in order and inside the image, and the reason if that leaves nothing of it."""
    (xa, ya, xb, yb), height, width = corners, float(shape[0]), float(shape[1])
    x0, y0, x1, y1 = max(min(xa, xb), 0.0), max(min(ya, yb), 0.0), min(max(xa, xb), width), min(max(ya, yb), height)
    if x1 > x0 and y1 > y0:
        return (x0, y0, x1, y1), None
    return (x0, y0, x1, y1), "has no area" if xa == xb or ya == yb else f"lies outside the {shape[1]}×{shape[0]} image"


def class_key(name: str) -> str:
    """What two spellings of one class, such as `Dog` and `dog `, have in common."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


_VOC_SPELLING = {
    "airplane": "aeroplane",
    "couch": "sofa",
    "dining table": "diningtable",
    "motorcycle": "motorbike",
    "potted plant": "pottedplant",
    "tv": "tvmonitor",
}


def _meaning(name: str) -> str:
    """What one class has in common across data sets, COCO's and VOC's spellings included."""
    return _VOC_SPELLING.get(class_key(name), class_key(name))


def unused_id(ids: Iterable[Id]) -> int:
    """A number above all of `ids`."""
    return 1 + max((int(id) for id in ids if str(id).isdecimal()), default=0)


@dataclass(frozen=True)
class ClassMap:
    """A data set's classes. `names[k]` has index k + 1, because index 0 is background."""

    names: tuple[str, ...]
    ids: tuple[Id, ...]
    """The data set's own category ids."""

    @classmethod
    def numbered(cls, names: tuple[str, ...]) -> "ClassMap":
        return cls(names, tuple(range(1, len(names) + 1)))

    def __len__(self) -> int:
        """The number of indices, background included."""
        return len(self.names) + 1

    @cached_property
    def labels(self) -> dict[str, int]:
        """The index of each class by its exact name."""
        return {name: index for index, name in enumerate(self.names, 1)}

    @property
    def dtype(self) -> type[np.uint8 | np.uint16]:
        return np.uint8 if len(self.names) <= 254 else np.uint16

    @property
    def ignore_index(self) -> int:
        return 255 if self.dtype is np.uint8 else 65535

    @property
    def titles(self) -> tuple[str, ...]:
        """A name for each index; background steps aside for a class of that name."""
        return ("__background__" if "background" in self.names else "background", *self.names)

    @property
    def unknown_name(self) -> str:
        """The class of a partition's unknown segments; it steps aside for a class of that name."""
        return "__unknown__" if self.index("unknown") > 0 else "unknown"

    @property
    def in_words(self) -> str:
        return ", ".join(self.names[:5]) + (f" and {len(self.names) - 5} more classes" if len(self.names) > 5 else "")

    def index(self, name: str) -> int:
        """That of the class of this name, in any spelling; −1 if there is none."""
        return int(ClassMap.numbered((name,)).indices_in(self)[1])

    def narrowed(self, wanted: "ClassMap", reserved: Sequence[Id] = ()) -> "ClassMap":
        """Those of these classes that are `wanted`, then the wanted ones that these lack, with unused ids."""
        kept, lacking = self.indices_in(wanted)[1 : len(self)] > 0, wanted.indices_in(self)[1 : len(wanted)] < 0
        added, first = tuple(compress(wanted.names, lacking)), unused_id([*self.ids, *reserved])
        return ClassMap(
            (*compress(self.names, kept), *added), (*compress(self.ids, kept), *range(first, first + len(added)))
        )

    def union(self, other: "ClassMap") -> "ClassMap":
        """These classes, then those that only `other` has."""
        known = {_meaning(name) for name in self.names}
        added = tuple(name for name in other.names if _meaning(name) not in known)
        return ClassMap.numbered(self.names + added) if added else self

    def indices_in(self, other: "ClassMap") -> NDArray[np.int32]:
        """A table from our indices to `other`'s, by name. Ignore, and a class that it lacks, give -1."""
        table = np.full(self.ignore_index + 1, -1, np.int32)
        if self.names == other.names:
            table[: len(self)] = range(len(self))
            return table
        exact = other.labels
        loose = {_meaning(name): index for name, index in exact.items()}
        table[: len(self)] = [0, *(exact.get(name, loose.get(_meaning(name), -1)) for name in self.names)]
        return table


class StoredMask(NamedTuple):
    """A mask as a label folder keeps it. The fields are keys of its annotation in `instances.json`."""

    segmentation: Segmentation
    """The sure foreground."""
    area: float
    quality: float | None = None
    """Estimated IoU with the true mask."""
    ignore_mask: Segmentation | None = None
    """The unsure part."""
    whole_mask: Segmentation | None = None
    """The best guess at the whole object, where the foreground is only its sure part."""


@dataclass(slots=True)
class Box:
    """One annotation. Nothing changes it; it is not frozen only because that makes millions of them slow to make."""

    corners: Corners
    label: int
    """Index in the `ClassMap`."""
    id: Id | None = None
    crowd: bool = False
    difficult: bool = False
    score: float | None = None
    bbox: list[float] | None = None
    """COCO's `x, y, w, h` exactly as read, where the format has it."""
    truth: Segmentation | int | None = None
    """The data set's true mask, or the object's value in `Sample.object_mask`. No generator gets it."""
    mask: Segmentation | None = None
    """A detector's own mask."""
    stored: StoredMask | None = None
    """The mask of a box of a label folder."""
    state: MaskState = "generated"

    @property
    def area(self) -> float:
        x0, y0, x1, y1 = self.corners
        return (x1 - x0) * (y1 - y0)

    @property
    def xywh(self) -> list[float]:
        x0, y0, x1, y1 = self.corners
        return self.bbox or [round(value, 6) for value in (x0, y0, x1 - x0, y1 - y0)]


@dataclass(frozen=True, slots=True)
class Sample:
    """One image and its annotations."""

    name: str
    """The path below the image root, without its extension."""
    path: Path
    id: Id
    shape: tuple[int, int]
    """Height and width in the boxes' frame."""
    boxes: tuple[Box, ...] = ()
    upright: bool = True
    """Whether the boxes were drawn after EXIF rotation."""
    annotated: bool = True
    """False if the image has no label file."""
    class_mask: Path | None = None
    object_mask: Path | None = None
    split: str | None = None
    """The `split_name` of the data set's split that it is in, if that is known."""
    panoptic: bool = False
    """Whether `object_mask` is a COCO panoptic PNG: it has segments for all else too, and 0 is void."""
    rendering: Rendering = field(default_factory=Rendering)
    """That of its data set."""

    @property
    def objects(self) -> list[Box]:
        """The boxes that get a mask."""
        return [box for box in self.boxes if not box.crowd]

    @property
    def corners(self) -> Boxes:
        return np.array([box.corners for box in self.objects], np.float64).reshape(-1, 4)


Severity = Literal["error", "image skipped", "box left out", "note"]


@dataclass(frozen=True)
class Problem:
    """An `error` stops work; the other kinds are reported and the work goes on."""

    severity: Severity
    file: str
    cause: str

    @classmethod
    def of(cls, place: object, error: BoxsegError) -> "Problem":
        severity: Severity = "image skipped" if isinstance(error, ImageError) else "error"
        return cls(severity, str(place), str(error).removeprefix(f"{place}: "))

    def __str__(self) -> str:
        return f"{self.severity}: {self.file}: {self.cause}"


@dataclass(frozen=True)
class Dataset:
    source: Path
    format: str
    split: str | None
    selection: str
    """Which list of images was used, in words."""
    image_root: Path
    classes: ClassMap
    samples: tuple[Sample, ...]
    problems: tuple[Problem, ...] = ()
    searched: str = ""
    """Where labels were looked for."""
    has_ids: bool = False
    """Whether the images' ids are the data set's own, and not their positions."""
    other_ids: tuple[Id, ...] = ()
    """Of the input's categories that are not among `classes`: stuff, and those that were left out."""
    reading: Reading = field(default_factory=Reading)
    """The options that it was read with."""
    images_given: bool = False
    """Whether the user named `image_root`."""

    @property
    def rendering(self) -> Rendering:
        return self.samples[0].rendering if self.samples else Rendering()

    def problems_of(self, severity: Severity) -> list[Problem]:
        return [problem for problem in self.problems if problem.severity == severity]

    def keeping(self, wanted: Callable[[Box], bool]) -> "Dataset":
        return replace(self, samples=tuple(replace(s, boxes=tuple(filter(wanted, s.boxes))) for s in self.samples))

    def with_classes(self, classes: ClassMap) -> "Dataset":
        """Only the boxes of `classes`, matched by name."""
        if classes == self.classes:
            return self
        table = self.classes.indices_in(classes).tolist()
        samples = tuple(
            replace(
                sample,
                boxes=tuple(replace(box, label=table[box.label]) for box in sample.boxes if table[box.label] > 0),
            )
            for sample in self.samples
        )
        return replace(self, classes=classes, samples=samples, other_ids=(*self.other_ids, *self.classes.ids))

    def require_boxes(self) -> None:
        if not any(sample.objects for sample in self.samples):
            raise BoxsegError(f"{self.source}: found no usable box; labels were looked for in {self.searched}")
