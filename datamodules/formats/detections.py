"""A detector's output as COCO results, and the matching of its classes to a data set's."""

from collections import Counter, defaultdict
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from boxseg.datamodules.formats import coco
from boxseg.datamodules.formats.listing import ClassNames, Entry, Problems
from boxseg.datamodules.formats.plausibility import check_boxes
from boxseg.datamodules.formats.samples import usable_boxes
from boxseg.io.files import read_json
from boxseg.io.run_lengths import decode_runs
from boxseg.structures import limits
from boxseg.structures.catalogue import Catalogue
from boxseg.structures.errors import BoxsegError
from boxseg.structures.masks import box_ious
from boxseg.structures.records import Box, ClassMap, Dataset, Sample

_COMPARED = 200  # boxes of an image, which are enough to tell a numbering


def _resolve_images(keys: set[int | str], dataset: Dataset, path: Path) -> dict[int | str, Sample]:
    """All of a file's `image_id`s are ids or all are names. Where both readings fit and differ, text is a name."""
    by_id, catalogue = (
        {str(sample.id): sample for sample in dataset.samples},
        Catalogue(dataset.samples, dataset.source),
    )
    by_number = defaultdict(list)  # COCO names a file after its id, and VOC's tools do the reverse
    for sample in (sample for sample in dataset.samples if sample.path.stem.isdecimal()):
        by_number[str(int(sample.path.stem))].append(sample)
    as_ids = {key: by_id[str(key)] for key in keys if str(key) in by_id}
    as_names = {}
    for key in keys:
        file_name = str(key).replace("\\", "/").rpartition("/")[2]  # the detector may have had them in other folders
        found = catalogue.matches(str(key)) or catalogue.matches(file_name) or by_number.get(str(key), [])
        if len(found) == 1:
            as_names[key] = found[0]
        elif found and len(as_ids) < len(keys):
            raise BoxsegError(f'{path}: the "image_id" {key} could be {found[0].path} or {found[1].path}')
    ids_first = all(isinstance(key, int) or (key in as_ids and as_ids[key].id == key) for key in keys)
    if len(as_ids) == len(as_names) == len(keys) and as_ids != as_names and ids_first and not dataset.has_ids:
        key = next(key for key in sorted(keys, key=str) if as_ids[key] != as_names[key])
        raise BoxsegError(
            f'{path}: the "image_id" {key} could be the position of {as_ids[key].path.name} or the name of '
            f"{as_names[key].path.name}; write file names instead"
        )
    mixed = as_ids | {key: sample for key, sample in as_names.items() if isinstance(key, str)}
    for reading in (*((as_ids, as_names) if ids_first else (as_names, as_ids)), mixed):
        if len(reading) == len(keys):
            return reading
    stray = sorted(keys - max(as_names, mixed, key=len).keys(), key=str)
    raise BoxsegError(
        f'{path}: {len(stray)} "image_id"s, such as {stray[0]}, match no image of {dataset.source} '
        f"({dataset.selection}); an image is named by its id, its file name or its stem"
    )


def _rows(path: Path) -> tuple[list[Any], dict[str, str]]:
    """The detections, and the file's own names for category ids. A whole COCO file will do too."""
    document = read_json(path)
    if isinstance(document, list):
        document = {"annotations": document}
    try:
        files = {str(image["id"]): image["file_name"] for image in document.get("images") or []}
        names = {str(row["id"]): str(row["name"]) for row in document.get("categories") or []}
        rows = [
            {**row, "image_id": files.get(str(outer["image_id"]), outer["image_id"])}
            for outer in document["annotations"]
            for row in outer.get("segments_info", [outer])
        ]
    except (AttributeError, KeyError, TypeError) as error:
        raise BoxsegError(f"{path}: not COCO results, a list of image_id, category_id, bbox and score") from error
    return [row for row in rows if not coco.is_crowd(row) and not row.get("rejected")], names


def _detection(row: Any, label: int, sample: Sample) -> Box:
    mask = coco.segmentation(row.get("segmentation"))
    extent = decode_runs(mask, sample.shape).extent if mask else None
    box = coco.read_box(row, label, None)
    if box.score is not None and not 0 <= box.score <= 1:
        raise BoxsegError(f'its "score" must be from 0 to 1, not {box.score:g}')
    return replace(box, truth=None, mask=mask if extent else None)


