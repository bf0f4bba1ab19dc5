"""Recognising a data set's format and reading it."""

import os
import re
from pathlib import Path

from boxseg.core import limits
from boxseg.core.errors import BoxsegError
from boxseg.core.files import PathLike, read_bytes
from boxseg.core.records import Dataset
from boxseg.datamodules.formats import bsds, bundle, coco, cvat, json_lists, nyu, plain, sbd, table, voc, yolo
from boxseg.datamodules.formats.listing import Format, Problems, build_samples

FORMATS: dict[str, Format] = {  # the first that recognises a path reads it
    "export": bundle,
    "COCO": coco,
    "CVAT": cvat,
    "CSV": table,
    "NYU Depth v2": nyu,
    "BSDS500": bsds,
    "SBD": sbd,
    "VOC": voc,
    "YOLO": yolo,
    "Label Studio or CreateML": json_lists,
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


def _looks_like_labels(path: Path) -> bool:
    """VOC's, CreateML's or YOLO's, unlike a caption or a camera's notes."""
    return path.is_file() and bool(re.search(rb'<bndbox|"coordinates"|^\W*\d+( [-\d.e]+){4}', read_bytes(path)))


def list_splits(data: PathLike) -> list[str]:
    path = absolute(data)
    return list(FORMATS[_recognise(path)].splits(path))


def scan(data: PathLike, split: str | None = None, images: PathLike | None = None) -> Dataset:
    """Read a data set as far as it can be read. What is wrong with it is in `problems`."""
    path, root = absolute(data), None if images is None else absolute(images)
    if root and not root.is_dir():
        raise BoxsegError(f"{root}: --images must be a folder")
    name, problems = _recognise(path), Problems()
    if split == "val" and "val" not in (known := FORMATS[name].splits(path)) and "valid" in known:
        split = "valid"
    listing = FORMATS[name].read(path, split, root, problems)
    faulty = {problem.file for problem in problems}
    for entry in (entry for entry in listing.entries if not entry.annotated):
        for other in filter(
            _looks_like_labels, (entry.path.with_suffix(suffix) for suffix in (".xml", ".txt", ".json"))
        ):
            if str(other) not in faulty:
                problems.add(
                    "error", other, f"may be this image's labels, but the others are {name}; save all in one format"
                )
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
