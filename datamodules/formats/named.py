"""What the formats share that name an image and each box's class in words, and have no ids."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from boxseg.core.errors import BoxsegError
from boxseg.core.files import is_ours
from boxseg.core.records import Box, Corners
from boxseg.datamodules.formats.finder import ImageFinder
from boxseg.datamodules.formats.listing import ClassNames, Entry, Listing, Problems, no_such_split


@dataclass
class Record:
    image: str
    boxes: list[tuple[str, Corners]] = field(default_factory=list)
    shape: tuple[int, int] | None = None
    relative: bool = False
    annotated: bool = True
    split: str | None = None


def as_listing(
    path: Path,
    records: Sequence[Record],
    declared: Sequence[str],
    split: str | None,
    images: Path | None,
    problems: Problems,
) -> Listing:
    names = ClassNames(declared or [name for record in records for name, _ in record.boxes], declared=bool(declared))
    chosen = [record for record in records if split in (None, record.split)]
    if split is not None and not chosen:
        raise no_such_split(path, split, sorted({record.split for record in records if record.split}))
    here = path if path.is_dir() else path.parent
    find = ImageFinder.among(
        [images] if images else [place for place in (here / "images", here) if not is_ours(place, here)],
        [r.image for r in chosen],
        path,
        problems,
    )
    entries = []
    for record in chosen:
        with problems.at(f"{path}, image {record.image}"):
            if not all(name.strip() for name, _ in record.boxes):
                raise BoxsegError("a box's class is empty")
            boxes = [Box(corners, names[name]) for name, corners in record.boxes]
            entries.append(
                Entry(
                    find(record.image),
                    str(path),
                    boxes,
                    None,
                    record.shape,
                    record.relative,
                    record.annotated,
                    split=record.split,
                )
            )
    return Listing(find.root, names.classes, entries, str(path), split or "all images")
