"""Where a job's boxes come from: its input, a file of detections, or a detector."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from boxseg.core.class_lists import COCO
from boxseg.core.errors import BoxsegError
from boxseg.core.files import PathLike
from boxseg.core.records import Box, ClassMap, Dataset, Pixels
from boxseg.datamodules.formats.detections import DetectionFile, with_detections
from boxseg.workflows.data import check_known, known_classes, load_dataset, log, require_usable

OWN_BOXES, NO_BOXES = "input", "none"
DETECTOR_SCORE = 0.5


@dataclass(frozen=True)
class Boxed:
    """A data set whose samples have their boxes, or get them from `detect`."""

    dataset: Dataset
    detect: Callable[[Pixels], tuple[Box, ...]] | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    """What the manifest records of the detector."""


class BoxSource(NamedTuple):
    """The options that say where boxes come from."""

    detections: PathLike | None
    detector: PathLike | None
    min_score: float | None
    category_ids: PathLike | None


def load_boxed(
    data: PathLike,
    split: str | None,
    images: PathLike | None,
    source: BoxSource,
    device: str | None,
    fallback: ClassMap | None = None,
    known: ClassMap | None = None,
) -> Boxed:
    """The classes are the input's; if it has none, `fallback`, or else the detector's. `known` chooses among them."""
    detections, detector, min_score, category_ids = source
    if detections and detector:
        raise BoxsegError("give --detections or --detector, not both")
    if min_score is not None and not 0 <= min_score <= 1:
        raise BoxsegError(f"--min-score must be from 0 to 1, not {min_score}")
    dataset = load_dataset(data, split, images, boxes=detections == OWN_BOXES)
    own = dataset.classes if dataset.classes.names else fallback

    def with_classes(classes: ClassMap) -> Dataset:
        chosen = classes.narrowed(known, dataset.other_ids) if known else classes
        check_known(known, classes)
        return replace(dataset.with_classes(chosen), other_ids=(*dataset.other_ids, *classes.ids))

    if detections == OWN_BOXES:
        dataset.require_boxes()
        dataset = with_classes(dataset.classes)
        return Boxed(dataset.keeping(lambda box: box.score is None or box.score >= (min_score or 0)))
    if detections == NO_BOXES:
        return Boxed(with_classes(own or ClassMap((), ())))
    if detections:
        file = DetectionFile(Path(detections))
        numbering = known_classes(category_ids) or own or COCO
        if not dataset.classes.names and not file.classes and not category_ids:
            meanings = ", ".join(
                f"{id} is {name}" for id, name in islice(zip(numbering.ids, numbering.names, strict=True), 3)
            )
            log.warning("%s names no classes, so %s and so on; --category-ids changes that", detections, meanings)
        boxed = with_detections(with_classes(own or file.classes or numbering), file, numbering, min_score or 0)
        require_usable(replace(boxed, source=Path(detections), problems=boxed.problems[len(dataset.problems) :]))
        log.info("%s: %d detections", detections, sum(len(sample.boxes) for sample in boxed.samples))
        return Boxed(boxed)

    from boxseg.inference.detectors import DEFAULT_DETECTOR, create_detector

    name, least = os.fspath(detector or DEFAULT_DETECTOR), DETECTOR_SCORE if min_score is None else min_score
    network = create_detector(name, device)
    dataset = with_classes(own or network.classes)
    table = network.classes.indices_in(dataset.classes)
    missed = [text for index, text in enumerate(dataset.classes.names, 1) if index not in table[: len(network.classes)]]
    if len(missed) == len(dataset.classes.names):
        raise BoxsegError(
            f"{name} detects none of {dataset.classes.in_words}; give --detections FILE or another --detector, "
            f"or `--detections {OWN_BOXES}` for the input's own boxes"
        )
    if missed:
        log.warning("%s does not detect %s", name, ClassMap.numbered(tuple(missed)).in_words)

    def detect(image: Pixels) -> tuple[Box, ...]:
        return tuple(replace(box, label=int(table[box.label])) for box in network(image, least) if table[box.label] > 0)

    return Boxed(dataset, detect, {"detector": {"name": name, "weights": network.fingerprint, "min_score": least}})
