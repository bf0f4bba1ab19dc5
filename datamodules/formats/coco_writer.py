"""A label folder as a COCO data set: `annotations.json` and `images/`, and a file for each split in `annotations/`."""

from collections.abc import Sequence
from dataclasses import replace

from boxseg.datamodules.formats.writing import Export
from boxseg.io.coco_json import Row, coco_annotation, coco_image, write_coco
from boxseg.io.polygons import to_polygons
from boxseg.io.processes import map_cores
from boxseg.io.run_lengths import encode
from boxseg.store.objects import read_mask, stored_mask
from boxseg.structures.records import Box, Id, Sample

INDEX = "annotations.json"


def _numbers(ids: Sequence[Id | None], least: int) -> dict[Id | None, int]:
    """The ids as they are if all are whole numbers from `least`, and otherwise their positions from 1.

    pycocotools takes annotation 0 for no match, CVAT takes category 0 for no class, and torchvision refuses text.
    """
    if all(isinstance(id, int) and id >= least for id in ids):
        return {id: id for id in ids if isinstance(id, int)}
    return {id: position for position, id in enumerate(ids, 1)}


def _annotation(export: Export, sample: Sample, box: Box) -> Row:
    stored = stored_mask(box)
    plain = stored._replace(ignore_mask=None, whole_mask=None)
    row = coco_annotation(replace(box, stored=plain), sample.id, export.classes)
    if box.crowd or (stored == plain and not export.polygons):
        return row
    mask = read_mask(sample, box)
    row["area"] = int(mask.whole.sum())
    if export.polygons:
        return row | {"segmentation": [part.ravel().tolist() for part in to_polygons(mask.whole, mask.window)]}
    return row | {"segmentation": encode(mask.whole, mask.window, sample.shape)}


def write(export: Export) -> None:
    samples, classes = export.samples, export.classes
    image_ids = _numbers([sample.id for sample in samples], least=0)
    box_ids = _numbers([box.id for sample in samples for box in sample.boxes], least=1)
    class_ids = _numbers(classes.ids, least=1)

    def convert(sample: Sample) -> tuple[Row, list[Row]]:
        copy = export.copy_image(sample, export.out / "images" / export.name(sample))
        image = coco_image(sample, export.name(sample) + copy.suffix) | {"id": image_ids[sample.id]}
        rows = [
            _annotation(export, sample, box)
            | {"id": box_ids[box.id], "image_id": image["id"], "category_id": class_ids[classes.ids[box.label - 1]]}
            for box in sample.boxes
        ]
        return image | {"split": export.split(sample)} if has_splits else image, rows

    def write_file(name: str, converted: list[tuple[Row, list[Row]]]) -> None:
        categories = [{"id": class_ids[id], "name": name} for id, name in zip(classes.ids, classes.names, strict=True)]
        annotations = (row for _, rows in converted for row in rows)
        write_coco(export.out / name, (image for image, _ in converted), annotations, categories)

    has_splits = export.has_splits
    converted = list(map_cores(convert, samples))
    for split in {image["split"] for image, _ in converted if has_splits}:
        write_file(f"annotations/instances_{split}.json", [each for each in converted if each[0]["split"] == split])
    write_file(INDEX, converted)
