"""A label folder's `instances.json` and `panoptic.json`, merged from the results of its images."""

from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path

from boxseg.io.coco_json import Row, coco_categories, coco_image, write_coco
from boxseg.io.files import read_json, relative_name
from boxseg.store.label_folder import part_path
from boxseg.structures.digests import digest
from boxseg.structures.records import Box, ClassMap, Dataset, Sample, unused_id


def write_instances(folder: Path, dataset: Dataset) -> str:
    """Returns the fingerprint of all that the masks were made from."""
    fingerprints = []

    def annotations() -> Iterator[Row]:
        for sample, boxes, part in _parts(folder, dataset):
            fingerprints.append(part["fingerprint"])
            masks = iter(part["masks"])
            for box in boxes:
                row = _annotation(sample, box, dataset.classes, None if box.crowd else next(masks))
                yield row | {"rejected": True} if "segments" in part and not row["area"] else row

    write_coco(folder / "instances.json", _images(dataset), annotations(), coco_categories(dataset.classes))
    return digest(fingerprints)


def write_panoptic(folder: Path, dataset: Dataset) -> None:
    classes = dataset.classes
    unknown = unused_id([*classes.ids, *dataset.other_ids])

    def annotation(sample: Sample, boxes: Sequence[Box], part: Row) -> Row:
        segments = []
        for id, detection, area, (x0, y0, x1, y1) in part["segments"]:
            row = {"id": id, "category_id": unknown, "iscrowd": 0, "area": area, "bbox": [x0, y0, x1 - x0, y1 - y0]}
            if detection >= 0:
                box = boxes[detection]
                row |= {"category_id": classes.ids[box.label - 1], "annotation_id": box.id}
                row |= {} if box.score is None else {"score": box.score}
            segments.append(row)
        return {"image_id": sample.id, "file_name": f"{sample.name}.png", "segments_info": segments}

    categories = [
        row | {"isthing": 1} for row in (*coco_categories(classes), {"id": unknown, "name": classes.unknown_name})
    ]
    annotations = (annotation(*each) for each in _parts(folder, dataset))
    write_coco(folder / "panoptic.json", _images(dataset), annotations, categories)


def _parts(folder: Path, dataset: Dataset) -> Iterator[tuple[Sample, Sequence[Box], Row]]:
    """Each image with its boxes and its stored result. Boxes that were detected during the job get their ids here."""
    ids = count(1)
    for sample in dataset.samples:
        part = read_json(part_path(folder, sample.name))
        detected = [
            Box(tuple(corners), label, next(ids), score=score) for corners, label, score in part.get("boxes", ())
        ]
        yield sample, detected or sample.boxes, part


def _images(dataset: Dataset) -> Iterator[Row]:
    for sample in dataset.samples:
        row = coco_image(sample, relative_name(sample.path, dataset.image_root)) | {"name": sample.name}
        row |= {key: False for key in ("upright", "annotated") if not getattr(sample, key)}
        yield row | {"split": sample.split} if sample.split else row


def _annotation(sample: Sample, box: Box, classes: ClassMap, mask: Row | None) -> Row:
    """A crowd has no `mask` of ours, and passes through."""
    x0, y0, x1, y1 = box.corners
    row: Row = {
        "id": box.id,
        "image_id": sample.id,
        "category_id": classes.ids[box.label - 1],
        "bbox": box.xywh,
        "iscrowd": int(box.crowd),
        **(mask or {"area": box.area, "segmentation": box.truth or [[x0, y0, x1, y0, x1, y1, x0, y1]]}),
    }
    if box.score is not None:
        row["score"] = box.score
    if box.difficult:
        row["difficult"] = 1
    return row
