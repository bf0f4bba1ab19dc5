"""Finding out which column of a CSV file holds what."""

import re
from dataclasses import dataclass

from boxseg.structures.errors import BoxsegError
from boxseg.structures.reading import LAYOUTS, Columns

# Headers are compared as `header_keys` gives them. Each field's names are in order of preference.
_NAMES = {
    "file": "filename file filepath imagepath imagefile imagefilename imagename image img path imageid frame",
    "class": "class classname label labelname category categoryname name classid categoryid labelid cls type",
    "score": "score confidence conf",
    "crowd": "iscrowd isgroupof crowd",
    "split": "split subset set partition isvalid",
    "degrees": "degrees",
    "angle": "radians",
}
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
    "corner": ("bboxx bboxy", "boxx boxy", "xmin ymin", "left top", "x y"),
    "centre": ("cx cy", "xcenter ycenter", "xcentre ycentre", "centerx centery"),
}
_USUAL_LAYOUTS = [("corners", keys.split()) for keys in _CORNERS] + [
    (kind, f"{origin} {size}".split()) for size in _SIZES for kind, origins in _ORIGINS.items() for origin in origins
]
_LISTS = ("bbox", "box", "boundingbox")
_IMAGE_SIZES = ("imagewidth imageheight", "imgwidth imgheight", "imagew imageh", "imgw imgh", "width height")


@dataclass(frozen=True)
class Meanings:
    """What a table's columns hold. Each is named by its key in the header."""

    fields: dict[str, str]
    """From `file`, and from those of the other fields that the table has."""
    layout: str
    coordinates: list[str]
    """Four columns, or one that holds a list of four numbers."""
    image_size: list[str]
    """The columns of the image's width and height, if there are any."""


def header_keys(cells: list[str]) -> list[str]:
    """In lower case, with only their letters and digits."""
    return [re.sub(r"\((px|pixels?)\)|[^\w%]|_", "", cell.lower()) for cell in cells]


def _box(header: list[str], named: dict[str, str], columns: Columns) -> tuple[str, list[str]] | None:
    for layout, fields in LAYOUTS.items():
        if set(fields) & named.keys() and all(named.get(field, field) in header for field in fields):
            return layout, [named.get(field, field) for field in fields]
    if "bbox" not in named and (usual := next((each for each in _USUAL_LAYOUTS if set(each[1]) <= set(header)), None)):
        return usual
    listed = next((key for key in (named.get("bbox"), *_LISTS) if key and key in header), None)
    return (columns.list_layout(), [listed]) if listed else None


def meanings_of(header: list[str], columns: Columns) -> Meanings | None:
    """None if the row is no header that names an image and a box."""
    named = dict(zip(columns.named, header_keys(list(columns.named.values())), strict=True))
    box = _box(header, named, columns)
    fields = {field: next((key for key in keys.split() if key in header), "") for field, keys in _NAMES.items()}
    fields = {field: key for field, key in (fields | named).items() if key and field in _NAMES}
    if not box or fields.get("file") not in header:
        return None
    if absent := [columns.named[field] for field, key in named.items() if key not in header]:
        raise BoxsegError(f"has no column {absent[0]}, which --columns names")
    if twice := [key for key in (*fields.values(), *box[1]) if header.count(key) > 1]:
        raise BoxsegError(f"has two columns called {twice[0]}")
    sizes = (keys.split() for keys in _IMAGE_SIZES)
    return Meanings(fields, *box, next((keys for keys in sizes if set(keys) <= set(header) - set(box[1])), []))
