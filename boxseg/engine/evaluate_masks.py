"""Scoring a label folder's class maps and objects against true masks."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boxseg.datamodules.truth import Truth, true_crowd, true_objects, true_semantic
from boxseg.engine.scoring import figure, pairs_to_score, table_of
from boxseg.io.processes import map_cores
from boxseg.io.run_lengths import Rle, decode_runs, encode, encode_whole
from boxseg.metrics.instances import Comparison, Found, Matches, Ranking, TrueObject
from boxseg.metrics.objects import ObjectScore
from boxseg.metrics.semantic import class_counts, class_ious
from boxseg.store.label_folder import LabelFolder
from boxseg.store.objects import foreground_code, stored_mask
from boxseg.structures.errors import BoxsegError
from boxseg.structures.masks import BoxMask, pair_boxes
from boxseg.structures.records import Box, Dataset, Sample
from boxseg.structures.windows import Window


@dataclass(frozen=True)
class Scores:
    """All scores are between 0 and 1. Those of objects are None for a folder that has no instances."""

    images: int
    objects: int
    miou: float | None
    label_iou: float | None
    precision: float | None
    """Of the sure foreground, as a mean over the objects that have any."""
    ignored: float | None
    """Mean share of a box that is unsure."""
    map_50: float | None
    """mAP^r at an IoU of 0.5. Masks rank by their detection's score, or else by their quality."""
    map_75: float | None
    abo: float | None
    mask_ap: float | None
    """COCO's."""
    per_class: dict[str, dict[str, float | None]]

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        def cell(value: float | None, scale: int) -> str:
            return f"{'-':>10}" if value is None else f"{value * scale:10.{1 if scale > 1 else 3}f}"

        width = max(map(len, [*self.per_class, "class"]))
        rows = [
            f"{name:{width}}{cell(row['iou'], 100)}{cell(row['label_iou'], 1)}" for name, row in self.per_class.items()
        ]
        lines = [f"{'class':{width}}{'IoU, %':>10}{'label IoU':>10}", *rows, ""]
        lines.append(f"mIoU      {cell(self.miou, 100)}  over {self.images} images")
        if self.objects:
            figures = {
                "label IoU": (self.label_iou,),
                "precision": (self.precision,),
                "ignored": (self.ignored,),
                "mAP^r at 0.5, 0.75": (self.map_50, self.map_75),
                "ABO": (self.abo,),
                "COCO mask AP": (self.mask_ap,),
            }
            lines += [f"over {self.objects} objects:", table_of(figures)]
        return "\n".join(lines)


def mean(values: Iterable[float]) -> float | None:
    """Of the values that are not NaN."""
    known = [value for value in values if not math.isnan(value)]
    return float(np.mean(known)) if known else None


def compare_objects(
    sample: Sample, labelled: Sample, table: NDArray[np.int32], truth: Truth
) -> tuple[list[tuple[Box, Box | None, ObjectScore]], Matches]:
    """Each object with a true mask, its box in the folder and its score, which is 0 if the folder lacks it.

    Then the image's part in the scores of ranked masks. `table` translates the folder's classes.
    """

    def code(mask: BoxMask) -> Rle:
        return encode(mask.foreground, mask.window, sample.shape)

    objects, void = [(box, mask) for box, mask in truth[0] if mask.foreground.any()], truth[1]
    true = [TrueObject(box.label, code(mask), box.difficult) for box, mask in objects]
    true += [TrueObject(box.label, code(true_crowd(sample, box)), crowd=True) for box in sample.boxes if box.crowd]
    boxes = labelled.objects
    found = [
        Found(
            int(table[box.label]),
            foreground_code(stored_mask(box), sample.shape),
            (stored_mask(box).quality or 1.0) if box.score is None else box.score,
        )
        for box in boxes
    ]
    comparison = Comparison(true, found, None if void is None else encode_whole(void))
    rejected = [box.corners for box in labelled.boxes if box.state == "rejected"]
    matches = pair_boxes(sample.corners, [*(box.corners for box in boxes), *rejected])
    counterparts = {box.id: matches.get(k) for k, box in enumerate(sample.objects)}
    scores: list[tuple[Box, Box | None, ObjectScore]] = []
    for index, (box, _) in enumerate(objects):
        if (mask := counterparts[box.id]) is None:
            scores.append((box, None, ObjectScore(0, np.nan, np.nan)))
            continue
        if mask >= len(boxes):  # a rejected mask claims nothing, so it has no IoU
            continue
        area, unsure = comparison.scored[mask], stored_mask(boxes[mask]).ignore_mask
        score = ObjectScore(
            comparison.overlap(mask, index, area),
            comparison.overlap(mask, index, area, whole=False) if area else np.nan,
            decode_runs(unsure, sample.shape).area / math.prod(Window.of(boxes[mask].corners, sample.shape).shape)
            if unsure
            else 0,
        )
        scores.append((box, boxes[mask], score))
    return scores, comparison.matches()


def score_folder(labels: LabelFolder, dataset: Dataset) -> Scores:
    pairs = pairs_to_score(labels, dataset)
    classes, table = dataset.classes, labels.classes.indices_in(dataset.classes)
    if not (table > 0).any():
        raise BoxsegError(f"{labels.path}: shares no class name with {dataset.source}")

    def score(pair: tuple[Sample, Sample]) -> tuple[NDArray[np.int64], list[tuple[int, ObjectScore]], Matches]:
        sample, labelled = pair
        objects, void = true_objects(sample) if labels.kind != "class maps" or not sample.class_mask else ([], None)
        truth = list(objects), void
        counts = class_counts(labels.semantic(labelled), true_semantic(sample, classes, truth), len(classes), table)
        if labels.kind == "class maps":
            return counts, [], Matches([], [])
        scores, matches = compare_objects(sample, labelled, table, truth)
        return counts, [(box.label, result) for box, _, result in scores], matches

    counts, by_class, ranking = np.zeros((3, len(classes)), np.int64), defaultdict(list), Ranking()
    for image_counts, objects, matches in map_cores(score, pairs):
        counts += image_counts
        ranking.add(matches)
        for label, result in objects:
            by_class[label].append(result)
    ious, results = class_ious(counts), [result for group in by_class.values() for result in group]
    return Scores(
        images=len(pairs),
        objects=len(results),
        miou=mean(ious),
        label_iou=mean(result.iou for result in results),
        precision=mean(result.precision for result in results),
        ignored=mean(result.ignored for result in results),
        map_50=figure(ranking.region_ap(0.5)),
        map_75=figure(ranking.region_ap(0.75)),
        abo=figure(ranking.average_best_overlap()),
        mask_ap=figure(ranking.coco_ap()),
        per_class={
            name: {"iou": float(ious[index]), "label_iou": mean(result.iou for result in by_class[index])}
            for index, name in enumerate(classes.titles)
            if not np.isnan(ious[index])
        },
    )
