"""`boxseg evaluate`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from boxseg.core.errors import BoxsegError
from boxseg.core.files import PathLike
from boxseg.core.label_folder import LabelFolder
from boxseg.core.masks import BoxMask
from boxseg.core.records import Box, Dataset, Sample
from boxseg.core.run_lengths import Rle, decode_runs, encode, encode_whole
from boxseg.datamodules.truth import Truth, true_crowd, true_objects, true_semantic
from boxseg.metrics.instances import Found, ImageObjects, TrueObject, coco_ap, region_scores
from boxseg.metrics.objects import ObjectScore, match_boxes, score_object
from boxseg.metrics.semantic import class_counts, class_ious
from boxseg.workflows.data import known_classes, load_dataset
from boxseg.workflows.evaluate_partitions import PartitionScores, score_partitions
from boxseg.workflows.scoring import figure, pairs_to_score, table_of
from boxseg.workflows.threads import map_threads

if TYPE_CHECKING:
    from boxseg.workflows.evaluate_boundaries import BoundaryScores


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
    known = [value for value in values if not np.isnan(value)]
    return float(np.mean(known)) if known else None


def object_scores(
    folder: LabelFolder, sample: Sample, labelled: Sample, truth: Truth | None = None
) -> Iterator[tuple[Box, Box | None, ObjectScore]]:
    """Each object with a true mask, its box in the folder and its score, which is 0 if the folder lacks it."""
    boxes = labelled.objects
    matches = match_boxes(sample.corners, labelled.corners)
    counterpart = {box.id: boxes[matches[k]] for k, box in enumerate(sample.objects) if k in matches}
    objects, void = truth or true_objects(sample)
    for box, true in objects:
        if true.foreground.any():
            found = counterpart.get(box.id)
            yield (
                box,
                found,
                score_object(folder.mask(labelled, found), true, void) if found else ObjectScore(0, np.nan, np.nan),
            )


def evaluate(
    folder: PathLike,
    data: PathLike,
    *,
    known: PathLike | Sequence[str] | None = None,
    split: str | None = None,
    images: PathLike | None = None,
) -> "Scores | PartitionScores | BoundaryScores":
    """Score a label folder against the true masks of `data`. Classes are matched by name.

    `known` is for a folder from `panoptic`, and by default its own known classes.
    On BSDS500, `folder` is a boundary network, a folder of boundary maps, or `shipped`.
    """
    dataset = load_dataset(data, split, images)
    if dataset.format == "BSDS500":
        from boxseg.workflows.evaluate_boundaries import evaluate_boundaries

        return evaluate_boundaries(None if folder == "shipped" else Path(folder), dataset)
    labels = LabelFolder(Path(folder))
    if labels.is_panoptic:
        return score_partitions(labels, dataset, known_classes(known))
    if known:
        raise BoxsegError(f"{folder}: was not made by `panoptic`, so --known does not apply")
    return score_folder(labels, dataset)


def _ranked(sample: Sample, labelled: Sample, table: NDArray[np.int32], truth: Truth) -> ImageObjects:
    def code(mask: BoxMask) -> Rle:
        return encode(mask.foreground, mask.window, sample.shape)

    objects, void = truth
    true = [TrueObject(box.label, code(mask), box.difficult) for box, mask in objects if mask.foreground.any()]
    true += [TrueObject(box.label, code(true_crowd(sample, box)), crowd=True) for box in sample.boxes if box.crowd]
    found = [
        Found(
            int(table[box.label]),
            decode_runs(box.truth["segmentation"], sample.shape).rle,
            (box.truth.get("quality") or 1.0) if box.score is None else box.score,
        )
        for box in labelled.objects
    ]
    return ImageObjects(true, found, None if void is None else encode_whole(void))


def score_folder(labels: LabelFolder, dataset: Dataset) -> Scores:
    pairs = pairs_to_score(labels, dataset)
    classes, table = dataset.classes, labels.classes.indices_in(dataset.classes)
    if not (table > 0).any():
        raise BoxsegError(f"{labels.path}: shares no class name with {dataset.source}")

    for_instances = labels.manifest["method"] != "predict" or "crf" not in labels.manifest["settings"]  # or for classes

    def score(pair: tuple[Sample, Sample]) -> tuple[NDArray[np.int64], list[Any], ImageObjects]:
        sample, labelled = pair
        objects, void = true_objects(sample) if for_instances or not sample.class_mask else ([], None)
        truth = list(objects), void
        counts = class_counts(labels.semantic(labelled), true_semantic(sample, classes, truth), len(classes), table)
        if not for_instances:
            return counts, [], ImageObjects([], [])
        return counts, list(object_scores(labels, sample, labelled, truth)), _ranked(sample, labelled, table, truth)

    counts, by_class, ranked = np.zeros((3, len(classes)), np.int64), defaultdict(list), []
    for image_counts, objects, image in map_threads(score, pairs):
        counts += image_counts
        ranked.append(image)
        for box, _, result in objects:
            by_class[box.label].append(result)
    (map_50, map_75), abo = region_scores(ranked, (0.5, 0.75))
    ious, results = class_ious(counts), [result for group in by_class.values() for result in group]
    return Scores(
        images=len(pairs),
        objects=len(results),
        miou=mean(ious),
        label_iou=mean(result.iou for result in results),
        precision=mean(result.precision for result in results),
        ignored=mean(result.ignored for result in results),
        map_50=figure(map_50),
        map_75=figure(map_75),
        abo=figure(abo),
        mask_ap=figure(coco_ap(ranked)) if results else None,
        per_class={
            name: {"iou": float(ious[index]), "label_iou": mean(result.iou for result in by_class[index])}
            for index, name in enumerate(classes.titles)
            if not np.isnan(ious[index])
        },
    )
