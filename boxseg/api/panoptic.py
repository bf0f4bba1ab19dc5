"""`boxseg panoptic`."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from boxseg.engine.data import find_sample, going_on_in, known_classes, log
from boxseg.engine.detections import DETECTOR_SCORE, BoxSource, load_boxed
from boxseg.engine.folder_job import Summary, fill_folder
from boxseg.engine.recipes import load_panoptic_recipe
from boxseg.engine.team import join_team, on_devices
from boxseg.inference.panoptic.partitioner import Detected, Partitioner
from boxseg.io.files import PathLike, write_bytes
from boxseg.io.images import read_sample
from boxseg.io.run_lengths import decode_runs
from boxseg.labelgen.base import Generator, Options, Scene
from boxseg.labelgen.registry import check_options, create_generator, implied_method
from boxseg.store.label_writer import Provenance
from boxseg.store.layout import begun_manifest
from boxseg.store.results import Result
from boxseg.structures.digests import digest
from boxseg.structures.errors import BoxsegError
from boxseg.structures.masks import BoxMask
from boxseg.structures.partition import Partition
from boxseg.structures.reading import Reading
from boxseg.structures.records import ClassMap, Pixels, Sample
from boxseg.structures.windows import Window
from boxseg.viz.partitions import animation, partition_overlay

_FRAMES = 40
_FILE_SCORE = 0.3  # a results file has many hopeless detections, which would only splinter the leaves


@on_devices
def panoptic(
    data: PathLike,
    out: PathLike,
    *,
    detections: PathLike | None = None,
    detector: PathLike | None = None,
    min_score: float | None = None,
    category_ids: PathLike | None = None,
    known: PathLike | Sequence[str] | None = None,
    masks_from: str | None = None,
    model: PathLike | None = None,
    method: str | None = None,
    config: PathLike = "default",
    animate: str | None = None,
    split: str | None = None,
    images: PathLike | None = None,
    format: str | None = None,
    columns: str | None = None,
    bands: Sequence[int] | None = None,
    levels: Sequence[float] | None = None,
    page: int | None = None,
    device: str | None = None,
    devices: int = 1,
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
) -> Summary:
    """Divide each image of `data` into detected objects of the `known` classes and unknown segments.

    With no `detections`, a detector runs. `settings` overrides the recipe `config`, as in `{"search.steps": 9000}`.
    """
    named = {key: value for key, value in {"method": method, "masks_from": masks_from}.items() if value}
    team, recipe = join_team(device), load_panoptic_recipe(os.fspath(config), {**(settings or {}), **named})
    if not detections and not detector:
        detections, detector = recipe.detections, recipe.detector
    options = Options(device, seed, model=model)
    begun = team.on_rank_zero(lambda: _begun_settings(Path(out)))
    recipe = replace(recipe, masks_from=recipe.masks_from or begun.get("masks_from"))
    source = "none" if recipe.method == "threshold" else recipe.masks_from
    source = source or _default_masks_from(begun) or implied_method(options)
    check_options(source, options)
    generator = None if source == "none" else create_generator(source, options)
    if min_score is None:
        min_score = _FILE_SCORE if detections else DETECTOR_SCORE
    boxes = BoxSource(detections, detector, min_score, category_ids)
    reading = team.on_rank_zero(lambda: going_on_in(out, Reading.of(format, columns, bands, levels, page)))
    boxed = load_boxed(data, split, images, boxes, device, known=known_classes(known or recipe.known), reading=reading)
    dataset = boxed.dataset.keeping(lambda box: not box.crowd)
    partitioner = Partitioner(recipe, device, seed, min_score)
    shown = find_sample(dataset, animate) if animate else None
    if shown and recipe.method != "anneal":
        raise BoxsegError(f"--animate shows the search, and --method {recipe.method} has none")
    bare = [box for sample in dataset.samples for box in sample.boxes if not box.mask]
    if recipe.method == "paste" and not generator and bare:
        log.warning("%d detections have no mask to paste; --masks-from makes them one", len(bare))
    keep_masks = recipe.masks_from in (None, "none")

    def produce(items: Sequence[tuple[Sample, Pixels]]) -> Iterator[Result]:
        for (sample, image), partition in zip(items, partitioner(_scenes(items, generator, keep_masks)), strict=True):
            yield _result(sample, image, partition, dataset.classes)

    used = {key: value for key, value in asdict(recipe).items() if key not in ("detections", "detector", "known")}
    used |= boxed.settings | {
        "min_score": min_score,
        "known": dataset.classes.names,
        "masks": generator and generator.settings(),
    }
    provenance = Provenance(
        "panoptic", used, seed, digest(partitioner.fingerprint, generator and generator.weights()), boxed.origin
    )
    batch = 2 * partitioner.batches.size if partitioner.batches.size > 1 else generator.batch if generator else 1
    summary = fill_folder(dataset, Path(out), provenance, produce, team, batch, detect=boxed.detect)

    def draw_search(sample: Sample) -> None:
        image = read_sample(sample)
        sample = replace(sample, boxes=boxed.detect(image)) if boxed.detect else sample
        (scene,), names = _scenes([(sample, image)], generator, keep_masks), _names(sample, dataset.classes)
        write_bytes(Path(out, "search.gif"), animation(image, partitioner.progress(scene, _FRAMES), names))

    if shown:
        team.on_rank_zero(lambda: draw_search(shown))
    return summary


def _begun_settings(folder: Path) -> dict[str, Any]:
    """Those of a folder of partitions; none if there is no such folder yet."""
    manifest = begun_manifest(folder)
    return dict(manifest["settings"]) if manifest.get("method") == "panoptic" else {}


def _default_masks_from(settings: dict[str, Any]) -> str | None:
    """The method that a begun folder got by default. GrabCut+'s settings do not name it."""
    return str(settings["masks"].get("network", "grabcut+")) if settings.get("masks") else None


