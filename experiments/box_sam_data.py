"""Gather the data that the shipped `box-sam` and `box-sam-fast` train on; `models/weights/README.md` lists it.

python -m boxseg.experiments.box_sam_data SOURCES OUT

SOURCES holds checkouts of the public repositories. Every image of the benchmarks in BOXSEG_DATA is left out.
"""

import shutil
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from boxseg.api.label import label
from boxseg.experiments.benchmarks.harness import DATA, VOC
from boxseg.io.files import read_json, read_lines, write_json, write_text
from boxseg.io.images import list_files, read_image
from boxseg.io.run_lengths import encode
from boxseg.store.label_folder import LabelFolder
from boxseg.store.objects import read_mask
from boxseg.structures.masks import BoxMask, box_ious
from boxseg.structures.records import Box, Sample
from boxseg.structures.windows import Mask, Window

TAUGHT_IMAGES = 2200
_COCO_FILES = {
    "COCO_Tiny/annotations/instances_train2017.json": "COCO_Tiny/train2017",
    "COCO_Tiny/annotations/instances_val2017.json": "COCO_Tiny/val2017",
    "coco_yolo/annotations/instances_val2017.json": "coco_yolo/coco/images/val2017",
}
_SINGLE_MASKS = "ritm_interactive_segmentation/datasets/COCO_MVal"
_VOC_PHOTOS = "F-CNN-pytorch-simple/VOCdevkit/VOC2007"
_LEAST_AREA = 100  # pixels; a polygon round anything smaller says little about its outline
_LEAST_QUALITY = 0.6  # SAM's own estimate
_LEAST_FIT = 0.7  # the IoU of a teacher's mask's extent with its box
Row = dict[str, Any]


def _coco_objects(sources: Path) -> Iterator[tuple[int, Path, str, Row]]:
    """Each true mask as its image's id and file, its class, and its `bbox`, `area` and `segmentation`."""
    for annotations, images in _COCO_FILES.items():
        document = read_json(sources / annotations)
        classes = {row["id"]: row["name"] for row in document["categories"]}
        for row in (row for row in document["annotations"] if not row["iscrowd"]):
            shape = {key: row[key] for key in ("bbox", "area", "segmentation")}
            yield row["image_id"], sources / images / f"{row['image_id']:012}.jpg", classes[row["category_id"]], shape
    for path in list_files(sources / _SINGLE_MASKS / "gt"):  # named as `hot_dog07_000000281693.png`
        name, _, id = path.stem.rpartition("_")
        mask = read_image(path)[..., 0] > 127
        height, width = mask.shape
        shape = {
            "bbox": cv2.boundingRect(mask.view(np.uint8)),
            "area": int(mask.sum()),
            "segmentation": encode(mask, Window(0, 0, width, height), (height, width)),
        }
        yield int(id), sources / _SINGLE_MASKS / "img" / f"{path.stem}.jpg", name[:-2].replace("_", " "), shape


def write_coco(sources: Path, out: Path) -> list[str]:
    """One COCO file of all true masks. Returns the names of its images."""
    held_out = {
        int(path.stem) for name in ("coco-instances", "coco-panoptic", "yolo") for path in list_files(DATA / name)
    }
    (out / "images").mkdir(parents=True, exist_ok=True)
    classes: dict[str, int] = {}
    rows: dict[int, list[Row]] = defaultdict(list)
    for id, path, name, shape in _coco_objects(sources):
        if id in held_out or shape["area"] < _LEAST_AREA:
            continue
        if not rows[id]:
            shutil.copyfile(path, out / "images" / f"{id:012}.jpg")
        if not any(np.allclose(shape["bbox"], other["bbox"], atol=2) for other in rows[id]):  # the sources overlap
            rows[id].append(shape | {"image_id": id, "category_id": classes.setdefault(name, len(classes) + 1)})
    annotations = [row for id in sorted(rows) for row in rows[id]]
    document = {
        "images": [{"id": id, "file_name": f"{id:012}.jpg"} for id in sorted(rows)],
        "annotations": [row | {"id": number} for number, row in enumerate(annotations, 1)],
        "categories": [{"id": id, "name": name} for name, id in classes.items()],
    }
    write_json(out / "instances.json", document)
    return [f"{id:012}" for id in sorted(rows)]


def write_voc(sources: Path, out: Path) -> None:
    """VOC's photos and boxes, without any mask, and without the images of its segmentation splits."""
    held_out = {name for split in ("train", "val") for name in read_lines(VOC / f"ImageSets/Segmentation/{split}.txt")}
    for folder in ("JPEGImages", "Annotations"):
        (out / folder).mkdir(parents=True, exist_ok=True)
        for path in (sources / _VOC_PHOTOS / folder).iterdir():
            if path.stem not in held_out and not (out / folder / path.name).exists():
                shutil.copyfile(path, out / folder / path.name)


def _is_reliable(box: Box, mask: BoxMask) -> bool:
    x, y, width, height = cv2.boundingRect(mask.foreground.view(np.uint8))
    extent = np.array([[x, y, x + width, y + height]]) + np.tile(mask.window[:2], 2)
    fit = box_ious(extent, np.array([box.corners]))[0, 0]
    return bool(fit >= _LEAST_FIT and (mask.quality or 0) >= _LEAST_QUALITY)


def _with_what_stands_on_it(sample: Sample, table: Box, mask: BoxMask) -> Mask:
    """People count plates and glasses as the table, and SAM does not: the mask's hull, less the other objects."""
    hull = np.zeros(sample.shape, np.uint8)
    cv2.fillConvexPoly(hull, cv2.convexHull(cv2.findNonZero(mask.full(sample.shape).view(np.uint8))), 1)
    for other in sample.objects:
        if other is not table:
            read_mask(sample, other).paint(hull, 0)
    return hull[mask.window.slices] > 0


def vet_teacher(raw: Path, out: Path) -> None:
    """A copy of the teacher's label folder for training: tables are made whole, and doubtful masks are rejected."""
    shutil.copytree(raw, out, dirs_exist_ok=True)
    folder = LabelFolder(raw)
    with LabelFolder(out).editing() as vetted:
        for sample in folder.samples.values():
            for box in sample.objects:
                assert box.id is not None
                mask = read_mask(sample, box)
                if not _is_reliable(box, mask):
                    vetted.reject(box.id)
                elif folder.classes.names[box.label - 1] == "diningtable":
                    whole = BoxMask(mask.window, _with_what_stands_on_it(sample, box, mask))
                    vetted.replace(box.id, whole.full(sample.shape))


def main(sources: Path, out: Path) -> None:
    write_text(out / "true-masks.txt", "\n".join(write_coco(sources, out / "coco")))
    write_voc(sources, out / "voc")
    label(out / "voc", out / "voc-sam", method="sam", sample=TAUGHT_IMAGES)
    vet_teacher(out / "voc-sam", out / "teacher")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
