"""Where a job's boxes come from: its input, a file of detections, or a detector."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

from boxseg.datamodules.formats.detections import DetectionFile, class_agreement, with_detections
from boxseg.datamodules.formats.registry import absolute, scan
from boxseg.engine.data import check_known, going_on_in, known_classes, load_dataset, log, require_usable
from boxseg.io.files import PathLike, file_digest
from boxseg.structures.class_lists import COCO
from boxseg.structures.errors import BoxsegError
from boxseg.structures.reading import Reading
from boxseg.structures.records import Box, ClassMap, Dataset, Pixels

OWN_BOXES, NO_BOXES = "input", "none"
DETECTOR_SCORE = 0.5
_ONLY_COCOS = set(map(str, range(81, 91)))  # ids that no numbering of COCO's classes has but its own
_NUMBERINGS = "say what its ids are with --category-ids: coco, coco80 (from 0), voc, or the names in order from 1"


@dataclass(frozen=True)
class Boxed:
    """A data set whose samples have their boxes, or get them from `detect`."""

    dataset: Dataset
    detect: Callable[[Pixels], tuple[Box, ...]] | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    """What the manifest records of the detector."""
    origin: dict[str, str] = field(default_factory=lambda: {"from": OWN_BOXES})
    """What it records of where the boxes come from."""


@dataclass(frozen=True)
class DataSource:
    """The options that say which images a job has, and how they are read."""

    path: PathLike
    split: str | None
    images: PathLike | None
    reading: Reading

    def going_on_in(self, out: Path) -> "DataSource":
        """With the images shown as an earlier job in the label folder `out` had them."""
        return replace(self, reading=going_on_in(out, self.reading))


@dataclass(frozen=True)
class BoxSource:
    """The options that say where boxes come from. With neither `detections` nor a `detector`, the default one runs."""

    detections: PathLike | None
    detector: PathLike | None
    min_score: float | None
    category_ids: PathLike | None

    def __post_init__(self) -> None:
        if self.detections and self.detector:
            raise BoxsegError("give --detections or --detector, not both")
        check_min_score(self.min_score)


def check_min_score(min_score: float | None) -> None:
    if min_score is not None and not 0 <= min_score <= 1:
        raise BoxsegError(f"--min-score must be from 0 to 1, not {min_score}")


def load_boxed(
    data: DataSource,
    boxes: BoxSource,
    *,
    device: str | None,
    fallback: ClassMap | None = None,
    known: ClassMap | None = None,
) -> Boxed:
    """A job's images with their boxes.

    The classes are the input's; if it has none, `fallback`, or else the detections'. `known` chooses among them.
    """
    dataset = load_dataset(
        data.path, data.split, data.images, boxes=boxes.detections == OWN_BOXES, reading=data.reading
    )
    classes = dataset.classes if dataset.classes.names else fallback
    if boxes.detections == OWN_BOXES:
        return _own_boxes(dataset, boxes.min_score or 0, known)
    if boxes.detections == NO_BOXES:
        return Boxed(_with_classes(dataset, classes or ClassMap((), ()), known), origin={"from": NO_BOXES})
    if boxes.detections:
        return _from_file(dataset, data, boxes, classes, known)
    return _from_detector(dataset, boxes, classes, known, device)


def _with_classes(dataset: Dataset, classes: ClassMap, known: ClassMap | None) -> Dataset:
    """With those of `classes` that are `known`. The ids of the others stay reserved."""
    chosen = classes.narrowed(known, dataset.other_ids) if known else classes
    check_known(known, classes)
    return replace(dataset.with_classes(chosen), other_ids=(*dataset.other_ids, *classes.ids))


def _own_boxes(dataset: Dataset, min_score: float, known: ClassMap | None) -> Boxed:
    dataset.require_boxes()
    dataset = _with_classes(dataset, dataset.classes, known)
    chosen = dataset.keeping(lambda box: box.score is None or box.score >= min_score)
    return Boxed(chosen, origin={"from": OWN_BOXES} | ({"min_score": str(min_score)} if min_score else {}))


def _from_file(
    dataset: Dataset, data: DataSource, boxes: BoxSource, classes: ClassMap | None, known: ClassMap | None
) -> Boxed:
    assert boxes.detections
    file = DetectionFile(Path(boxes.detections))
    numbering = known_classes(boxes.category_ids) or classes or COCO
    named = _with_classes(dataset, classes or file.classes or numbering, known)
    detected = with_detections(named, file, numbering, boxes.min_score or 0)
    ids_are_assumed = bool(file.bare_ids) and not boxes.category_ids
    if ids_are_assumed and not classes and not file.bare_ids & _ONLY_COCOS:
        raise BoxsegError(f"{file.path}: names no classes, and neither does {dataset.source}; {_NUMBERINGS}")
    require_usable(replace(detected, source=file.path, problems=detected.problems[len(dataset.problems) :]))
    log.info("%s: %d detections", file.path, sum(len(sample.boxes) for sample in detected.samples))
    if ids_are_assumed:
        meanings = (f"{id} is {name}" for id, name in zip(numbering.ids, numbering.names, strict=True))
        log.info("its category %s and so on; --category-ids changes that", ", ".join(islice(meanings, 3)))
        if dataset.classes.names:
            annotated = scan(data.path, data.split, data.images, data.reading)
            _check_numbering(annotated.with_classes(detected.classes), detected, file.path)
    path = absolute(file.path)
    return Boxed(detected, origin={"from": "detections", "file": str(path), "digest": file_digest(path)})


def _from_detector(
    dataset: Dataset, boxes: BoxSource, classes: ClassMap | None, known: ClassMap | None, device: str | None
) -> Boxed:
    from boxseg.inference.detectors import DEFAULT_DETECTOR, create_detector

    name = os.fspath(boxes.detector or DEFAULT_DETECTOR)
    min_score = DETECTOR_SCORE if boxes.min_score is None else boxes.min_score
    detector = create_detector(name, device)
    dataset = _with_classes(dataset, classes or detector.classes, known)
    labels = detector.classes.indices_in(dataset.classes)  # from the detector's to the job's
    detectable = labels[: len(detector.classes)]
    missed = [text for label, text in enumerate(dataset.classes.names, 1) if label not in detectable]
    if len(missed) == len(dataset.classes.names):
        raise BoxsegError(
            f"{name} detects none of {dataset.classes.in_words}; give --detections FILE or another --detector, "
            f"or `--detections {OWN_BOXES}` for the input's own boxes"
        )
    if missed:
        log.warning("%s does not detect %s", name, ClassMap.numbered(tuple(missed)).in_words)

    def detect(image: Pixels) -> tuple[Box, ...]:
        found = detector(image, min_score)
        return tuple(replace(box, label=int(labels[box.label])) for box in found if labels[box.label] > 0)

    settings = {"detector": {"name": name, "weights": detector.fingerprint, "min_score": min_score}}
    return Boxed(dataset, detect, settings, origin={"from": "detector"})


def _check_numbering(annotated: Dataset, detected: Dataset, file: Path) -> None:
    """Detections that lie on the data set's own boxes show whether their ids were given the right classes."""
    agreeing, matched = class_agreement(annotated, detected)
    if 2 * agreeing < matched:
        raise BoxsegError(
            f"{file}: read with the ids of {annotated.source}, {matched - agreeing} of the {matched} detections "
            f"that lie on its boxes have another class; {_NUMBERINGS}"
        )
