"""A CSV file with one box in each row."""

import csv
import io
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path

from boxseg.datamodules.formats.finder import ImageFinder
from boxseg.datamodules.formats.listing import (
    ClassNames,
    Entry,
    Listing,
    Request,
    corners_of,
    number,
    stated_shape,
    turned,
)
from boxseg.datamodules.formats.table_header import Meanings, header_keys, meanings_of
from boxseg.io.files import read_text
from boxseg.io.images import read_header
from boxseg.structures.errors import BoxsegError, ImageError
from boxseg.structures.reading import LAYOUTS, Columns
from boxseg.structures.records import Box, class_key
from boxseg.structures.splits import role, split_name
from boxseg.structures.suffixes import SUFFIXES

_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")
_RETINANET = ("file", "x0", "y0", "x1", "y1", "class")  # its files have no header
_NUMERIC = {"bbox", *chain.from_iterable(LAYOUTS.values())}
_ANGLES = ("angle", "rotation", "theta")  # in which unit, their names do not say
_CLASS_WORDS = re.compile("class|label|categor|type|species|kind|tag")
_NOTHING = (
    "background",
    "bg",
    "none",
    "negative",
    "no finding",
    "normal",
    "empty",
    "nan",
)  # as the class of a row with no box
Row = dict[str, str]


@dataclass(frozen=True)
class _Table:
    rows: dict[int, Row]
    """By line number."""
    meanings: Meanings
    guessed: bool = False
    """Whether it has no header, and is taken for RetinaNet's."""


def recognises(path: Path) -> bool:
    return path.suffix.lower() in (".csv", ".tsv") and path.is_file()


def splits(path: Path) -> dict[str, Path]:
    return {}