def _scenes(items: Sequence[tuple[Sample, Pixels]], generator: Generator | None, keep_masks: bool) -> list[Detected]:
    """Boxes become masks first, where they have none of their own that is to be kept."""

    def own_mask(sample: Sample, segmentation: Any) -> BoxMask | None:
        runs = decode_runs(segmentation, sample.shape) if segmentation and keep_masks else None
        return BoxMask(window, runs.mask(window)) if runs and (window := runs.extent) else None

    masks = [[own_mask(sample, box.mask) for box in sample.objects] for sample, _ in items]
    if generator:
        bare = [[k for k, mask in enumerate(own) if mask is None] for own in masks]
        scenes = [
            Scene(image, sample.corners[ks], sample.name) for (sample, image), ks in zip(items, bare, strict=True)
        ]
        for own, places, made in zip(masks, bare, generator(scenes), strict=True):
            for place, mask in zip(places, made, strict=True):
                own[place] = BoxMask(mask.window, mask.whole)
    return [
        Detected(image, sample.corners, [1.0 if box.score is None else box.score for box in sample.objects], own)
        for (sample, image), own in zip(items, masks, strict=True)
    ]


def _names(sample: Sample, classes: ClassMap) -> list[str]:
    return [classes.titles[box.label] for box in sample.objects]


def _result(sample: Sample, image: Pixels, partition: Partition, classes: ClassMap) -> Result:
    """In the class map, unknown segments are background. A rejected detection has an empty mask."""
    labels = np.array([*(box.label for box in sample.objects), 0], classes.dtype)[partition.detections]
    masks = []
    for index, corners in enumerate(sample.corners):
        window = Window.of(corners, sample.shape)
        for segment in np.flatnonzero(partition.detections == index).tolist():
            window = window.joined(partition.windows[segment])
        masks.append(BoxMask(window, (partition.detections == index)[partition.segments[window.slices]]))
    overlay = partition_overlay(image, partition, _names(sample, classes))
    return Result(labels[partition.segments], masks, partition, overlay)
