"""Writing COCO's JSON."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from boxseg.io.files import atomic
from boxseg.structures.records import Box, ClassMap, Id, Sample

Row = dict[str, Any]
to_json = json.JSONEncoder(check_circular=False).encode
"""`json.dumps`, but quicker for the millions of small rows that cannot hold themselves."""


def coco_image(sample: Sample, file_name: str) -> Row:
    return {"id": sample.id, "file_name": file_name, "height": sample.shape[0], "width": sample.shape[1]}


def coco_annotation(box: Box, image_id: Id, classes: ClassMap) -> Row:
    """That of a box of a label folder."""
    assert box.stored
    row = {
        "id": box.id,
        "image_id": image_id,
        "category_id": classes.ids[box.label - 1],
        "bbox": box.xywh,
        "iscrowd": int(box.crowd),
        "area": box.stored.area,
        "segmentation": box.stored.segmentation,
    }
    if not box.crowd or box.state == "rejected":
        row["quality"] = box.stored.quality
    if box.stored.ignore_mask is not None:
        row["ignore_mask"] = box.stored.ignore_mask
    if box.stored.whole_mask is not None:
        row["whole_mask"] = box.stored.whole_mask
    if box.score is not None:
        row["score"] = box.score
    if box.difficult:
        row["difficult"] = 1
    if box.state != "generated":
        row["state"] = box.state
    return row


def coco_categories(classes: ClassMap) -> list[Row]:
    return [{"id": id, "name": name} for id, name in zip(classes.ids, classes.names, strict=True)]


def write_coco(path: Path, images: Iterable[Row], annotations: Iterable[Row], categories: list[Row]) -> None:
    """A COCO file, written row by row so that its size does not count against memory."""
    sections = {"images": images, "annotations": annotations, "categories": categories}
    with atomic(path) as temporary, temporary.open("w", encoding="utf-8") as file:
        file.write('{"info": {"description": "Masks made by boxseg"}, "licenses": []')
        for key, rows in sections.items():
            file.write(f',\n"{key}": [')
            file.writelines(("," if k else "") + "\n" + to_json(row) for k, row in enumerate(rows))
            file.write("\n]")
        file.write("}\n")
