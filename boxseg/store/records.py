"""What a label folder's database holds: the masks that jobs made, and the log of people's edits to them."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from boxseg.structures.records import Corners, Id, MaskState, StoredMask

Action = Literal["accept", "reject", "delete", "replace", "add", "set_class", "set_fields", "paint", "undo"]
NO_JOB = "no job"
"""The fingerprint of an object that a person has added, or whose box no job has any more."""
BACKGROUND, IGNORE = 0, -1
"""What a `paint` edit has for those two, in place of a class's name."""


@dataclass(slots=True)
class ObjectRecord:
    """One box with its mask. An edit is a set of new values for some of these fields."""

    class_name: str
    corners: Corners
    mask: StoredMask
    bbox: list[float] | None = None
    """COCO's `x, y, w, h` exactly as read, where the format has it."""
    crowd: bool = False
    difficult: bool = False
    score: float | None = None
    state: MaskState = "generated"

    id: Id | None = None
    """The annotation id that users see."""
    key: int | None = None
    """The row in the database, which edits refer to. Unlike the id, no data set has a say in it."""
    position: int | None = None
    """Its place among the boxes that the job had for its image; None for an object that a person added."""
    fingerprint: str = ""
    """That of its image when a job last had its box. It differs from the image's once the box is gone."""
    changed_at: int = 0
    """The number of the latest edit at the time when a job found its box or its image changed."""


class Segment(NamedTuple):
    """One segment of a partition."""

    id: int
    """Its value in the panoptic PNG."""
    position: int
    """That of the object that explains it; −1 if it is unknown."""
    area: int
    window: tuple[int, int, int, int]


@dataclass(frozen=True, slots=True)
class Edit:
    """One row of the log, which only ever grows."""

    number: int
    step: int
    """Edits that were made in one go share it, and are undone together."""
    time: str
    action: Action
    target: int | None
    """An object's key; for `undo`, an edit's number; None for `paint`."""
    shape: tuple[int, int]
    """The image's height and width at the time."""
    changes: dict[str, Any]
    """New values for fields of the object. For `paint`, the pixels of each class, background and ignore."""


@dataclass(slots=True)
class ImageRecord:
    name: str
    file_name: str
    id: Id
    shape: tuple[int, int]
    fingerprint: str
    """Of everything that the job's result for this image depends on."""
    image_digest: str | None
    upright: bool = True
    annotated: bool = True
    split: str | None = None
    segments: list[Segment] | None = None
    imported: str | None = None
    """Set while its boxes are those of a COCO file that may have been corrected: the folder's `inputs` at the time."""

    class_map: bytes | None = None
    """A PNG file, where the class map is more than the objects' masks painted over each other."""
    partition: bytes | None = None
    """A panoptic PNG file."""
    key: int | None = None
    objects: list[ObjectRecord] = field(default_factory=list)
    edits: list[Edit] = field(default_factory=list)

    @property
    def job_objects(self) -> list[ObjectRecord]:
        """Those that the latest job had boxes for."""
        return [record for record in self.objects if record.fingerprint == self.fingerprint]


class View(NamedTuple):
    """A documented file of the folder, as boxseg last wrote it."""

    file: str
    """`semantic` or `panoptic` for an image's PNG, or the name of a JSON file."""
    image: int
    """The image's key; 0 for a JSON file."""
    digest: str
    stamp: str
    """Its size and time. While those stay the same, it need not be read to know that nobody has changed it."""
    shows: int
    """The number of the latest edit that it shows."""
    is_outdated: bool
    """Whether it is to be written anew even so: a job has replaced its records, or a person has changed it."""
