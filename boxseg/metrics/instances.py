"""Scores of ranked instance masks: mAP^r (Hariharan et al., 2014), ABO (Pont-Tuset and Van Gool, 2015), COCO's AP."""

import io
from collections import defaultdict
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as coco_mask

from boxseg.core.run_lengths import Rle


class TrueObject(NamedTuple):
    label: int
    mask: Rle
    difficult: bool = False
    crowd: bool = False


class Found(NamedTuple):
    label: int
    mask: Rle
    score: float


@dataclass(frozen=True)
class ImageObjects:
    true: Sequence[TrueObject]
    found: Sequence[Found]
    void: Rle | None = None

    def overlaps(self) -> NDArray[np.float64]:
        """(found, true) IoUs without void pixels. For a crowd, the share of the mask that lies on it."""
        if not self.true or not self.found:
            return np.zeros((len(self.found), len(self.true)))
        masks, true = [each.mask for each in self.found], [each.mask for each in self.true]
        areas = np.array([coco_mask.area(mask) for mask in masks], float)[:, None]
        shared = coco_mask.iou(masks, true, [1] * len(true)) * areas
        if self.void:
            areas = areas * (1 - coco_mask.iou(masks, [self.void], [1]))
        others = np.array([coco_mask.area(mask) for mask in true], float) - shared
        return np.asarray(shared / np.maximum(areas + np.where([t.crowd for t in self.true], 0, others), 1e-9))


def average_precision(hits: Sequence[tuple[float, bool]], positives: int) -> float:
    """VOC's (from 2010) area under the envelope of precision and recall, from each mask's score and whether it hit."""
    ranked = np.array([hit for _, hit in sorted(hits, key=lambda pair: -pair[0])], bool)
    precision = ranked.cumsum() / np.arange(1, len(ranked) + 1)
    return float(np.maximum.accumulate(precision[::-1])[::-1][ranked].sum() / positives)


def region_scores(images: Sequence[ImageObjects], thresholds: Sequence[float]) -> tuple[list[float], float]:
    """mAP^r at each threshold, and the average best overlap. Both are means over classes, without difficult objects."""
    best: dict[int, list[float]] = defaultdict(list)
    hits: dict[tuple[float, int], list[tuple[float, bool]]] = defaultdict(list)
    for image in images:
        same = np.equal.outer([each.label for each in image.found], [each.label for each in image.true])
        overlaps = image.overlaps() * same
        counted, crowd = (
            np.array([not (t.difficult or t.crowd) for t in image.true], bool),
            np.array([t.crowd for t in image.true], bool),
        )
        for k in np.flatnonzero(counted).tolist():
            best[image.true[k].label].append(overlaps[:, k].max(initial=0))
        for threshold in thresholds:
            taken = set()
            for found, row in sorted(zip(image.found, overlaps, strict=True), key=lambda pair: -pair[0].score):
                match = int((row * ~crowd).argmax()) if (row * ~crowd).max(initial=0) >= threshold else None
                if counted[match] if match is not None else (row * crowd).max(initial=0) < threshold:
                    hits[threshold, found.label].append((found.score, match is not None and match not in taken))
                    taken.add(match)
    if not best:
        return [np.nan] * len(thresholds), np.nan
    precisions = [[average_precision(hits[t, label], len(best[label])) for label in best] for t in thresholds]
    return np.mean(precisions, 1).tolist(), float(np.mean([np.mean(values) for values in best.values()]))


def coco_ap(images: Sequence[ImageObjects]) -> float:
    """pycocotools' mask AP over IoUs of 0.5 to 0.95. A difficult object is ignored, as a crowd is."""
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    true: list[Any] = [
        (k, t, {"iscrowd": int(t.crowd or t.difficult)}) for k, image in enumerate(images) for t in image.true
    ]
    found: list[Any] = [(k, f, {"score": f.score, "iscrowd": 0}) for k, image in enumerate(images) for f in image.found]
    sets = COCO(), COCO()
    with redirect_stdout(io.StringIO()):
        for coco, rows in zip(sets, (true, found), strict=True):
            coco.dataset = {
                "images": [{"id": k, "height": 0, "width": 0} for k in range(len(images))],
                "categories": [{"id": label} for label in {each.label for _, each, _ in true}],
                "annotations": [
                    {"id": id, "image_id": k, "category_id": each.label, "segmentation": each.mask, "area": 1, **more}
                    for id, (k, each, more) in enumerate(rows, 1)
                ],
            }
            coco.createIndex()
        evaluation = COCOeval(*sets, "segm")
        evaluation.params.areaRng, evaluation.params.maxDets = evaluation.params.areaRng[:1], [100]
        evaluation.evaluate()
        evaluation.accumulate()
    precision = evaluation.eval["precision"]
    return float(precision[precision > -1].mean()) if (precision > -1).any() else np.nan
