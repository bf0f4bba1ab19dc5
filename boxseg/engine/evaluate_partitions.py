"""`boxseg evaluate` for a folder from `panoptic`."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from boxseg.datamodules.truth import object_indices, true_crowd, true_index, true_objects
from boxseg.engine.data import check_known, log
from boxseg.engine.scoring import figure, pairs_to_score, table_of
from boxseg.io.processes import map_cores
from boxseg.io.run_lengths import encode_whole
from boxseg.metrics.instances import Comparison, Found, Matches, Ranking, TrueObject
from boxseg.metrics.open_set import UNKNOWN, VOID, Overlaps, Tally
from boxseg.store.label_folder import LabelFolder
from boxseg.structures.masks import back_to_front
from boxseg.structures.partition import Segments
from boxseg.structures.records import ClassMap, Dataset, Sample


@dataclass(frozen=True)
class PartitionScores:
    """From 0 to 1. Those of unknown segments are None unless the truth is panoptic."""

    images: int
    known_f1_50: float | None
    known_f1_75: float | None
    unknown_f1_50: float | None
    unknown_f1_75: float | None
    mask_ap: float | None
    matched_iou: float | None
    matched_iou_weighted: float | None
    pq: float | None
    sq: float | None
    rq: float | None

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        rows = {
            "known F1 at 0.5, 0.75": (self.known_f1_50, self.known_f1_75),
            "unknown F1 at 0.5, 0.75": (self.unknown_f1_50, self.unknown_f1_75),
            "COCO mask AP": (self.mask_ap,),
            "matched IoU, plain and weighted": (self.matched_iou, self.matched_iou_weighted),
            "PQ, SQ, RQ": (self.pq, self.sq, self.rq),
        }
        return f"{table_of(rows)}\nover {self.images} images"


def _crowd_indices(sample: Sample) -> set[int]:
    return {true_index(box) for box in sample.boxes if box.crowd}


def _true_segments(sample: Sample) -> tuple[Segments, dict[int, int], set[int]]:
    """The (H, W) ids, the classes of those that are not unknown, and those of crowds."""
    if sample.object_mask:
        ids, void = object_indices(sample)
        return ids, {void: VOID} | {true_index(box): box.label for box in sample.boxes}, _crowd_indices(sample)
    ids, numbers = np.zeros(sample.shape, np.int32), {box.id: k for k, box in enumerate(sample.boxes, 1)}
    masks = [(box, true_crowd(sample, box)) for box in sample.boxes if box.crowd]
    for box, mask in (*masks, *back_to_front(true_objects(sample)[0])):
        mask.paint(ids, numbers[box.id])
    return ids, {numbers[box.id]: box.label for box in sample.boxes}, {numbers[box.id] for box, _ in masks}


def score_partitions(labels: LabelFolder, dataset: Dataset, known: ClassMap | None) -> PartitionScores:
    """The `known` classes are by default the folder's. Segments of any other class are unknown, on both sides."""
    check_known(known, dataset.classes)
    known = dataset.classes.narrowed(known or labels.classes)
    # A crowd of any class excuses what lies on it.
    crowded = {s.name: _crowd_indices(s) for s in dataset.samples if s.panoptic}
    pairs = pairs_to_score(labels, dataset.with_classes(known))
    table, exhaustive = labels.classes.indices_in(known).clip(UNKNOWN), all(sample.panoptic for sample, _ in pairs)
    if not exhaustive:
        log.info("%s has no segments for stuff, so only known objects are scored", dataset.source)

    def compare(pair: tuple[Sample, Sample]) -> tuple[Overlaps, Matches]:
        true, classes, crowds = _true_segments(pair[0])
        state = labels.state(pair[1])
        predicted = state.segment_ids()
        crowds = crowded.get(pair[0].name, crowds)
        found = {
            segment.id: (label, 1.0 if record.score is None else record.score)
            for segment, record in state.segments()
            if record and record.state != "rejected" and (label := int(table[labels.classes.labels[record.class_name]]))
        }
        objects = Comparison(
            [
                TrueObject(k, encode_whole(true == id), crowd=id in crowds)
                for id, k in classes.items()
                if k > 0 and id in true
            ],
            [Found(label, encode_whole(predicted == id), score) for id, (label, score) in found.items()],
        )
        return Overlaps.of(
            true, predicted, classes, crowds, {id: label for id, (label, _) in found.items()}
        ), objects.matches()

    tally, ranking = Tally(), Ranking()
    for overlaps, objects in map_cores(compare, pairs):
        tally.add(overlaps)
        ranking.add(objects)
    values = [
        *(
            tally.f1(is_known, t) if is_known or exhaustive else np.nan
            for is_known in (True, False)
            for t in (0.5, 0.75)
        ),
        ranking.coco_ap(),
        tally.matched_iou(weighted=False),
        tally.matched_iou(weighted=True),
        *tally.panoptic_quality(exhaustive),
    ]
    return PartitionScores(len(pairs), *map(figure, values))
