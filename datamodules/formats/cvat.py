"""CVAT's own `annotations.xml`, "CVAT for images 1.1"."""

from pathlib import Path
from xml.etree.ElementTree import Element

from boxseg.core.errors import BoxsegError
from boxseg.core.files import read_xml
from boxseg.core.records import Corners
from boxseg.datamodules.formats.listing import Listing, Problems, number, split_name, stated_shape, turned
from boxseg.datamodules.formats.named import Record, as_listing


def recognises(path: Path) -> bool:
    return path.suffix.lower() == ".xml" and path.is_file()


def splits(path: Path) -> dict[str, Path]:
    return {split_name(name): path for image in read_xml(path).iterfind("image") if (name := image.get("subset"))}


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


def read(path: Path, split: str | None, images: Path | None, problems: Problems) -> Listing:
    document, records = read_xml(path), []
    if document.tag != "annotations":
        raise BoxsegError(f"{path}: not CVAT's annotations.xml; for VOC's XML files, give their folder")
    if document.find("track") is not None:
        raise BoxsegError(f'{path}: has tracks; export it as "CVAT for images"')
    for image in document.iterfind("image"):
        with problems.at(place := f"{path}, image {image.get('name')}"):
            shape, subset = stated_shape(image.get("height"), image.get("width")), image.get("subset")
            record = Record(image.get("name", ""), shape=shape, split=subset and split_name(subset))
            if subset and ((images or path.parent / "images") / subset).is_dir():
                record.image = f"{subset}/{record.image}"
            for element in image:
                if corners := _extent(element):
                    record.boxes.append((element.get("label", ""), corners))
                elif element.tag != "tag":
                    problems.add("box left out", place, f"a {element.tag} has no area to segment")
            records.append(record)
    declared = dict.fromkeys((name.text or "").strip() for name in document.iterfind("meta/*/labels/label/name"))
    return as_listing(path, records, list(declared), split, images, problems)
