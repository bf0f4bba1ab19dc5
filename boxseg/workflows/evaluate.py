"""`boxseg evaluate`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from boxseg.core.errors import BoxsegError
from boxseg.core.files import PathLike
from boxseg.core.label_folder import LabelFolder
from boxseg.core.records import Box, Dataset, Sample
from boxseg.datamodules.truth import has_truth, true_objects, true_semantic
from boxseg.metrics.objects import ObjectScore, match_boxes, score_object
from boxseg.metrics.semantic import class_counts, class_ious
from boxseg.workflows.data import load_dataset, log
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
            lines.append(f"label IoU {cell(self.label_iou, 1)}  over {self.objects} objects")
            lines += [f"precision {cell(self.precision, 1)}", f"ignored   {cell(self.ignored, 1)}"]
        return "\n".join(lines)


def mean(values: Iterable[float]) -> float | None:
    """Of the values that are not NaN."""
    known = [value for value in values if not np.isnan(value)]
    return float(np.mean(known)) if known else None


def object_scores(
    folder: LabelFolder, sample: Sample, labelled: Sample
) -> Iterator[tuple[Box, Box | None, ObjectScore]]:
    """Each object with a true mask, its box in the folder and its score, which is 0 if the folder lacks it."""
    boxes = labelled.objects
    matches = match_boxes(sample.corners, labelled.corners)
    counterpart = {box.id: boxes[matches[k]] for k, box in enumerate(sample.objects) if k in matches}
    objects, void = true_objects(sample)
    for box, true in objects:
        if true.any():
            found = counterpart.get(box.id)
            yield (
                box,
                found,
                score_object(folder.mask(labelled, found), true, void) if found else ObjectScore(0, np.nan, np.nan),
            )


def evaluate(
    folder: PathLike, data: PathLike, *, split: str | None = None, images: PathLike | None = None
) -> "Scores | BoundaryScores":
    """Score a label folder against the true masks of `data`. Classes are matched by name.

    On BSDS500, `folder` is a boundary network, a folder of boundary maps, or `shipped`.
    """
    dataset = load_dataset(data, split, images)
    if dataset.format == "BSDS500":
        from boxseg.workflows.evaluate_boundaries import evaluate_boundaries

        return evaluate_boundaries(None if folder == "shipped" else Path(folder), dataset)
    return score_folder(LabelFolder(Path(folder)), dataset)


def score_folder(labels: LabelFolder, dataset: Dataset) -> Scores:
    samples = [sample for sample in dataset.samples if has_truth(sample)]
    if not any(sample.class_mask or sample.object_mask or sample.objects for sample in samples):
        raise BoxsegError(f"{dataset.source}: has no true masks to score against")
    if len(samples) < len(dataset.samples):
        log.warning("%d images have no true mask and are not scored", len(dataset.samples) - len(samples))
    if missing := [sample.name for sample in samples if not labels.find(sample)]:
        raise BoxsegError(
            f"{labels.path}: has no mask for {len(missing)} of the {len(samples)} images, such as {missing[0]}; "
            f"it was made from {labels.manifest['source']} with "
            + (f"--split {labels.manifest['split']}" if labels.manifest["split"] else "no --split")
        )
    classes, table = dataset.classes, labels.classes.indices_in(dataset.classes)
    if not (table > 0).any():
        raise BoxsegError(f"{labels.path}: shares no class name with {dataset.source}")

    def score(sample: Sample) -> tuple[NDArray[np.int64], list[tuple[Box, Box | None, ObjectScore]]]:
        labelled = labels.find(sample)
        assert labelled
        counts = class_counts(table[labels.semantic(labelled)], true_semantic(sample, classes), len(classes))
        return counts, list(object_scores(labels, sample, labelled)) if labels.has_instances else []

    counts, by_class = np.zeros((3, len(classes)), np.int64), defaultdict(list)
    for image_counts, objects in map_threads(score, samples):
        counts += image_counts
        for box, _, result in objects:
            by_class[box.label].append(result)
    ious, results = class_ious(counts), [result for group in by_class.values() for result in group]
    return Scores(
        images=len(samples),
        objects=len(results),
        miou=mean(ious),
        label_iou=mean(result.iou for result in results),
        precision=mean(result.precision for result in results),
        ignored=mean(result.ignored for result in results),
        per_class={
            name: {"iou": float(ious[index]), "label_iou": mean(result.iou for result in by_class[index])}
            for index, name in enumerate(classes.titles)
            if not np.isnan(ious[index])
        },
    )
