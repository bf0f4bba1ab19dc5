"""A task of Label Studio's JSON or JSON-MIN."""

from pathlib import Path
from typing import Any
from urllib.parse import unquote

from boxseg.datamodules.formats.coco import field
from boxseg.datamodules.formats.finder import UPLOAD_PREFIX
from boxseg.datamodules.formats.listing import Problems, number, stated_shape, turned
from boxseg.datamodules.formats.named import Record, Shape
from boxseg.structures.errors import BoxsegError
from boxseg.structures.records import Corners
from boxseg.structures.suffixes import SUFFIXES

_SHAPE = ("x", "y", "width", "height", "rotation", "radiusX", "radiusY", "points", "rle")


def _extent(region: dict[str, Any]) -> Corners | None:
    """As shares of the image. The units are per cent; a box turns about its corner, and an ellipse about its centre."""

    def shares(*keys: str) -> list[float]:
        return [number(region.get(key), key) / 100 for key in keys]

    if "points" in region:
        xs, ys = ([number(point[axis], "a point") / 100 for point in field(region, "points", list)] for axis in (0, 1))
        return min(xs), min(ys), max(xs), max(ys)
    if "radiusX" in region:
        x, y, rx, ry = shares("x", "y", "radiusX", "radiusY")
        x0, y0, x1, y1 = x - rx, y - ry, x + rx, y + ry
    elif "height" in region:
        x, y, width, height = shares("x", "y", "width", "height")
        x0, y0, x1, y1 = x, y, x + width, y + height
    else:
        return None
    angle = number(region.get("rotation") or 0, "rotation")
    aspect = field(region, "original_width", int, float) / field(region, "original_height", int, float) if angle else 1
    x0, y0, x1, y1 = turned((x0 * aspect, y0, x1 * aspect, y1), angle, (x * aspect, y))
    return x0 / aspect, y0, x1 / aspect, y1


def _class(region: dict[str, Any]) -> str:
    named = [value for key, value in region.items() if key.endswith("labels") and value]
    values = next(iter(named), None) or region.get("choices") or [path[-1] for path in region.get("taxonomy", [])]
    if len(values) > 1:
        raise BoxsegError(f"a region has the labels {', '.join(map(str, values))}; it may have one class only")
    return str(values[0]) if values else "object"


def _regions(task: dict[str, Any], place: str, problems: Problems) -> list[dict[str, Any]] | None:
    """None for a task that is not annotated. A shape and its label may come as two results, which are joined."""
    if "data" in task:
        done: list[Any] = [each for each in task.get("annotations") or [] if not each.get("was_cancelled")]
        if len(done) > 1:
            problems.add("note", place, f"has {len(done)} annotations; the ground truth, or else the last, is used")
        if not done:
            return None
        chosen = next((each for each in done if each.get("ground_truth")), done[-1])
        results = [result | result.get("value", {}) for result in chosen.get("result", [])]
    else:
        results = [row for value in task.values() if isinstance(value, list) for row in value if isinstance(row, dict)]
        if any("x" in row and "original_width" not in row for row in results):
            raise BoxsegError("is neither a task of Label Studio nor a row of CreateML")
        if not results and not task.get("annotation_id"):
            return None
    regions: dict[tuple[Any, str], dict[str, Any]] = {}
    for result in results:
        shape, id = str([result.get(key) for key in _SHAPE]), result.get("id")
        if any(key in result for key in _SHAPE):
            regions.setdefault((id, shape), {}).update(result)
        for region in (
            region for (own, _), region in regions.items() if own == id and id and not set(_SHAPE) & set(result)
        ):
            region.update(result)
    return list(regions.values())


def read_task(task: dict[str, Any], files: dict[str, list[str]], place: str, problems: Problems) -> Record:
    """`files` has the paths of the images at hand by their names."""
    texts = (value for value in task.get("data", task).values() if isinstance(value, str))
    addresses = {unquote(text).replace("?d=", "").partition("?")[0] for text in texts}
    addresses = {text for text in addresses if Path(text).suffix.lower() in SUFFIXES}
    if len({text.rpartition("/")[2] for text in addresses}) != 1:
        raise BoxsegError(f"names {len(addresses)} images; a task of Label Studio or a row of CreateML must name one")
    folder, _, name = min(addresses).rpartition("/")
    if name not in files and "upload" in folder:
        name = UPLOAD_PREFIX.sub("", name)
    only = files[name][0] if len(files.get(name, [])) == 1 and "upload" in folder else None
    regions = _regions(task, place, problems)
    record = Record(only or f"{folder}/{name}".lstrip("/"), relative=True, annotated=regions is not None)
    for region in regions or []:
        if corners := _extent(region):
            record.boxes.append(Shape(_class(region), corners))
            record.shape = stated_shape(region.get("original_height"), region.get("original_width"))
        else:
            problems.add("box left out", place, f"a region of {_class(region)} is no rectangle, ellipse or polygon")
    return record
