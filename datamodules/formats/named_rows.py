"""KITTI and DOTA: a text file for each image, whose rows name their class in words and give pixels."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from boxseg.datamodules.formats.listing import Listing, Request, corners_of, extent, number
from boxseg.datamodules.formats.named import Record, Shape, as_listing
from boxseg.io.files import mentions, read_text, relative_name
from boxseg.io.images import list_files
from boxseg.structures.errors import BoxsegError

_NUMBER = rb"[-+\d.eE]+"
_IMAGE_FOLDERS = ("image_2", "images", "image", "JPEGImages")
_DOTA_HEADER = re.compile(r"(imagesource|gsd|acquisition dates):")


@dataclass(frozen=True)
class NamedRows:
    """One such format. Its label files lie beside the images, or in a folder beside theirs."""

    row: bytes
    """A pattern that its rows match, and those of other formats do not."""
    shape: Callable[[list[str]], Shape]

    def _folders(self, path: Path) -> dict[Path, list[Path]]:
        """Each folder of label files, with them."""
        folders: dict[Path, list[Path]] = {}
        for file in list_files(path, {".txt"}) if path.is_dir() else ():
            folders.setdefault(file.parent, []).append(file)
        return {
            folder: files
            for folder, files in folders.items()
            if any(mentions(file, self.row) for file in files[:: 1 + len(files) // 20])
        }

    def recognises(self, path: Path) -> bool:
        return bool(self._folders(path))

    def splits(self, path: Path) -> dict[str, Path]:
        return {}

    def _shapes(self, file: Path, request: Request) -> list[Shape]:
        shapes = []
        for line, text in enumerate(read_text(file).splitlines(), 1):
            if text.strip() and not _DOTA_HEADER.match(text):
                with request.problems.at(f"{file}, line {line}"):
                    shapes.append(self.shape(text.split()))
        return shapes

    def read(self, request: Request) -> Listing:
        folders = self._folders(request.path)
        places = {folder: _image_folder(folder, request, alone=len(folders) == 1) for folder in folders}
        root = Path(os.path.commonpath(list(places.values()) or [request.path]))
        records = []
        for folder, files in folders.items():
            labels = {file.stem: file for file in files}
            images = list_files(places[folder])
            for image in images:
                file = labels.get(image.stem)
                record = Record(relative_name(image, root), annotated=file is not None, origin=file)
                with request.problems.at(file):
                    records.append(replace(record, boxes=self._shapes(file, request)) if file else record)
            for stem in sorted(labels.keys() - {image.stem for image in images}):
                if mentions(labels[stem], self.row):
                    request.problems.add("image skipped", labels[stem], "there is no image for this label file")
        return as_listing(replace(request, images=root), records)


def _image_folder(labels: Path, request: Request, alone: bool) -> Path:
    """As `training/image_2` is for `training/label_2`, or `images/train` for `labels/train`."""
    if request.images:
        own = (request.images / name for name in (labels.parent.name, labels.name))
        return next(filter(Path.is_dir, own), request.images) if not alone else request.images
    beside = [labels.parent / name for name in _IMAGE_FOLDERS]
    beside += [labels.parent.parent / name / labels.name for name in _IMAGE_FOLDERS]
    return labels if list_files(labels) else next(filter(Path.is_dir, beside), labels)


def _kitti_shape(row: list[str]) -> Shape:
    """The class; truncation, occlusion and angle; the box; seven numbers in 3D; and from a detector, a score."""
    if len(row) not in (15, 16):
        raise BoxsegError(f"has {len(row)} columns, but a row of KITTI has 15, or 16 with a score")
    corners = corners_of("corners", *(number(value, "a corner") for value in row[4:8]))
    score = number(row[15], "the score") if len(row) == 16 else None
    return Shape(None if row[0] == "DontCare" else row[0], corners, score if score and 0 < score <= 1 else None)


def _dota_shape(row: list[str]) -> Shape:
    """Four corners, the class, and whether it is difficult."""
    if len(row) < 9:
        raise BoxsegError(f"has {len(row)} columns, but a row of DOTA has four corners and a class")
    has_flag = len(row) > 9 and row[-1].isdecimal()
    name = " ".join(row[8 : -1 if has_flag else None])
    corners = extent([number(value, "a corner") for value in row[:8]])
    return Shape(name, corners, difficult=has_flag and row[-1] != "0")


kitti = NamedRows(rb"(?m)^(\xef\xbb\xbf)?[^\d\s.+-][^\s:]*( +%s){14,15}\s*$" % _NUMBER, _kitti_shape)
dota = NamedRows(rb"(?m)^(\xef\xbb\xbf)?(%s +){8}[^\d\s.+-]" % _NUMBER, _dota_shape)
