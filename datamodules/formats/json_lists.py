"""JSON files that list images: Label Studio's JSON and JSON-MIN, and CreateML's, which labelImg and Roboflow write."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

from boxseg.datamodules.formats.coco import field
from boxseg.datamodules.formats.label_studio import read_task
from boxseg.datamodules.formats.listing import Listing, Problems, Request, corners_of, number
from boxseg.datamodules.formats.named import Record, Shape, as_listing, parsing
from boxseg.io.files import is_json_list, read_json
from boxseg.io.images import list_files
from boxseg.structures.errors import BoxsegError


def _of_images(folder: Path) -> list[Path]:
    """labelImg writes one file for each image, with its name."""
    files = list_files(folder, {".json"})
    stems = {image.stem for image in list_files(folder)} if files else set()
    return [file for file in files if file.stem in stems and is_json_list(file)]


def recognises(path: Path) -> bool:
    return bool(_of_images(path)) if path.is_dir() else path.suffix.lower() == ".json" and is_json_list(path)


def splits(path: Path) -> dict[str, Path]:
    return {}


def _create_ml(row: dict[str, Any]) -> Record:
    record = Record(field(row, "image" if "image" in row else "imagefilename", str))
    for box in field(row, "annotation" if "annotation" in row else "annotations", list):
        x, y, w, h = (number(field(box, "coordinates", dict).get(key), key) for key in ("x", "y", "width", "height"))
        record.boxes.append(Shape(str(field(box, "label", str, int)), corners_of("centre", x, y, w, h)))
    return record


def _records(file: Path, files: dict[str, list[str]], problems: Problems) -> list[Record]:
    records: dict[object, Record] = {}
    for position, row in enumerate(read_json(file), 1):
        with parsing(problems, place := f"{file}, item {position}", "Label Studio or CreateML"):
            if "image_id" in row:
                raise BoxsegError("is a detection; give the images as the input, and this file as --detections")
            is_create_ml = ("annotations" in row or "annotation" in row) and "data" not in row
            record = _create_ml(row) if is_create_ml else read_task(row, files, place, problems)
            key = record.image if row.get("annotation_id") else position  # JSON-MIN has a row for each annotator
            if key in records:
                problems.add("note", place, f"is a further annotation of {record.image}; the last is used")
            records[key] = record
    return list(records.values())


def read(request: Request) -> Listing:
    path, images, problems = request.path, request.images, request.problems
    root, by_name, by_stem = images or (path if path.is_dir() else path.parent), defaultdict(list), defaultdict(list)
    for image in list_files(root):
        by_name[image.name].append(name := image.relative_to(root).as_posix())
        by_stem[image.stem].append(name)
    if not path.is_dir():
        return as_listing(request, _records(path, by_name, problems))
    records = []
    for file in list_files(path, {".json"}):
        if not is_json_list(file):
            if file.stem in by_stem:
                problems.add("error", file, "is not a list, as CreateML's files are")
            continue
        own = file.relative_to(path).with_suffix("").as_posix()
        found = by_stem.get(file.stem, [])
        if len(found := [name for name in found if name.rpartition(".")[0] == own] or found) != 1:
            problems.add("image skipped", file, f"there are {len(found)} images of this label file's name")
        elif len(rows := _records(file, by_name, problems) or [Record("")]) > 1:
            problems.add("error", file, "describes several images; give that file as the data")
        else:
            records.append(replace(rows[0], image=found[0]))
    done = {record.image for record in records}
    records += [Record(name, annotated=False) for names in by_name.values() for name in names if name not in done]
    return as_listing(replace(request, images=root), records)
