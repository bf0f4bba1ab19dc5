"""A folder with one annotation file, or one for each split, as COCO's own and the exports of annotation tools have."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path

from boxseg.datamodules.formats.listing import Format, Listing, Request
from boxseg.io.files import is_json_list, is_ours, mentions
from boxseg.structures.errors import BoxsegError
from boxseg.structures.records import ClassMap
from boxseg.structures.splits import ROLES, split_in, split_name


@dataclass(frozen=True)
class Bundle:
    """A format of single files, which is also read from the folder that holds them."""

    reader: Format
    places: tuple[str, ...]
    """Patterns of its files in such a folder. The first that matches any is used."""
    mark: bytes = b""
    """What the start of such a file must match, where its name says too little."""

    def _is_index(self, file: Path, folder: Path) -> bool:
        if not file.is_file() or is_ours(file, folder) or (file.name == "result.json" and is_json_list(file)):
            return False  # a list of that name is a detector's
        return not file.name.startswith(".") and self.reader.recognises(file) and mentions(file, self.mark)

    def _files(self, folder: Path) -> dict[str, Path]:
        """By split, as written but in lower case; a lone file that names none has the empty name."""
        files: dict[str, Path] = {}
        for place in self.places:
            for file in sorted(file for file in folder.glob(place) if self._is_index(file, folder)):
                if (other := files.setdefault(_split_of(file, folder), file)) != file:
                    raise BoxsegError(f"{file}: and {other.name} both describe one split; give one of them as the data")
            if files:
                break
        return files

    def recognises(self, path: Path) -> bool:
        return (path.is_dir() and bool(self._files(path))) or self.reader.recognises(path)

    def splits(self, path: Path) -> Mapping[str, Path]:
        """Each file by its name as written, and by its usual name too where no other file has that."""
        files = self._files(path) if path.is_dir() else {}
        if len(files) == 1 and split_name(min(files)) not in ROLES:
            return {}
        usual: dict[str, Path] = {}
        for name in {split_name(written) for written in files}:
            alike = [written for written in files if split_name(written) == name]
            alike = [
                written for written in alike if written.startswith(name)
            ] or alike  # `val2014` before `minival2014`
            usual |= {name: files[alike[0]]} if len(alike) == 1 else {}
        return usual | files

    def read(self, request: Request) -> Listing:
        path, split, images = request.path, request.split, request.images
        if not (files := self._files(path) if path.is_dir() else {}):
            return self.reader.read(request)
        if list(files) == [""]:
            return self.reader.read(replace(request, path=files[""]))
        for folder in sorted(path.iterdir()) if split is None else ():
            name = split_name(folder.name)
            if name in ROLES and folder.is_dir() and name not in map(split_name, files) and not is_ours(folder, path):
                request.problems.add("note", folder, "has no annotation file, so its images are not used")
        parts: dict[str, Listing] = {}
        for name, file in files.items():
            if split is None or self.splits(path)[split] == file:
                own = (images / n for n in (file.parent.name, file.stem.removeprefix("instances_"))) if images else ()
                moved = next(filter(Path.is_dir, own), images)
                parts[name] = self.reader.read(replace(request, path=file, split=None, images=moved))
        return _joined(parts, searched=", ".join(str(files[name]) for name in parts), selection=split or "all images")


def _split_of(file: Path, folder: Path) -> str:
    if file.stem.startswith("instances_"):
        return file.stem.removeprefix("instances_").lower()
    return (split_in(file.stem) or "") if file.parent == folder else file.parent.name.lower()


def _joined(parts: dict[str, Listing], searched: str, selection: str) -> Listing:
    classes = reduce(ClassMap.union, (part.classes for part in parts.values()))
    entries = []
    for name, part in parts.items():
        labels = part.classes.indices_in(classes).tolist()
        for entry in part.entries:
            boxes = [replace(box, label=labels[box.label]) for box in entry.boxes]
            entries.append(replace(entry, boxes=boxes, split=entry.split or split_name(name) or None))
    image_ids, box_ids = [entry.id for entry in entries], [box.id for entry in entries for box in entry.boxes]
    if len(set(image_ids)) < len(image_ids) or len(set(box_ids)) < len(box_ids):  # each split counts from the start
        entries = [replace(entry, id=None, boxes=[replace(box, id=None) for box in entry.boxes]) for entry in entries]
    root = Path(os.path.commonpath([part.image_root for part in parts.values()]))
    return Listing(root, classes, entries, searched, selection)
