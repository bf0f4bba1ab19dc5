"""From images and detections to a label folder of partitions."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from boxseg.engine.data import find_sample, known_classes, log
from boxseg.engine.detections import DETECTOR_SCORE, Boxed, BoxSource, DataSource, load_boxed
from boxseg.engine.folder_job import Summary, fill_folder, read_scene
from boxseg.engine.team import join_team, on_devices
from boxseg.inference.panoptic.partitioner import Partitioner
from boxseg.io.files import PathLike, write_bytes
from boxseg.io.run_lengths import decode_runs
from boxseg.labelgen.checked import CheckedGenerator
from boxseg.labelgen.registry import Method, describe_generator, implied_method, is_method
from boxseg.store.label_writer import Provenance
from boxseg.store.layout import begun_manifest
from boxseg.store.results import Result
from boxseg.structures.digests import digest
from boxseg.structures.errors import BoxsegError
from boxseg.structures.masks import BoxMask
from boxseg.structures.panoptic_recipe import PanopticRecipe
from boxseg.structures.partition import Partition
from boxseg.structures.records import Box, ClassMap
from boxseg.structures.scene import Scene
from boxseg.viz.partitions import animation, partition_overlay

NO_MASKS = "none"
_FRAMES = 40
GIVEN_SCORE = 0.3  # a results file has many hopeless detections, which would only splinter the leaves


@dataclass(frozen=True)
class MaskSource:
    """Where the masks of detections come from, before the image is divided."""

    generator: CheckedGenerator | None
    keeps_own: bool
    """Whether a detection that has a mask keeps it."""

    @classmethod
    def chosen(
        cls, recipe: PanopticRecipe, method: Method | None, options: Mapping[str, Any], default: str | None = None
    ) -> "MaskSource":
        """`method` is the user's choice, which comes before the recipe's. No weights are loaded yet."""
        method = recipe.masks_from if method is None else method
        keeps_own = method in (None, NO_MASKS)
        if method == NO_MASKS or recipe.method == "threshold":
            if options:
                raise BoxsegError(f"--{next(iter(options))} is for the method that makes masks, and none is used here")
            return cls(None, keeps_own)
        if method is None:
            method = default or implied_method(options)
        return cls(describe_generator(method, options), keeps_own)

    def set_up(self, device: str | None, seed: int) -> "MaskSource":
        return replace(self, generator=self.generator and self.generator.set_up(device, seed))

    def __call__(self, scenes: Sequence[Scene]) -> list[Scene]:
        """The scenes with a mask, or None, for each box."""
        masks = [list(scene.masks if self.keeps_own and scene.masks else [None] * len(scene.boxes)) for scene in scenes]
        if self.generator:
            bare = [[index for index, mask in enumerate(own) if mask is None] for own in masks]
            made = self.generator([scene.with_boxes(indices) for scene, indices in zip(scenes, bare, strict=True)])
            for own, indices, new in zip(masks, bare, made, strict=True):
                for index, mask in zip(indices, new, strict=True):
                    own[index] = BoxMask(mask.window, mask.whole)
        return [replace(scene, masks=own) for scene, own in zip(scenes, masks, strict=True)]


def with_detected_masks(scene: Scene, boxes: Sequence[Box]) -> Scene:
    """The scene with the masks that its detections came with."""

    def decoded(box: Box) -> BoxMask | None:
        runs = decode_runs(box.mask, scene.shape) if box.mask else None
        return BoxMask(window, runs.mask(window)) if runs and (window := runs.extent) else None

    return replace(scene, masks=[decoded(box) for box in boxes])


def detection_masks(scene: Scene, partition: Partition) -> list[BoxMask]:
    """The segments of each detection, which may reach beyond its box. A rejected detection has an empty mask."""
    masks = []
    for index, window in enumerate(scene.windows):
        is_own = partition.detections == index
        for segment in np.flatnonzero(is_own).tolist():
            window = window.joined(partition.windows[segment])
        masks.append(BoxMask(window, is_own[partition.segments[window.slices]]))
    return masks


@on_devices
def partition_source(
    data: DataSource,
    out: Path,
    *,
    recipe: PanopticRecipe,
    boxes: BoxSource,
    known: PathLike | Sequence[str] | None,
    masks_from: Method | None,
    options: Mapping[str, Any],
    animate: str | None,
    device: str | None,
    devices: int,
    seed: int,
) -> Summary:
    """The job of `boxseg.panoptic`."""
    if animate and recipe.method != "anneal":
        raise BoxsegError(f"--animate shows the search, and --method {recipe.method} has none")
    team = join_team(device)
    named, default = team.on_rank_zero(lambda: _begun_methods(out))
    recipe = replace(recipe, masks_from=recipe.masks_from or named)
    masks = MaskSource.chosen(recipe, masks_from, options, default)
    if masks_from is not None:  # the manifest records it by name
        recipe = replace(recipe, masks_from=masks.generator.name if masks.generator else str(masks_from))
    masks = masks.set_up(device, seed)

    if not boxes.detections and not boxes.detector:
        boxes = replace(boxes, detections=recipe.detections, detector=recipe.detector)
    min_score = boxes.min_score
    if min_score is None:
        min_score = GIVEN_SCORE if boxes.detections else DETECTOR_SCORE
    boxed = load_boxed(
        team.on_rank_zero(lambda: data.going_on_in(out)),
        replace(boxes, min_score=min_score),
        device=device,
        known=known_classes(known or recipe.known),
    )
    dataset = boxed.dataset.keeping(lambda box: not box.crowd)
    shown = find_sample(dataset, animate) if animate else None
    bare = sum(not box.mask for sample in dataset.samples for box in sample.boxes)
    if recipe.method == "paste" and not masks.generator and bare:
        log.warning("%d detections have no mask to paste; --masks-from makes them one", bare)
    partitioner = Partitioner(recipe, device, seed, min_score)

    def with_masks(scenes: Sequence[Scene]) -> list[Scene]:
        return masks([with_detected_masks(each, each.sample.objects) if masks.keeps_own else each for each in scenes])

    def produce(scenes: Sequence[Scene]) -> Iterator[Result]:
        for scene, partition in zip(scenes, partitioner(with_masks(scenes)), strict=True):
            yield _result(scene, partition, dataset.classes)

    batch = masks.generator.batch if masks.generator else 1
    summary = fill_folder(
        dataset,
        out,
        provenance=_provenance(partitioner, masks.generator, boxed),
        produce=produce,
        team=team,
        batch=2 * partitioner.batches.size if partitioner.batches.size > 1 else batch,
        inputs=masks.generator.inputs if masks.generator else lambda _: [],
        detect=boxed.detect,
    )

    def draw_search() -> None:
        if shown:
            (scene,) = with_masks([read_scene(shown, dataset.classes, boxed.detect)])
            write_bytes(out / "search.gif", animation(scene.image, partitioner.progress(scene, _FRAMES), scene.classes))

    team.on_rank_zero(draw_search)
    return summary


def _begun_methods(folder: Path) -> tuple[str | None, str | None]:
    """The `masks_from` that a folder of partitions was begun with, and the method that it got by default.

    Each is None unless it is one of boxseg's own, since a manifest never names code to import.
    """
    manifest = begun_manifest(folder)
    settings = manifest["settings"] if manifest.get("method") == "panoptic" else {}
    named = str(settings.get("masks_from"))
    default = str(settings["masks"].get("network", "grabcut+")) if settings.get("masks") else ""  # GrabCut+ has none
    return named if named == NO_MASKS or is_method(named) else None, default if is_method(default) else None


def _provenance(partitioner: Partitioner, generator: CheckedGenerator | None, boxed: Boxed) -> Provenance:
    recipe = asdict(partitioner.recipe)
    settings = {key: value for key, value in recipe.items() if key not in ("detections", "detector")}
    settings |= boxed.settings | {
        "min_score": partitioner.min_score,
        "known": boxed.dataset.classes.names,
        "masks": generator and generator.settings(),
    }
    weights = digest(partitioner.fingerprint, generator and generator.fingerprint())
    return Provenance("panoptic", settings, partitioner.seed, weights, boxed.origin)


def _result(scene: Scene, partition: Partition, classes: ClassMap) -> Result:
    """In the class map, unknown segments are background."""
    labels = np.array([*(box.label for box in scene.sample.objects), 0], classes.dtype)  # the last is for index −1
    return Result(
        semantic=labels[partition.detections][partition.segments],
        masks=detection_masks(scene, partition),
        partition=partition,
        overlay=partition_overlay(scene.image, partition, scene.classes),
    )