class DetectionFile:
    def __init__(self, path: Path) -> None:
        self.path, (self.rows, self.names) = path, _rows(path)

    @property
    def bare_ids(self) -> set[str]:
        """The `category_id`s that the file does not name."""
        return set() if self.names else {str(row.get("category_id")) for row in self.rows if "category_name" not in row}

    @property
    def classes(self) -> ClassMap | None:
        """Those that the file itself names, if it does."""
        if self.names:
            return ClassMap(tuple(self.names.values()), tuple(int(id) if id.isdecimal() else id for id in self.names))
        if self.rows and all(isinstance(row.get("category_name"), str) for row in self.rows):
            return ClassNames((row["category_name"] for row in self.rows), declared=False).classes
        return None


def class_agreement(dataset: Dataset, detected: Dataset) -> tuple[int, int]:
    """Of the detections that lie on one of the data set's own boxes: the number that have its class, and of all."""
    agreeing = matched = 0
    for own, found in zip(dataset.samples, detected.samples, strict=True):
        if own.objects and found.objects:
            overlaps = box_ious(found.corners[:_COMPARED], own.corners[:_COMPARED]) > 0.5
            same = np.equal.outer(*([box.label for box in each.objects[:_COMPARED]] for each in (found, own)))
            agreeing += int((overlaps & same).any(1).sum())
            matched += int(overlaps.any(1).sum())
    return agreeing, matched


def with_detections(dataset: Dataset, file: DetectionFile, numbering: ClassMap, min_score: float = 0) -> Dataset:
    """`dataset` with the file's boxes. A `category_id` is one of `numbering`, unless the file names its classes.

    Classes are matched by name, and detections of those that the data set lacks are counted and left out.
    """
    path, rows, weak = file.path, file.rows, 0
    names = file.names or dict(zip(map(str, numbering.ids), numbering.names, strict=True))
    problems, labels, foreign = Problems(), dict[str, int](), Counter[str]()
    try:
        images = _resolve_images({coco.field(row, "image_id", int, str) for row in rows}, dataset, path)
    except BoxsegError as error:
        raise BoxsegError(f"{path}: {str(error).removeprefix(f'{path}: ')}") from error
    entries = {sample.name: Entry(sample.path, str(path)) for sample in dataset.samples}
    for position, row in enumerate(rows, 1):
        with problems.at(f"{path}, detection {position}"):
            id = None if "category_name" in row else str(coco.field(row, "category_id", int, str))
            name = coco.field(row, "category_name", str) if id is None else names.get(id)
            if not isinstance(name, str):
                raise BoxsegError(
                    f'its "category_id" {id} is not the id of one of {numbering.in_words}; '
                    'pass --category-ids coco if they are COCO\'s, or add a "category_name" to each detection'
                )
            if name not in labels:
                labels[name] = dataset.classes.index(name)
            sample = images[row["image_id"]]
            box = _detection(row, labels[name], sample)
            if labels[name] < 0:
                foreign[name] += 1
            elif box.score is None or box.score >= min_score:
                entries[sample.name].boxes.append(box)
            else:
                weak += 1
    if foreign and len(foreign) == len(labels):
        raise BoxsegError(f"{path}: none of its classes, such as {min(foreign)}, is one of {dataset.classes.in_words}")
    if foreign:
        problems.add(
            "note", path, f"{foreign.total()} detections of other classes, such as {min(foreign)}, are not used"
        )
    if weak:
        problems.add("note", path, f"{weak} detections score below --min-score {min_score:g} and are not used")
    ids, samples = count(1), []
    for sample in dataset.samples:
        if len(entries[sample.name].boxes) > limits.BOXES_PER_IMAGE:
            raise BoxsegError(f"{path}: has more than the limit of {limits.BOXES_PER_IMAGE:,} boxes for {sample.path}")
        samples.append(replace(sample, boxes=tuple(usable_boxes(entries[sample.name], sample.shape, ids, problems))))
    check_boxes(list(entries.values()), {sample.path: sample.shape for sample in samples}, problems)
    return replace(dataset, samples=tuple(samples), problems=(*dataset.problems, *problems), searched=str(path))
