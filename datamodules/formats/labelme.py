"""LabelMe's JSON, one file for each image, which AnyLabeling and X-AnyLabeling write too."""

import math
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from boxseg.datamodules.formats.finder import IMAGE_FOLDERS, ImageFinder
from boxseg.datamodules.formats.listing import Listing, Problems, Request, extent, number, stated_shape
from boxseg.datamodules.formats.named import Record, Shape, as_listing, parsing
from boxseg.io.files import mentions, read_json, relative_name
from boxseg.io.images import list_files
from boxseg.structures.errors import BoxsegError, ImageError
from boxseg.structures.suffixes import SUFFIXES

_AREAS = ("rectangle", "polygon", "circle", "mask", "rotation", "oriented_rectangle")
_IGNORE = "__ignore__"  # LabelMe's own label for what is neither object nor background


def _is_labelme(file: Path) -> bool:
    return mentions(file, rb'"shapes"\s*:\s*\[') or mentions(file, rb'"image(Path|Data)"\s*:')


def recognises(path: Path) -> bool:
    files = list_files(path, {".json"}) if path.is_dir() else [path] * (path.suffix.lower() == ".json")
    return any(map(_is_labelme, files[:: 1 + len(files) // 50]))


def splits(path: Path) -> dict[str, Path]:
    return {}


def _shape(row: dict[str, Any], kind: str) -> Shape:
    points = [number(value, "a point") for x, y in row["points"] for value in (x, y)]
    if kind == "circle":
        x, y, radius = points[0], points[1], math.dist(points[:2], points[2:])
        points = [x - radius, y - radius, x + radius, y + radius]
    x0, y0, x1, y1 = extent(points)
    last = kind == "mask"  # a mask's points are its first and last pixel
    return Shape(
        None if row["label"] == _IGNORE else str(row["label"]),
        (x0, y0, x1 + last, y1 + last),
        score=None if row.get("score") is None else number(row["score"], "a score"),
        difficult=row.get("difficult") is True,
        polygons=[points] if kind == "polygon" and len(points) >= 6 else None,
    )


def _shapes(rows: list[Any], file: Path, problems: Problems) -> list[Shape]:
    """Polygons of one label and one `group_id` are the parts of one object."""
    shapes: dict[object, Shape] = {}
    for position, row in enumerate(rows):
        if (kind := row.get("shape_type") or "polygon") not in _AREAS:
            problems.add("box left out", file, f"a {kind} has no area to segment")
            continue
        if row["label"] == "_background_":
            continue
        shape, group = _shape(row, kind), row.get("group_id")
        key = (shape.name, group) if shape.polygons and group is not None else position
        if other := shapes.get(key):
            polygons = [*(other.polygons or ()), *(shape.polygons or ())]
            shape = other._replace(corners=extent([*other.corners, *shape.corners]), polygons=polygons)
        shapes[key] = shape
    return list(shapes.values())


def _image(file: Path, written: str, find: ImageFinder, anywhere: bool) -> Path:
    """A file is often renamed with its image, and then `imagePath` is stale. So its own name comes first.

    Unless it may be `anywhere`, the image lies with the file or in an image folder beside its folder.
    """
    stated = Path(os.path.normpath(file.parent / written.replace("\\", "/")))
    suffix = stated.suffix if stated.suffix.lower() in SUFFIXES else ""
    is_there = bool(suffix) and os.path.isfile(stated)  # noqa: PTH113 - Path raises on overlong names
    if is_there and stated.stem == file.stem:
        return stated
    near = [
        relative_name(folder / file.stem, find.root)
        for folder in (file.parent, *map(file.parents[1].joinpath, IMAGE_FOLDERS))
    ]
    for name in (*near, *[file.stem] * anywhere):
        with suppress(BoxsegError):
            if (image := find(name + suffix)).is_relative_to(file.parents[1]) or anywhere:
                return image
    if is_there or (anywhere and suffix):
        return stated if is_there else find(stated.name)
    raise ImageError("there is no image for this label file")


def read(request: Request) -> Listing:
    path, problems = request.path, request.problems
    find = ImageFinder(request.images or (path if path.is_dir() else path.parent))
    found: dict[Path, tuple[Path, Record]] = {}
    stems = {image.stem for image in find.files} if path.is_dir() else {path.stem}
    files = list_files(path, {".json"}) if path.is_dir() else [path]
    folders = {file.parent for file in files}, {image.parent for image in find.files} if path.is_dir() else set()
    anywhere = bool(request.images) or (len(folders[0]) == 1 and not folders[0] & folders[1] and len(folders[1]) <= 1)
    for file in files:
        if file.stem in stems or _is_labelme(file):
            with parsing(problems, file, "LabelMe"):
                document = read_json(file)
                shape = stated_shape(document.get("imageHeight"), document.get("imageWidth"))
                record = Record("", _shapes(document["shapes"], file, problems), shape, origin=file)
                found[file] = _image(file, document.get("imagePath") or "", find, anywhere), record
    labelled = {image for image, _ in found.values()}
    others = [image for image in find.files if path.is_dir() and image not in labelled]
    root = Path(os.path.commonpath([image.parent for image in (*labelled, *others)] or [find.root]))
    root = find.root if root.is_relative_to(find.root) else root
    records = [replace(record, image=relative_name(image, root)) for image, record in found.values()]
    records += [Record(relative_name(image, root), annotated=False) for image in others]
    return as_listing(replace(request, images=root), records)
