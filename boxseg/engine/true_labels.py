"""A label folder of a data set's own masks, so that they can be edited and converted like any others."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from boxseg.datamodules.truth import has_object_truth, true_objects
from boxseg.engine.folder_job import Summary, fill_folder
from boxseg.engine.team import Team
from boxseg.store.label_writer import Provenance
from boxseg.store.results import Result
from boxseg.structures.errors import BoxsegError
from boxseg.structures.masks import BoxMask
from boxseg.structures.records import GROUND_TRUTH, Dataset, Sample
from boxseg.structures.scene import Scene
from boxseg.structures.windows import Window


def fill_with_true_masks(dataset: Dataset, out: Path, team: Team) -> Summary:
    """VOC's void pixels are the unsure part of the objects in whose boxes they lie."""
    for sample in dataset.samples:
        if bare := [box for box in sample.objects if not has_object_truth(sample, box)]:
            raise BoxsegError(
                f"{sample.path}: annotation {bare[0].id} has a box but no mask, and {GROUND_TRUTH} needs one for each; "
                "choose the images that have them with --split, or another --method"
            )
    # As a detector's own mask does, a true one now decides the result, so a change to it must redo its image.
    samples = tuple(
        replace(
            sample,
            boxes=tuple(box if isinstance(box.truth, int) else replace(box, mask=box.truth) for box in sample.boxes),
        )
        for sample in dataset.samples
    )
    mask_files = {sample.name: [sample.object_mask] if sample.object_mask else [] for sample in samples}

    def produce(scenes: Sequence[Scene]) -> Iterator[Result]:
        return (Result(masks=list(_true_masks(scene.sample))) for scene in scenes)

    return fill_folder(
        replace(dataset, samples=samples),
        out,
        provenance=Provenance(GROUND_TRUTH, settings={}, seed=0, weights=None, boxes={"from": "input"}),
        produce=produce,
        team=team,
        inputs=mask_files.__getitem__,
        forkable=True,
    )


def _true_masks(sample: Sample) -> Iterator[BoxMask]:
    objects, void = true_objects(sample)
    for box, mask in objects:
        window = Window.of(box.corners, sample.shape).joined(mask.extent)
        foreground, unsure = mask.over(window), None if void is None else void[window.slices]
        if unsure is None or not unsure.any():
            yield BoxMask(window, foreground, quality=1.0)
        else:
            yield BoxMask(window, foreground, unsure, quality=1.0, guess=foreground)
