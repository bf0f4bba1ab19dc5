"""The folder that an export of CVAT, Label Studio or Roboflow unpacks to, with one annotation file for each split."""

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from pathlib import Path

from boxseg.core.errors import BoxsegError
from boxseg.core.files import is_ours
from boxseg.core.records import ClassMap
from boxseg.datamodules.formats import coco, cvat, json_lists, table
from boxseg.datamodules.formats.listing import Format, Listing, Problems, no_such_split, split_name

_READERS: tuple[Format, ...] = (json_lists, coco, table, cvat)
_PLACES = (
    "annotations.xml",
    "annotations.json",
    "result.json",
    "_annotations.*",
    "annotations/instances_*.json",
    "*/_annotations.*",
)


def _reader(file: Path) -> Format:
    return next(format for format in _READERS if format.recognises(file))


def _is_index(file: Path, folder: Path) -> bool:
    if not file.is_file() or is_ours(file, folder) or (file.name == "result.json" and json_lists.recognises(file)):
        return False  # a list of that name is a detector's
    return any(format.recognises(file) for format in _READERS)


def _files(folder: Path) -> dict[str, Path]:
    """By split; a lone file that names none has the empty name."""
    files: dict[str, Path] = {}
    for place in _PLACES:
        for file in sorted(file for file in folder.glob(place) if _is_index(file, folder)):
            written = file.stem.removeprefix("instances_") if "instances" in place else file.parent.name
            if (other := files.setdefault(split_name(written) if "/" in place else "", file)) != file:
                raise BoxsegError(f"{file}: and {other.name} both describe one split; give one of them as the data")
        if files:
            break
    return files


def recognises(path: Path) -> bool:
    if not path.is_dir() or any((path / name).exists() for name in ("JPEGImages", "data.yaml", "dataset.yaml")):
        return False
    return bool(_files(path))


def splits(path: Path) -> Mapping[str, Path]:
    files = _files(path)
    return _reader(files[""]).splits(files[""]) if "" in files else files


def read(path: Path, split: str | None, images: Path | None, problems: Problems) -> Listing:
    files = _files(path)
    if "" in files:
        return _reader(files[""]).read(files[""], split, images, problems)
    if split is not None and split not in files:
        raise no_such_split(path, split, files)
    for name in ("train", "valid", "test"):
        if split is None and (path / name).is_dir() and name not in files and not is_ours(path / name, path):
            problems.add("note", path / name, "has no annotation file, so its images are not used")
    parts: dict[str, Listing] = {}
    for name, file in files.items():
        if split in (None, name):
            own = (images / name for name in (file.parent.name, file.stem.removeprefix("instances_"))) if images else ()
            moved = next(filter(Path.is_dir, own), images)
            parts[name] = _reader(file).read(file, None, moved, problems)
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
