"""`instances.json` and `panoptic.json`, written row by row from the images' states."""

from collections.abc import Iterator
from pathlib import Path

from boxseg.io.coco_json import Row, coco_annotation, coco_categories, write_coco
from boxseg.store.records import ImageRecord, ObjectRecord
from boxseg.store.replay import ImageState
from boxseg.structures.records import ClassMap, Id


def image_row(image: ImageRecord) -> Row:
    height, width = image.shape
    row = {"id": image.id, "file_name": image.file_name, "height": height, "width": width, "name": image.name}
    row |= {key: False for key in ("upright", "annotated") if not getattr(image, key)}
    return row | {"split": image.split} if image.split else row


def annotation_row(state: ImageState, record: ObjectRecord) -> Row:
    row = coco_annotation(state.box(record), state.image.id, state.classes)
    if state.is_unused(record):
        row["rejected"] = True
    if state.edits and state.is_outdated(record):
        row["outdated"] = True
    return row


def write_instances(path: Path, images: list[Row], states: Iterator[ImageState], classes: ClassMap) -> None:
    annotations = (annotation_row(state, record) for state in states for record in state.objects)
    write_coco(path, images, annotations, coco_categories(classes))


def panoptic_row(state: ImageState, unknown: Id) -> Row:
    rows, classes = [], state.classes
    for (id, _, area, (x0, y0, x1, y1)), record in state.segments():
        row: Row = {
            "id": id,
            "category_id": unknown,
            "iscrowd": 0,
            "area": area,
            "bbox": [x0, y0, x1 - x0, y1 - y0],
        }
        if record:
            row["category_id"] = classes.ids[classes.labels[record.class_name] - 1]
            row["iscrowd"] = int(record.state == "rejected")
            row["annotation_id"] = record.id
            row |= {} if record.score is None else {"score": record.score}
        rows.append(row)
    return {"image_id": state.image.id, "file_name": f"{state.image.name}.png", "segments_info": rows}


def write_panoptic(path: Path, images: list[Row], states: Iterator[ImageState], classes: ClassMap, unknown: Id) -> None:
    """`unknown` is the category id of the segments that no object explains."""

    categories = [*coco_categories(classes), {"id": unknown, "name": classes.unknown_name}]
    write_coco(
        path, images, (panoptic_row(state, unknown) for state in states), [row | {"isthing": 1} for row in categories]
    )
