"""Writing COCO's JSON."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from boxseg.io.files import atomic
from boxseg.structures.records import ClassMap, Sample

Row = dict[str, Any]


def coco_image(sample: Sample, file_name: str) -> Row:
    return {"id": sample.id, "file_name": file_name, "height": sample.shape[0], "width": sample.shape[1]}


def coco_categories(classes: ClassMap) -> list[Row]:
    return [{"id": id, "name": name} for id, name in zip(classes.ids, classes.names, strict=True)]


def write_coco(path: Path, images: Iterable[Row], annotations: Iterable[Row], categories: list[Row]) -> None:
    """A COCO file, written row by row so that its size does not count against memory."""
    sections = {"images": images, "annotations": annotations, "categories": categories}
    with atomic(path) as temporary, temporary.open("w", encoding="utf-8") as file:
        file.write('{"info": {"description": "Masks made by boxseg"}, "licenses": []')
        for key, rows in sections.items():
            file.write(f',\n"{key}": [')
            file.writelines(("," if k else "") + "\n" + json.dumps(row) for k, row in enumerate(rows))
            file.write("\n]")
        file.write("}\n")
