"""Where a job's boxes come from: its input, a file of detections, or a detector."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from boxseg.datamodules.formats.detections import DetectionFile, class_agreement, with_detections
from boxseg.datamodules.formats.registry import absolute, scan
from boxseg.engine.data import check_known, known_classes, load_dataset, log, require_usable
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
    reading: Reading | None = None,
) -> Boxed:
    """The classes are the input's; if it has none, `fallback`, or else the detector's. `known` chooses among them."""
    detections, detector, min_score, category_ids = source
    if detections and detector:
        raise BoxsegError("give --detections or --detector, not both")
    if min_score is not None and not 0 <= min_score <= 1:
        raise BoxsegError(f"--min-score must be from 0 to 1, not {min_score}")
    dataset = load_dataset(data, split, images, boxes=detections == OWN_BOXES, reading=reading)
    own = dataset.classes if dataset.classes.names else fallback

    def with_classes(classes: ClassMap) -> Dataset:
        chosen = classes.narrowed(known, dataset.other_ids) if known else classes
        check_known(known, classes)
        return replace(dataset.with_classes(chosen), other_ids=(*dataset.other_ids, *classes.ids))

    if detections == OWN_BOXES:
        dataset.require_boxes()
        dataset = with_classes(dataset.classes)
        chosen = dataset.keeping(lambda box: box.score is None or box.score >= (min_score or 0))
        return Boxed(chosen, origin={"from": OWN_BOXES} | ({"min_score": str(min_score)} if min_score else {}))
    if detections == NO_BOXES:
        return Boxed(with_classes(own or ClassMap((), ())), origin={"from": NO_BOXES})
    if detections:
        file = DetectionFile(Path(detections))
        numbering = known_classes(category_ids) or own or COCO
        boxed = with_detections(with_classes(own or file.classes or numbering), file, numbering, min_score or 0)
        if file.bare_ids and not category_ids and not own and not file.bare_ids & _ONLY_COCOS:
            raise BoxsegError(f"{detections}: names no classes, and neither does {dataset.source}; {_NUMBERINGS}")
        require_usable(replace(boxed, source=Path(detections), problems=boxed.problems[len(dataset.problems) :]))
        log.info("%s: %d detections", detections, sum(len(sample.boxes) for sample in boxed.samples))
        if file.bare_ids and not category_ids:
            meanings = (f"{id} is {name}" for id, name in zip(numbering.ids, numbering.names, strict=True))
            log.info("its category %s and so on; --category-ids changes that", ", ".join(islice(meanings, 3)))
            if dataset.classes.names:
                _check_numbering(scan(data, split, images, reading).with_classes(boxed.classes), boxed, file.path)
        path = absolute(detections)
        return Boxed(boxed, origin={"from": "detections", "file": str(path), "digest": file_digest(path)})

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

    settings = {"detector": {"name": name, "weights": network.fingerprint, "min_score": least}}
    return Boxed(dataset, detect, settings, origin={"from": "detector"})


def _check_numbering(annotated: Dataset, detected: Dataset, file: Path) -> None:
    """Detections that lie on the data set's own boxes show whether their ids were given the right classes."""
    agreeing, matched = class_agreement(annotated, detected)
    if 2 * agreeing < matched:
        raise BoxsegError(
            f"{file}: read with the ids of {annotated.source}, {matched - agreeing} of the {matched} detections "
            f"that lie on its boxes have another class; {_NUMBERINGS}"
        )
