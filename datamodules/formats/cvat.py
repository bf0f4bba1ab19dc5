"""CVAT's own `annotations.xml`, "CVAT for images 1.1" or "CVAT for video 1.1" with its frames."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import Element

from boxseg.datamodules.formats.listing import Listing, Problems, Request, number, stated_shape, turned
from boxseg.datamodules.formats.named import Record, Shape, as_listing
from boxseg.io.files import read_xml
from boxseg.io.images import list_files
from boxseg.structures.errors import BoxsegError, ImageError
from boxseg.structures.records import Corners
from boxseg.structures.splits import split_name


def recognises(path: Path) -> bool:
    return path.suffix.lower() == ".xml" and path.is_file()


def splits(path: Path) -> dict[str, Path]:
    return {}


def _extent(shape: Element) -> Corners | None:
    def values(*keys: str) -> list[float]:
        return [number(shape.get(key), key) for key in keys]

    if shape.tag == "box":
        x0, y0, x1, y1 = values("xtl", "ytl", "xbr", "ybr")
    elif shape.tag == "ellipse":
        x, y, rx, ry = values("cx", "cy", "rx", "ry")
        x0, y0, x1, y1 = x - rx, y - ry, x + rx, y + ry
    elif shape.tag == "mask":
        x0, y0, width, height = values("left", "top", "width", "height")
        x1, y1 = x0 + width, y0 + height
    elif shape.tag == "polygon":
        points = [number(value, "points") for value in shape.get("points", "").replace(";", ",").split(",")]
        x0, y0, x1, y1 = (pick(points[axis::2], default=0) for pick in (min, max) for axis in (0, 1))
    else:
        return None
    return turned((x0, y0, x1, y1), number(shape.get("rotation", 0), "rotation"))


def _add(record: Record, label: str, element: Element, place: str, problems: Problems) -> None:
    if corners := _extent(element):
        record.boxes.append(Shape(label, corners))
    elif element.tag != "tag":
        problems.add("box left out", place, f"a {element.tag} has no area to segment")


def _in_subset(name: str, subset: str | None, request: Request) -> Record:
    """A project's export has a folder of images for each subset."""
    has_folder = subset and ((request.images or request.path.parent / "images") / subset).is_dir()
    return Record(f"{subset}/{name}" if has_folder else name, split=subset and split_name(subset))


def _images(document: Element, request: Request) -> Iterator[Record]:
    for image in document.iterfind("image"):
        with request.problems.at(place := f"{request.path}, image {image.get('name')}"):
            record = _in_subset(image.get("name", ""), image.get("subset"), request)
            record.shape = stated_shape(image.get("height"), image.get("width"))
            for element in image:
                _add(record, element.get("label", ""), element, place, request.problems)
            yield record


def _frames(document: Element, request: Request) -> list[Record]:
    """A track lists every frame in which its object shows, so the other frames show none."""
    root = request.images or request.path.parent
    frames = {
        (file.parent.name, int(found[1])): file
        for file in list_files(root)
        if (found := re.fullmatch(r"frame_(\d+)", file.stem))
    }
    if not frames:
        raise BoxsegError(
            f"{request.path}: has tracks, but {root} has no frames such as frame_000000.png; "
            'export it with "Save images", or give --images DIR'
        )
    sizes = set()
    with request.problems.at(request.path):
        sizes = {
            stated_shape(s.findtext("height"), s.findtext("width")) for s in document.iterfind("meta//original_size")
        }
    shape = sizes.pop() if len(sizes) == 1 else None
    records = {key: Record(file.relative_to(root).as_posix(), shape=shape) for key, file in frames.items()}
    folders = {folder for folder, _ in frames}
    for track in document.iterfind("track"):
        subset = track.get("subset")
        folder = subset if subset in folders or len(folders) > 1 else min(folders)
        for element in (element for element in track if element.get("outside") != "1"):
            with request.problems.at(place := f"{request.path}, track {track.get('id')}, frame {element.get('frame')}"):
                if not (record := records.get((str(folder), round(number(element.get("frame"), "frame"))))):
                    raise ImageError(f"that frame is not in {root}")
                _add(record, track.get("label", ""), element, place, request.problems)
    return list(records.values())


def read(request: Request) -> Listing:
    document = read_xml(request.path)
    if document.tag != "annotations":
        raise BoxsegError(f"{request.path}: not CVAT's annotations.xml; for VOC's XML files, give their folder")
    declared = dict.fromkeys((name.text or "").strip() for name in document.iterfind("meta/*/labels/label/name"))
    if document.find("track") is None:
        return as_listing(request, list(_images(document, request)), declared=list(declared))
    if document.find("image") is not None:
        raise BoxsegError(f'{request.path}: has both tracks and images; export it as "CVAT for images"')
    images = request.images or request.path.parent
    return as_listing(replace(request, images=images), _frames(document, request), declared=list(declared))
