"""Recognising a data set's format and reading it."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Protocol

from boxseg.core import limits
from boxseg.core.errors import BoxsegError
from boxseg.core.files import PathLike
from boxseg.core.records import Dataset
from boxseg.datamodules.formats import bsds, bundle, coco, cvat, json_lists, nyu, plain, sbd, table, voc, yolo
from boxseg.datamodules.formats.listing import Listing, Problems, build_samples


class Format(Protocol):
    def recognises(self, path: Path, /) -> bool: ...

    def splits(self, path: Path, /) -> Mapping[str, Path]: ...

    def read(self, path: Path, split: str | None, images: Path | None, problems: Problems, /) -> Listing: ...


FORMATS: dict[str, Format] = {  # the first that recognises a path reads it
    "export": bundle,
    "Label Studio or CreateML": json_lists,
    "COCO": coco,
    "CVAT": cvat,
    "CSV": table,
    "NYU Depth v2": nyu,
    "BSDS500": bsds,
    "SBD": sbd,
    "VOC": voc,
    "YOLO": yolo,
    "images": plain,
}


def absolute(path: PathLike) -> Path:
    """Links stay, because labels lie beside a link and not beside its target."""
    return Path(os.path.abspath(Path(path).expanduser()))  # noqa: PTH100


def _recognise(path: Path) -> str:
    if not path.exists():
        raise BoxsegError(f"{path}: no such file or folder")
    for name, format in FORMATS.items():
        if format.recognises(path):
            return name
    if path.suffix.lower() in (".zip", ".tar", ".gz", ".tgz", ".7z"):
        raise BoxsegError(f"{path}: is an archive; unpack it and give the folder")
    raise BoxsegError(f"{path}: expected a VOC folder, a COCO .json, a YOLO .yaml or folder, a .csv or images")


def list_splits(data: PathLike) -> list[str]:
    path = absolute(data)
    return list(FORMATS[_recognise(path)].splits(path))


def scan(data: PathLike, split: str | None = None, images: PathLike | None = None) -> Dataset:
    """Read a data set as far as it can be read. What is wrong with it is in `problems`."""
    path, root = absolute(data), None if images is None else absolute(images)
    if root and not root.is_dir():
        raise BoxsegError(f"{root}: --images must be a folder")
    name, problems = _recognise(path), Problems()
    listing = FORMATS[name].read(path, split, root, problems)
    if len(listing.classes.names) > limits.CLASSES:
        raise BoxsegError(f"{path}: has {len(listing.classes.names):,} classes; the limit is {limits.CLASSES:,}")
    samples = build_samples(listing, problems)
    if not samples and not any(problem.severity == "error" for problem in problems):
        problems.add("error", path, f"found no usable image in {listing.image_root}; --images DIR names the folder")
    return Dataset(
        path,
        name,
        split,
        listing.selection,
        listing.image_root,
        listing.classes,
        samples,
        tuple(problems),
        listing.searched,
        all(entry.id is not None for entry in listing.entries),
        listing.stuff_ids,
    )
