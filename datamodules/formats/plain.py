"""An image or a folder of images, with no annotations."""

from pathlib import Path

from boxseg.datamodules.formats.listing import Entry, Listing, Request
from boxseg.io.images import list_files
from boxseg.structures.records import ClassMap
from boxseg.structures.suffixes import SUFFIXES


def recognises(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in SUFFIXES


def splits(path: Path) -> dict[str, Path]:
    return {}


def read(request: Request) -> Listing:
    path = request.path
    root, files = (path, list_files(path)) if path.is_dir() else (path.parent, [path])
    searched = f"{root}, as VOC's XML files and as YOLO's text files"
    if named := sorted([*path.glob("*.csv"), *path.glob("*.json"), *path.glob("*/*.json")]):
        searched += f"; to use a COCO or CSV file such as {named[0]}, give that file as the data"
    return Listing(root, ClassMap((), ()), [Entry(file, str(file)) for file in files], searched)
