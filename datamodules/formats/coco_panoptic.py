"""COCO's panoptic JSON file, with its folder of PNGs. Things are the boxes; stuff is only in the true masks."""

from pathlib import Path, PurePosixPath
from typing import Any


def is_panoptic(document: Any) -> bool:
    rows = document.get("annotations") if isinstance(document, dict) else None
    return isinstance(rows, list) and bool(rows) and isinstance(rows[0], dict) and "segments_info" in rows[0]


def as_instances(document: dict[str, Any], path: Path) -> tuple[dict[str, Any], dict[str, Path], tuple[Any, ...]]:
    """The document as a file of instances, the PNG of each image id that has one, and the ids of stuff."""
    stuff = tuple(
        row["id"] for row in document["categories"] if str(row.get("isthing")).lower() in ("0", "0.0", "false")
    )
    things = [
        {**segment, "image_id": row["image_id"], "segment": segment["id"], "id": None}
        for row in document["annotations"]
        for segment in row["segments_info"]
        if segment["category_id"] not in stuff
    ]
    for number, row in enumerate(things, 1):  # a segment's id is unique within its image only
        row["id"] = number
    pngs = {
        str(row["image_id"]): path.with_suffix("") / PurePosixPath(row["file_name"]) for row in document["annotations"]
    }
    categories = [row for row in document["categories"] if row["id"] not in stuff]
    return (
        {**document, "annotations": things, "categories": categories},
        {k: v for k, v in pngs.items() if v.is_file()},
        stuff,
    )
