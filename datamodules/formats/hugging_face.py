"""The `metadata.jsonl` of a Hugging Face image folder: on each line, an image's `file_name` and its `objects`."""

import json
from pathlib import Path
from typing import Any

from boxseg.datamodules.formats.listing import Listing, Request, corners_of, number, stated_shape
from boxseg.datamodules.formats.named import Record, Shape, as_listing, parsing
from boxseg.io.files import read_text
from boxseg.structures.errors import BoxsegError
from boxseg.structures.splits import split_name

_CLASS_KEYS = ("category", "categories", "label", "labels", "category_id", "class")


def recognises(path: Path) -> bool:
    return path.suffix.lower() == ".jsonl" and path.is_file()


def splits(path: Path) -> dict[str, Path]:
    return {}


def _shape(row: dict[str, Any], request: Request) -> Shape:
    chosen, layout = request.columns.named.get("class"), request.columns.list_layout()
    keys = [chosen] if chosen else [key for key in _CLASS_KEYS if key in row]
    if len(keys) > 1:
        raise BoxsegError(f"its objects have {' and '.join(keys)}; --columns class=NAME says which is the class")
    values = [number(value, '"bbox"') for value in row["bbox"]]
    label = row[keys[0]] if keys else "object"
    return Shape(
        name=None if row.get("iscrowd") else f"{label:g}" if isinstance(label, float) else str(label),
        corners=corners_of(layout, *values),
        score=None if row.get("score") is None else number(row["score"], '"score"'),
        bbox=values if layout == "corner" else None,
    )


def read(request: Request) -> Listing:
    records = []
    for line, text in enumerate(read_text(request.path).split("\n"), 1):
        if not text.strip():
            continue
        with parsing(request.problems, f"{request.path}, line {line}", "the datasets library"):
            row = json.loads(text)
            objects = row["objects"] or []
            if isinstance(objects, dict):  # a list for each member
                objects = [dict(zip(objects, values, strict=True)) for values in zip(*objects.values(), strict=True)]
            record = Record(str(row["file_name"]), [_shape(each, request) for each in objects])
            record.shape = stated_shape(row.get("height"), row.get("width"))
            record.split = split_name(row["split"]) if row.get("split") else None
            records.append(record)
    return as_listing(request, records)