def _rows(path: Path, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            yield reader.line_num, [cell.strip() for cell in cells]
    except csv.Error as error:
        raise BoxsegError(f"{path}, line {reader.line_num}: {error}") from error


def _is_data(cells: list[str], order: tuple[str, ...]) -> bool:
    """Whether a row has an image, and numbers or nothing for a box, where columns in that `order` would."""
    row = dict(zip(order, cells, strict=False))
    numbers = [row.get(field, "?") for field in order if field in _NUMERIC]
    is_box = all(re.fullmatch(r"[-+\d.,e()[\] ]*", cell) for cell in numbers) and any(cells)
    return "file" in row and (is_box or Path(row["file"]).suffix.lower() in SUFFIXES)


def _table(request: Request) -> _Table:
    path, columns, text = request.path, request.columns, read_text(request.path)
    order = columns.order if "file" in columns.order else ()
    for delimiter in ",;\t|":
        rows = _rows(path, text, delimiter)
        for line, cells in islice(rows, 20):  # titles may stand above the header
            is_retinanet = not columns and len(cells) == 6 and Path(cells[0]).suffix.lower() in SUFFIXES
            guessed = is_retinanet and _is_data(cells, _RETINANET)
            if own := _RETINANET if guessed else order:
                header = [field if field != "_" else f"skipped{k}" for k, field in enumerate(own)]
                meanings = _meanings(path, header, Columns(named={key: key for key in own if key != "_"}))
                if not meanings:
                    raise BoxsegError(f"{path}: --columns must name the file and the four numbers of a box")
                if not _is_data(cells, own):
                    continue
                body = _body(request, chain([(line, cells)], rows), header, delimiter)
                return _Table(body, meanings, guessed)
            if meanings := _meanings(path, header := header_keys(cells), columns):
                if columns.order and len(meanings.coordinates) > 1:
                    raise BoxsegError(f"{path}: has a header, so --columns takes names, as in x0=left; or all columns")
                return _Table(_body(request, rows, header, delimiter), meanings)
    raise BoxsegError(
        f"{path}: found no header that names the image and the box; use `filename,class,xmin,ymin,xmax,ymax`, "
        "or say what the columns are, as in --columns file,x,y,w,h,class"
    )


def _meanings(path: Path, header: list[str], columns: Columns) -> Meanings | None:
    try:
        return meanings_of(header, columns)
    except BoxsegError as error:
        raise BoxsegError(f"{path}: {error}") from error


def _body(request: Request, rows: Iterator[tuple[int, list[str]]], header: list[str], delimiter: str) -> dict[int, Row]:
    body = {}
    for line, values in rows:
        if any(values[len(header) :]):
            cause = f"has more cells than the header; quote values that contain {delimiter!r}"
            request.problems.add("error", f"{request.path}, line {line}", cause)
        elif any(values) and not values[0].startswith("# ") and header_keys(values) != header:
            body[line] = dict(zip(header, values + [""] * len(header), strict=False))
    return body


def _coordinate(text: str, column: str, decimal_commas: bool) -> float:
    text = re.sub(r"(?<=\d)[\s'’](?=\d{3})", "", text).replace("−", "-")
    if "," in text and "." in text:  # the later sign is the decimal one
        text = text.replace(min(",.", key=text.rfind), "")
    elif _THOUSANDS.fullmatch(text) and ("," in text) != decimal_commas:
        raise BoxsegError(f"{column} is {text!r}, which may or may not be thousands; write it without a separator")
    return number(text.replace(",", "."), column)


def _numbers(row: Row, keys: list[str], decimal_commas: bool) -> list[float]:
    """Those of the row's box; none if it has no box."""
    if len(keys) > 1:
        return [_coordinate(row[key], key, decimal_commas) for key in keys] if any(row[key] for key in keys) else []
    values = [number(word, keys[0]) for word in re.findall(r"[^][(),;\s]+", row[keys[0]])]
    if len(values) not in (0, 4):
        raise BoxsegError(f"{keys[0]} must be four numbers, not {row[keys[0]][:40]!r}")
    return values


def _class_column(request: Request, table: _Table) -> str | None:
    """Where no column has a usual name for the class, it is the one column of words that has a like name."""
    if key := table.meanings.fields.get("class"):
        return key
    known = {*table.meanings.fields.values(), *table.meanings.coordinates}
    words = {key for row in table.rows.values() for key, cell in row.items() if key not in known and cell[:1].isalpha()}
    words = {key for key in words if not key.startswith("skipped")}
    others = {key for row in islice(table.rows.values(), 1) for key in row} - known
    if len(likely := sorted(filter(_CLASS_WORDS.search, others))) == 1:
        request.problems.add("note", request.path, f"its column {likely[0]} is read as the class")
        return likely[0]
    if words:
        cause = (
            f"has no class column; if {' or '.join(sorted(words))} is one, say so as in --columns class={min(words)}"
        )
        request.problems.add(
            "error", request.path, f"{cause}; if none is, list all columns in --columns, with _ for those"
        )
    else:
        request.problems.add("note", request.path, "has no class column, so every box is of the class `object`")
    return None


def _scores(request: Request, table: _Table) -> dict[int, float]:
    """By line. Open Images gives a confidence of 1 to all that people drew, which says nothing."""
    key = table.meanings.fields.get("score")
    cells = {line: row[key] for line, row in table.rows.items() if key and row[key]}
    try:
        scores = {line: number(cell.replace(",", "."), "a score") for line, cell in cells.items()}
    except BoxsegError:
        scores = {0: -1}
    if not all(0 <= score <= 100 for score in scores.values()):
        request.problems.add("note", request.path, f"its column {key} holds no scores, and is not used")
        return {}
    most = 100 if max(scores.values(), default=0) > 1 else 1
    return {line: score / most for line, score in scores.items()} if set(scores.values()) != {most} else {}


def _splits(table: _Table) -> dict[int, str | None]:
    """By line. A column of a less plain name counts only if it names usual splits."""
    key = table.meanings.fields.get("split")
    if key == "isvalid":  # fastai's
        return {line: "val" if row[key].lower() in ("1", "true") else "train" for line, row in table.rows.items()}
    names = {line: split_name(row[key]) or None for line, row in table.rows.items() if key}
    return names if key not in ("set", "subset", "partition") or any(map(role, set(names.values()))) else {}


def _degrees(row: Row, meanings: Meanings) -> float:
    """By which the row's box is turned clockwise about its centre."""
    for field, factor in (("degrees", 1), ("angle", math.degrees(1))):
        if key := meanings.fields.get(field):
            return factor * number(row[key].replace(",", ".") or 0, key)
    if key := next((key for key in _ANGLES if row.get(key, "").strip("0.,")), None):
        raise BoxsegError(f"has a turned box; pass --columns degrees={key}, or --columns angle={key} for radians")
    return 0


def _stated_shape(row: Row, meanings: Meanings, box: Box) -> tuple[int, int] | None:
    """Bare `width` and `height` are the image's in some files, and the box's in others."""
    if not meanings.image_size:
        return None
    shape = stated_shape(*(row[key] for key in reversed(meanings.image_size)))
    x0, y0, x1, y1 = box.corners
    is_the_boxes = shape and max(abs(shape[0] - abs(y1 - y0)), abs(shape[1] - abs(x1 - x0))) <= 1.5
    return None if is_the_boxes and meanings.image_size[0] == "width" else shape


def _check_guess(path: Path, entries: list[Entry]) -> None:
    """With no header, the numbers are corners only if they can be nothing else."""
    boxes = [(entry, *box.corners) for entry in entries for box in entry.boxes]
    are_ordered = all(a < c and b < d for _, a, b, c, d in boxes)

    def fits_as_size(entry: Entry, a: float, b: float, c: float, d: float) -> bool:
        height, width = read_header(entry.path).upright
        return a + c <= width + 1 and b + d <= height + 1

    if not are_ordered or all(fits_as_size(*box) for box in boxes):
        raise BoxsegError(
            f"{path}: has no header, and its numbers may be corners or a corner and a size; "
            "pass --columns file,x0,y0,x1,y1,class or --columns file,x,y,w,h,class"
        )


def read(request: Request) -> Listing:
    path, problems, table = request.path, request.problems, _table(request)
    meanings, keys = table.meanings, table.meanings.coordinates
    label, scores, split_of = _class_column(request, table), _scores(request, table), _splits(table)
    boxed = {line: row for line, row in table.rows.items() if any(row[key].strip("[]() ") for key in keys)}
    lookup = ClassNames(filter(None, (row[label] if label else "object" for row in boxed.values())), declared=False)
    cells = (row[key] for row in boxed.values() for key in keys)
    decimal_commas = any(cell.rfind(",") > cell.rfind(".") and not _THOUSANDS.fullmatch(cell) for cell in cells)
    places = [path.parent / "images", path.parent / path.stem, path.parent / "JPEGImages", path.parent]
    find = ImageFinder.near(request, places, [row[meanings.fields["file"]] for row in table.rows.values()])

    entries: dict[Path, Entry] = {}
    incomplete = set()
    for line, row in table.rows.items():
        fields = {field: row[key] for field, key in meanings.fields.items()}
        name = row[label] if label else "object" if line in boxed else ""
        with problems.at(f"{path}, line {line}"):
            if not fields["file"] or (line in boxed and not name):
                raise BoxsegError("the class is empty" if fields["file"] else "the file name is empty")
            values, image = _numbers(row, keys, decimal_commas), find(fields["file"])
            split = split_of.get(line)
            entry = entries.setdefault(image, Entry(image, str(path), split=split))
            if split and entry.split not in (None, split):
                raise BoxsegError(f"puts {image.name} in the split {split}, but an earlier row in {entry.split}")
            entry.split = entry.split or split
            if values:
                box = Box(
                    turned(corners_of(meanings.layout, *values), _degrees(row, meanings)),
                    lookup[name],
                    crowd=fields.get("crowd", "").lower() in ("1", "1.0", "true"),
                    score=scores.get(line),
                    bbox=values if len(keys) == 1 and meanings.layout == "corner" else None,
                )
                entry.boxes.append(box)
                entry.stated_shape = _stated_shape(row, meanings, box) or entry.stated_shape
            elif name and class_key(name) not in _NOTHING:
                incomplete.add(image)
                raise ImageError(
                    f"{image.name} has the class {name} but no box; for an image with no object, give no class"
                )
    usable = [entry for image, entry in entries.items() if image not in incomplete]
    if table.guessed:
        _check_guess(path, usable)
    return Listing(find.root, lookup.classes, _in_their_units(request, usable, keys), f"the rows of {path}")


def _in_their_units(request: Request, entries: list[Entry], keys: list[str]) -> list[Entry]:
    corners = [value for entry in entries for box in entry.boxes for value in box.corners]
    if not (corners and max(corners) <= 2 and any(value % 1 for value in corners)):
        return entries
    if (keys[0] == "x" or len(keys) == 1) and not request.columns.order:
        raise BoxsegError(
            f"{request.path}: x and y are shares of the image, and may be the centre or the corner; "
            "call the columns cx, cy or xmin, ymin, or pass --columns"
        )
    request.problems.add("note", request.path, "its coordinates lie between 0 and 1, so they are shares of the image")
    return [replace(e, boxes=[replace(box, bbox=None) for box in e.boxes], relative=True) for e in entries]
