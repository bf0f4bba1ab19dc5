"""JSON files that list images: Label Studio's JSON and JSON-MIN, and CreateML's, which labelImg and Roboflow write."""

import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from boxseg.core.errors import BoxsegError
from boxseg.core.files import read_json
from boxseg.core.images import SUFFIXES, list_files
from boxseg.core.records import Corners
from boxseg.datamodules.formats.coco import field
from boxseg.datamodules.formats.listing import Listing, Problems, number, stated_shape, turned
from boxseg.datamodules.formats.named import Record, as_listing

_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")  # Label Studio puts it before the name of an uploaded file


def _is_list(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4096).lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"[")


def _beside_images(folder: Path) -> list[Path]:
    """labelImg writes one file for each image."""
    return [file for image in list_files(folder) if (file := image.with_suffix(".json")).is_file() and _is_list(file)]


def recognises(path: Path) -> bool:
    if path.is_dir():
        return any(path.glob("*.json")) and bool(_beside_images(path))
    return path.suffix.lower() == ".json" and _is_list(path)


def splits(path: Path) -> dict[str, Path]:
    return {}


def _create_ml(row: dict[str, Any]) -> Record:
    record = Record(field(row, "image" if "image" in row else "imagefilename", str))
    for box in field(row, "annotations", list):
        x, y, w, h = (number(field(box, "coordinates", dict).get(key), key) for key in ("x", "y", "width", "height"))
        record.boxes.append((str(field(box, "label", str, int)), (x - w / 2, y - h / 2, x + w / 2, y + h / 2)))
    return record


def _region_extent(region: dict[str, Any]) -> Corners | None:
    """As shares of the image. Label Studio's units are per cent, and a box turns about its top left corner."""
    if "points" in region:
        xs, ys = ([number(point[axis], "a point") / 100 for point in field(region, "points", list)] for axis in (0, 1))
        return min(xs), min(ys), max(xs), max(ys)
    if "height" not in region:
        return None
    x, y, w, h = (number(region.get(key), key) / 100 for key in ("x", "y", "width", "height"))
    if not (angle := number(region.get("rotation") or 0, "rotation")):
        return x, y, x + w, y + h
    aspect = field(region, "original_width", int, float) / field(region, "original_height", int, float)
    x0, y0, x1, y1 = turned((x * aspect, y, (x + w) * aspect, y + h), angle, (x * aspect, y))
    return x0 / aspect, y0, x1 / aspect, y1


def _label_studio(task: dict[str, Any], files: set[str], place: str, problems: Problems) -> Record:
    addresses = [
        unquote(v).replace("?d=", "").partition("?")[0] for v in task.get("data", task).values() if isinstance(v, str)
    ]
    address = next((text for text in addresses if Path(text).suffix.lower() in SUFFIXES), None)
    if address is None:
        raise BoxsegError("names no image, as a task of Label Studio or a row of CreateML does")
    folder, _, name = address.rpartition("/")
    record = Record(f"{folder}/{name if name in files else _UPLOAD_PREFIX.sub('', name)}".lstrip("/"), relative=True)
    regions: dict[Any, dict[str, Any]] = {}
    if "data" in task:
        done = [each for each in task.get("annotations") or [] if not each.get("was_cancelled")]
        if len(done) > 1:
            problems.add(
                "note", place, f"has {len(done)} annotations; the one marked as ground truth, or the last, is used"
            )
        record.annotated = bool(done)
        chosen = next((each for each in done if each.get("ground_truth")), done[-1] if done else {})
        for position, result in enumerate(chosen.get("result", [])):  # a region's shape and its label may come apart
            regions.setdefault(result.get("id") or (position,), {}).update(result | result.get("value", {}))
    else:
        regions = dict(enumerate(r for v in task.values() if isinstance(v, list) for r in v if isinstance(r, dict)))
    for region in regions.values():
        labels = next((value for key, value in region.items() if key.endswith("labels") and value), None)
        if corners := _region_extent(region):
            record.boxes.append((str(labels[0]) if labels else "object", corners))
            record.shape = stated_shape(region.get("original_height"), region.get("original_width"))
        elif labels:
            problems.add("box left out", place, f"a region of {labels[0]} is neither a rectangle nor a polygon")
    return record


def read(path: Path, split: str | None, images: Path | None, problems: Problems) -> Listing:
    records, files = [], list_files(images or (path if path.is_dir() else path.parent))
    names, sources = {file.name for file in files}, _beside_images(path) if path.is_dir() else [path]
    for file in sources:
        for position, row in enumerate(read_json(file), 1):
            with problems.at(place := f"{file}, item {position}"):
                try:
                    if "image_id" in row:
                        raise BoxsegError("is a detection; give the images as the input, and this file as --detections")
                    is_create_ml = "annotations" in row and "data" not in row
                    records.append(_create_ml(row) if is_create_ml else _label_studio(row, names, place, problems))
                    if path.is_dir():
                        records[-1].image = (file.parent.relative_to(path) / file.stem).as_posix()
                except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
                    raise BoxsegError(f"is not as Label Studio or CreateML write it: {error!r}") from error
    if path.is_dir() and not images:
        done = set(sources)
        bare = (file for file in files if file.with_suffix(".json") not in done)
        records += [Record(file.relative_to(path).as_posix(), annotated=False) for file in bare]
    return as_listing(path, records, (), split, images, problems)
