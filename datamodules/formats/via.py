"""The VGG Image Annotator's JSON, versions 1 and 2: exported annotations, or a saved project."""

import math
from pathlib import Path
from typing import Any

from boxseg.datamodules.formats.listing import Listing, Request, corners_of, extent, number
from boxseg.datamodules.formats.named import Record, Shape, as_listing, parsing
from boxseg.io.files import mentions, read_json
from boxseg.structures.errors import BoxsegError


def recognises(path: Path) -> bool:
    marks = rb'"(shape_attributes|file_attributes|_via_img_metadata)"\s*:'
    return path.suffix.lower() == ".json" and path.is_file() and mentions(path, marks)


def splits(path: Path) -> dict[str, Path]:
    return {}


def _regions(image: dict[str, Any]) -> list[Any]:
    """Version 1 numbers them in a map."""
    regions = image.get("regions") or []
    return list(regions.values() if isinstance(regions, dict) else regions)


def _class_attribute(images: list[Any], request: Request) -> str | None:
    """The one attribute that the regions have, or the one that `--columns` names."""
    keys = {
        key for image in images for region in _regions(image) for key, v in region["region_attributes"].items() if v
    }
    chosen = request.columns.named.get("class")
    if chosen not in keys and (chosen or len(keys) > 1):
        raise BoxsegError(
            f"its regions have the attributes {', '.join(sorted(keys))}; --columns class=NAME says which is the class"
        )
    return chosen or next(iter(keys), None)


def _class(region: dict[str, Any], attribute: str | None) -> str:
    value = region["region_attributes"].get(attribute, "") if attribute else "object"
    ticked = [name for name, is_set in value.items() if is_set] if isinstance(value, dict) else [value]
    if len(ticked) > 1:
        raise BoxsegError(f"a region has the labels {', '.join(ticked)}; it may have one class only")
    return str(ticked[0]) if ticked else ""


def _shape(name: str, attributes: dict[str, Any]) -> Shape | None:
    def values(*keys: str) -> list[float]:
        return [number(attributes[key], key) for key in keys]

    kind = attributes["name"]
    if kind == "rect":
        return Shape(name, corners_of("corner", *values("x", "y", "width", "height")))
    if kind == "polygon":
        pairs = zip(attributes["all_points_x"], attributes["all_points_y"], strict=True)
        points = [number(value, "a point") for pair in pairs for value in pair]
        return Shape(name, extent(points), polygons=[points] if len(points) >= 6 else None)
    if kind not in ("circle", "ellipse"):
        return None
    x, y, rx, ry = values("cx", "cy", *(("r", "r") if kind == "circle" else ("rx", "ry")))
    angle = number(attributes.get("theta", 0), "theta")
    cos, sin = math.cos(angle), math.sin(angle)
    return Shape(
        name, corners_of("centre", x, y, 2 * math.hypot(rx * cos, ry * sin), 2 * math.hypot(rx * sin, ry * cos))
    )


def read(request: Request) -> Listing:
    path, problems = request.path, request.problems
    images, attribute, records = [], None, []
    with parsing(problems, path, "VIA"):
        document = read_json(path)
        listed = list(document.get("_via_img_metadata", document).values())
        attribute, images = _class_attribute(listed, request), listed
    for position, image in enumerate(images, 1):
        with parsing(problems, place := f"{path}, image {position}", "VIA"):
            record = Record(str(image["filename"]))
            for region in _regions(image):
                if shape := _shape(_class(region, attribute), region["shape_attributes"]):
                    record.boxes.append(shape)
                else:
                    problems.add(
                        "box left out", place, f"a {region['shape_attributes']['name']} has no area to segment"
                    )
            records.append(record)
    return as_listing(request, records)
