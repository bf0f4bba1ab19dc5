"""COCO's JSON file of instances."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from boxseg.datamodules.formats.coco_panoptic import as_instances, is_panoptic
from boxseg.datamodules.formats.finder import ImageFinder
from boxseg.datamodules.formats.listing import Entry, Listing, Request, corners_of, extent, number, stated_shape, turned
from boxseg.io.files import is_json_list, read_json
from boxseg.io.run_lengths import decode_runs
from boxseg.store.layout import read_manifest
from boxseg.structures.errors import BoxsegError
from boxseg.structures.records import Box, ClassMap, Id
from boxseg.structures.splits import split_name


def recognises(path: Path) -> bool:
    return path.suffix.lower() == ".json" and path.is_file() and not is_json_list(path)


def splits(path: Path) -> dict[str, Path]:
    return {}


def field(row: Any, key: str, *types: type) -> Any:
    """A required member of a JSON object."""
    value = row.get(key) if isinstance(row, dict) else None
    if isinstance(value, float) and int in types and value.is_integer():
        return int(value)
    if not isinstance(value, types):
        kinds = " or ".join(kind.__name__ for kind in types)
        raise BoxsegError(
            f'"{key}" is missing' if value is None else f'"{key}" must be {kinds}, not {str(value)[:40]!r}'
        )
    return value


def segmentation(value: Any) -> Any:
    """Tools that have no mask leave all kinds of empty values in its place."""
    if isinstance(value, list):
        return value if any(isinstance(polygon, list) and len(polygon) >= 6 for polygon in value) else None
    return value if isinstance(value, dict) and value else None


def is_crowd(row: dict[str, Any]) -> bool:
    flag = row.get("iscrowd")
    return bool(flag) and str(flag).lower() in ("1", "1.0", "true") and not _is_cvats_mask(row)


def _is_cvats_mask(row: dict[str, Any]) -> bool:
    """CVAT, which is known by its attributes, marks every mask as a crowd."""
    attributes = row.get("attributes")
    return isinstance(attributes, dict) and "occluded" in attributes and isinstance(row.get("segmentation"), dict)


def _mask_extent(mask: Any) -> list[float]:
    """A COCO segmentation's x, y, width and height."""
    if isinstance(mask, dict):
        height, width = (round(number(side, '"size"')) for side in (*field(mask, "size", list), None, None)[:2])
        x0, y0, x1, y1 = decode_runs(mask, (height, width)).extent or (0, 0, 0, 0)
        return [x0, y0, x1 - x0, y1 - y0]
    polygons = [polygon for polygon in mask if isinstance(polygon, list)]
    left, top, right, bottom = extent([number(value, '"segmentation"') for polygon in polygons for value in polygon])
    return [left, top, right - left, bottom - top]


def read_box(row: dict[str, Any], label: int, id: Id | None, layout: str = "corner") -> Box:
    """`layout` is that of its `bbox`. A row with none gets its mask's extent."""
    mask = segmentation(row.get("segmentation"))
    bbox, layout = (
        (_mask_extent(mask), "corner") if mask and not row.get("bbox") else (field(row, "bbox", list), layout)
    )
    if len(bbox) != 4:
        raise BoxsegError(f'"bbox" must be [x, y, width, height], not {len(bbox)} values')
    x, y, w, h = [number(value, '"bbox"') for value in bbox]
    attributes = row.get("attributes")  # CVAT gives a turned box as it was before turning
    angle = number(attributes.get("rotation") or 0, '"rotation"') if isinstance(attributes, dict) else 0
    return Box(
        turned(corners_of(layout, x, y, w, h), angle),
        label,
        id,
        crowd=is_crowd(row),
        difficult=row.get("difficult") == 1,
        score=None if row.get("score") is None else number(row["score"], '"score"'),
        bbox=None if angle or layout != "corner" else [x, y, w, h] if str in map(type, bbox) else bbox,
        truth=mask,
    )


