"""A CSV file with one box in each row."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from boxseg.core.errors import BoxsegError
from boxseg.core.files import read_text
from boxseg.core.records import Box, Corners
from boxseg.datamodules.formats.finder import ImageFinder
from boxseg.datamodules.formats.listing import (
    ClassNames,
    Entry,
    Listing,
    Problems,
    no_such_split,
    number,
    stated_shape,
)

# Headers are compared in lower case, with only their letters and digits.
_FILE = "filename file filepath imagepath imagefile imagefilename imagename image img path imageid frame"
_CLASS = "class classname label labelname category categoryname name classid categoryid type"
_CORNERS = (
    "xmin ymin xmax ymax",
    "x0 y0 x1 y1",
    "x1 y1 x2 y2",
    "left top right bottom",
    "xtl ytl xbr ybr",
    "minx miny maxx maxy",
)
_SIZES = ("bboxwidth bboxheight", "boxwidth boxheight", "bboxw bboxh", "boxw boxh", "w h", "width height")
_ORIGINS = {
    "corner and size": ("bboxx bboxy", "boxx boxy", "xmin ymin", "left top", "x y"),
    "centre and size": ("cx cy", "xcenter ycenter", "xcentre ycentre", "centerx centery"),
}
_LAYOUTS = [("corners", keys.split()) for keys in _CORNERS] + [
    (kind, f"{origin} {size}".split()) for size in _SIZES for kind, origins in _ORIGINS.items() for origin in origins
]
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")
Row = dict[str, str]


@dataclass(frozen=True)
class _Table:
    rows: dict[int, Row]
    """By line number."""
    file: str
    label: str | None
    layout: str
    coordinates: list[str]


def recognises(path: Path) -> bool:
    return path.suffix.lower() in (".csv", ".tsv") and path.is_file()


def _rows(path: Path, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            yield reader.line_num, [cell.strip() for cell in cells]
    except csv.Error as error:
        raise BoxsegError(f"{path}, line {reader.line_num}: {error}") from error


def _keys(cells: list[str]) -> list[str]:
    return [re.sub(r"\((px|pixels?)\)|[^\w%]|_", "", cell.lower()) for cell in cells]


def _table(path: Path, problems: Problems) -> _Table:
    text = read_text(path)
    for delimiter in ",;\t|":
        rows = _rows(path, text, delimiter)
        for _, cells in islice(rows, 20):  # titles may stand above the header
            header = _keys(cells)
            file, label = (next((key for key in keys.split() if key in header), None) for keys in (_FILE, _CLASS))
            layouts = [(kind, keys) for kind, keys in _LAYOUTS if set(keys) <= set(header)]
            if not file or not layouts:
                continue
            if twice := [key for key in (file, label, *layouts[0][1]) if key and header.count(key) > 1]:
                raise BoxsegError(f"{path}: has two columns called {twice[0]}")
            body = {}
            for line, values in rows:
                if any(values[len(header) :]):
                    cause = f"has more cells than the header; quote values that contain {delimiter!r}"
                    problems.add("error", f"{path}, line {line}", cause)
                elif any(values) and not values[0].startswith("# ") and _keys(values) != header:
                    body[line] = dict(zip(header, values + [""] * len(header), strict=False))
            return _Table(body, file, label, *layouts[0])
    raise BoxsegError(
        f"{path}: found no header that names the image and the box; "
        "use `filename,class,xmin,ymin,xmax,ymax` or `filename,class,x,y,w,h`"
    )


def splits(path: Path) -> dict[str, Path]:
    return {row["split"]: path for row in _table(path, Problems()).rows.values() if row.get("split")}


def _coordinate(text: str, column: str, decimal_commas: bool) -> float:
    text = re.sub(r"(?<=\d)[\s'’](?=\d{3})", "", text).replace("−", "-")
    if "," in text and "." in text:  # the later sign is the decimal one
        text = text.replace(min(",.", key=text.rfind), "")
    elif _THOUSANDS.fullmatch(text) and ("," in text) != decimal_commas:
        raise BoxsegError(f"{column} is {text!r}, which may or may not be thousands; write it without a separator")
    return number(text.replace(",", "."), column)


def _corners(layout: str, a: float, b: float, c: float, d: float) -> Corners:
    if layout == "centre and size":
        return a - c / 2, b - d / 2, a + c / 2, b + d / 2
    return (a, b, c, d) if layout == "corners" else (a, b, a + c, b + d)


def _report_no_class(path: Path, table: _Table, problems: Problems) -> None:
    known = {table.file, *table.coordinates, "split"}
    words = {key for row in table.rows.values() for key, cell in row.items() if key not in known and cell[:1].isalpha()}
    if words:
        problems.add("error", path, f"has no class column; if {' or '.join(sorted(words))} is one, call it `class`")
    else:
        problems.add("note", path, "has no class column, so every box is of the class `object`")


def read(path: Path, split: str | None, images: Path | None, problems: Problems) -> Listing:
    table = _table(path, problems)
    rows = {line: row for line, row in table.rows.items() if split is None or row.get("split") == split}
    if split is not None and not rows:
        raise no_such_split(path, split, splits(path))
    boxed = {line: row for line, row in table.rows.items() if any(row[key] for key in table.coordinates)}
    names = {line: row[table.label] if table.label else "object" for line, row in boxed.items()}
    if not table.label:
        _report_no_class(path, table, problems)
    lookup = ClassNames(filter(None, names.values()), declared=False)
    cells = (row[key] for row in boxed.values() for key in table.coordinates)
    decimal_commas = any(cell.rfind(",") > cell.rfind(".") and not _THOUSANDS.fullmatch(cell) for cell in cells)
    places = [path.parent / "images", path.parent / path.stem, path.parent / "JPEGImages", path.parent]
    find = ImageFinder.among([images] if images else places, [row[table.file] for row in rows.values()], path, problems)

    entries: dict[Path, Entry] = {}
    for line, row in rows.items():
        with problems.at(f"{path}, line {line}"):
            if not row[table.file] or not names.get(line, True):
                raise BoxsegError("the class is empty" if row[table.file] else "the file name is empty")
            values = [_coordinate(row[key], key, decimal_commas) for key in table.coordinates if line in boxed]
            image = find(row[table.file])
            entry = entries.setdefault(image, Entry(image, str(path), split=row.get("split") or None))
            if table.layout == "corners" and values:
                # These columns hold the image's size in some files, and the box's in others.
                shape, (x0, y0, x1, y1) = stated_shape(row.get("height"), row.get("width")), values
                if shape and max(abs(shape[0] - abs(y1 - y0)), abs(shape[1] - abs(x1 - x0))) > 1.5:
                    entry.stated_shape = shape
            if values:
                entry.boxes.append(Box(_corners(table.layout, *values), lookup[names[line]]))
    corners = [value for entry in entries.values() for box in entry.boxes for value in box.corners]
    if corners and max(corners) <= 2 and any(value % 1 for value in corners):
        if table.coordinates[0] == "x":
            raise BoxsegError(
                f"{path}: x and y are shares of the image, and may be the centre or the corner; "
                "call the columns cx, cy or xmin, ymin"
            )
        problems.add("note", path, "its coordinates lie between 0 and 1, so they are read as shares of the image")
        for entry in entries.values():
            entry.relative = True
    return Listing(find.root, lookup.classes, list(entries.values()), f"the rows of {path}", split or "all images")
