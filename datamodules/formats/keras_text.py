"""Keras YOLO's text file, which Roboflow exports: on each line an image, then `x0,y0,x1,y1,class` for each box."""

import re
from pathlib import Path

from boxseg.datamodules.formats.listing import Listing, Request, UndeclaredClassError, corners_of, number
from boxseg.datamodules.formats.named import Record, Shape, as_listing
from boxseg.io.files import mentions, read_lines, read_text
from boxseg.structures.errors import BoxsegError

_LINE = re.compile(r"(.*?)((?:\s+-?[\d.]+,\S*)*)")


def recognises(path: Path) -> bool:
    return path.suffix.lower() == ".txt" and path.is_file() and mentions(path, rb"\.\w+ (-?[\d.]+,){4}\d+")


def splits(path: Path) -> dict[str, Path]:
    return {}


def _shape(text: str, names: list[str]) -> Shape:
    *values, id = text.split(",")
    if len(values) != 4 or not id.isdecimal():
        raise BoxsegError(f"a box must be x0,y0,x1,y1,class, not {text[:40]!r}")
    if names and int(id) >= len(names):
        raise UndeclaredClassError(f"the class {id} is not among the {len(names)} class numbers")
    return Shape(names[int(id)] if names else id, corners_of("corners", *(number(v, "a corner") for v in values)))


def read(request: Request) -> Listing:
    path, records = request.path, []
    lists = [file for name in ("_classes.txt", "classes.txt") if (file := path.with_name(name)).is_file()]
    names = read_lines(lists[0]) if lists else []
    for line, text in enumerate(read_text(path).splitlines(), 1):
        if text.strip() and (found := _LINE.fullmatch(text.strip())):
            with request.problems.at(f"{path}, line {line}"):
                records.append(Record(found[1], [_shape(box, names) for box in found[2].split()]))
    return as_listing(request, records, declared=names)
