"""The folder that an export of CVAT, Label Studio or Roboflow unpacks to, with one annotation file for each split."""

import os
from dataclasses import replace
from functools import reduce
from pathlib import Path
from types import ModuleType

from boxseg.core.records import ClassMap
from boxseg.datamodules.formats import coco, cvat, json_lists, table
from boxseg.datamodules.formats.listing import Listing, Problems, no_such_split, split_name

_PLACES = (
    "annotations.xml",
    "annotations.json",
    "result.json",
    "_annotations.*",
    "annotations/instances_*.json",
    "*/_annotations.*",
)


def _reader(file: Path) -> ModuleType | None:
    return next((format for format in (json_lists, coco, table, cvat) if format.recognises(file)), None)


def _files(folder: Path) -> dict[str, Path]:
    """By split; a lone file that names none has the empty name."""
    for place in _PLACES:
        if found := sorted(file for file in folder.glob(place) if file.is_file() and _reader(file)):
            if "/" not in place:
                return {"": found[0]}
            return {
                split_name(f.stem.removeprefix("instances_") if "instances" in place else f.parent.name): f
                for f in found
            }
    return {}


def recognises(path: Path) -> bool:
    return path.is_dir() and not (path / "JPEGImages").is_dir() and bool(_files(path))


def splits(path: Path) -> dict[str, Path]:
    files = _files(path)
    return _reader(files[""]).splits(files[""]) if "" in files else files  # type: ignore[union-attr,no-any-return]


def read(path: Path, split: str | None, images: Path | None, problems: Problems) -> Listing:
    files = _files(path)
    if "" in files:
        return _reader(files[""]).read(files[""], split, images, problems)  # type: ignore[union-attr,no-any-return]
    if split is not None and split not in files:
        raise no_such_split(path, split, files)
    parts: dict[str, Listing] = {}
    for name, file in files.items():
        if split in (None, name):
            moved = images / file.parent.name if images and (images / file.parent.name).is_dir() else images
            parts[name] = _reader(file).read(file, None, moved, problems)  # type: ignore[union-attr]
    classes = reduce(ClassMap.union, (part.classes for part in parts.values()))
    entries = []
    for name, part in parts.items():
        labels = part.classes.indices_in(classes).tolist()
        for entry in part.entries:
            entries.append(
                replace(entry, boxes=[replace(box, label=labels[box.label]) for box in entry.boxes], split=name)
            )
    image_ids, box_ids = [entry.id for entry in entries], [box.id for entry in entries for box in entry.boxes]
    if len(set(image_ids)) < len(image_ids) or len(set(box_ids)) < len(box_ids):  # each split counts from the start
        entries = [replace(entry, id=None, boxes=[replace(box, id=None) for box in entry.boxes]) for entry in entries]
    root = Path(os.path.commonpath([part.image_root for part in parts.values()]))
    return Listing(root, classes, entries, ", ".join(str(files[name]) for name in parts), split or "all images")