def read(request: Request) -> Listing:
    path, problems, layout = request.path, request.problems, request.columns.list_layout()
    document = read_json(path)
    pngs: dict[str, Path] = {}
    stuff: tuple[Id, ...] = ()
    try:
        if is_panoptic(document):
            document, pngs, stuff = as_instances(document, path)
        rows = field(document, "images", list)
        names = [field(row, "file_name", str) for row in rows]
        categories = (
            field(document, "categories", list) if document.get("annotations") else document.get("categories") or []
        )
        annotations = field(document, "annotations", list) if document.get("annotations") else []
        categories = _without_placeholder(categories, annotations)
        classes = ClassMap(
            tuple(str(field(row, "name", str, int)).strip() for row in categories),
            tuple(field(row, "id", int, str) for row in categories),
        )
    except (AttributeError, BoxsegError, KeyError, TypeError) as error:
        raise BoxsegError(f"{path}: not a COCO file of instances: {error}") from error
    labels = {str(id): index for index, id in enumerate(classes.ids, 1)}
    if len(labels) < len(classes.ids):
        raise BoxsegError(f"{path}: two categories have the same id")
    find = ImageFinder.near(request, _usual_places(path), names)

    entries: dict[str, Entry | None] = {}
    for row, name in zip(rows, names, strict=True):
        with problems.at(f"{path}, image {name}"):
            id = field(row, "id", int, str)
            if str(id) in entries:
                raise BoxsegError(f"its id {id} is used twice")
            entries[str(id)] = None  # stays so if the image is missing
            shape = stated_shape(row.get("height"), row.get("width"))
            entries[str(id)] = Entry(
                find(name),
                str(path),
                id=id,
                stated_shape=shape,
                split=split_name(row["split"]) if isinstance(row.get("split"), str) else None,
                object_mask=(png := pngs.get(str(id))),
                panoptic=bool(png),
            )

    ids = [row.get("id") if isinstance(row, dict) else None for row in annotations]
    if len({str(id) for id in ids if isinstance(id, int | str)}) < len(ids):
        problems.add("note", path, "its annotation ids are missing or repeated, so they are numbered from 1")
        ids = [None] * len(ids)
    for position, (row, id) in enumerate(zip(annotations, ids, strict=True), 1):
        with problems.at(f"{path}, annotation {position if id is None else id}"):
            image, category = (str(field(row, key, int, str)) for key in ("image_id", "category_id"))
            if image not in entries:
                raise BoxsegError(f'its "image_id" {image} is not among the images')
            if category not in labels:
                raise BoxsegError(f'its "category_id" {category} is not among the categories')
            if entry := entries[image]:
                box = read_box(row, labels[category], id, layout)
                entry.boxes.append(replace(box, truth=field(row, "segment", int)) if entry.panoptic else box)
    return Listing(
        find.root, classes, [entry for entry in entries.values() if entry], f'"annotations" of {path}', stuff_ids=stuff
    )


def _without_placeholder(categories: list[Any], annotations: list[Any]) -> list[Any]:
    """Roboflow's first category stands for the project: it is the parent of all others, and has no object."""
    first, others = categories[0] if categories else {}, categories[1:]
    is_parent = first.get("supercategory") == "none" and {row.get("supercategory") for row in others} == {
        first.get("name")
    }
    return others if is_parent and all(row.get("category_id") != first.get("id") for row in annotations) else categories


def _usual_places(path: Path) -> list[Path]:
    if (path.parent / "semantic").is_dir() and (path.parent / "manifest.json").is_file():  # a label folder's own file
        return [Path(read_manifest(path.parent)["image_root"])]
    split, here = path.stem.rpartition("_")[2], path.parent
    places = [here / "images" / split, here / split, here / "images", here / "data", here]
    if here.name.lower() == "annotations":
        places += [here.parent / split, here.parent / "images" / split, here.parent / "images", here.parent]
    return places
