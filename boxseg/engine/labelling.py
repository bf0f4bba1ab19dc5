"""From a data set's boxes to a label folder, by a generator."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from boxseg.datamodules.formats.listing import Problems
from boxseg.engine.data import require_usable, seeded_choice
from boxseg.engine.detections import Boxed, BoxSource, DataSource, load_boxed
from boxseg.engine.folder_job import Summary, fill_folder
from boxseg.engine.team import Team, join_team, on_devices
from boxseg.engine.true_labels import fill_with_true_masks
from boxseg.io.images import read_header
from boxseg.labelgen.checked import CheckedGenerator
from boxseg.labelgen.registry import Method, describe_generator, implied_method, is_method, members
from boxseg.store.label_writer import Provenance, done_images
from boxseg.store.layout import begun_manifest
from boxseg.store.results import Result
from boxseg.structures.errors import BoxsegError, ImageError
from boxseg.structures.records import GROUND_TRUTH, Dataset
from boxseg.structures.registry import is_class_path
from boxseg.structures.scene import Scene
from boxseg.structures.suffixes import SUFFIXES


@on_devices
def label_source(
    data: DataSource,
    out: Path,
    *,
    boxes: BoxSource,
    method: Method | None,
    options: Mapping[str, Any],
    sample: int | None,
    device: str | None,
    devices: int,
    seed: int,
) -> Summary:
    """The job of `boxseg.label`."""
    if sample is not None and sample < 1:
        raise BoxsegError(f"--sample must be 1 or more, not {sample}")
    team = join_team(device)
    if method is None:
        method = team.on_rank_zero(lambda: _method_to_go_on_with(out)) or implied_method(options)
    generator = None if method == GROUND_TRUTH else describe_generator(method, options)
    if generator:
        generator.arguments()  # which refuses, before any work, an argument that cannot be recorded
    elif options or boxes.detector:
        raise BoxsegError(f"{GROUND_TRUTH} takes the data set's own masks, so it has no use for a model or its options")
    boxed = load_boxed(team.on_rank_zero(lambda: data.going_on_in(out)), boxes, device=device)
    if sample:
        boxed = _sampled(boxed, sample, out, seed, team)
    if not generator:
        return fill_with_true_masks(boxed.dataset, out, team)
    return fill_with_masks(boxed, out, generator.set_up(device, seed), team)


def own_method(folder: Path) -> str | None:
    """The method that a label folder was begun with, if it is one of boxseg's own; None if there is no such folder."""
    method = str(begun_manifest(folder).get("method"))
    return method if is_method(method) or method == GROUND_TRUTH else None


def _method_to_go_on_with(folder: Path) -> str | None:
    """`own_method`, but a folder that a user's own generator has begun is an error: a manifest names no code to run."""
    recorded = str(begun_manifest(folder).get("method"))
    if any(map(is_class_path, members(recorded))):
        raise BoxsegError(f"{folder}: was made with your own method {recorded}; name it again with --method")
    return own_method(folder)


def _sampled(boxed: Boxed, count: int, out: Path, seed: int, team: Team) -> Boxed:
    """Only `count` images that have boxes, and those that an earlier job has done in `out`."""
    samples = boxed.dataset.samples
    chosen = seeded_choice([sample for sample in samples if sample.objects or boxed.detect], count, seed)
    chosen |= team.on_rank_zero(lambda: done_images(out, samples))
    kept = tuple(sample for sample in samples if sample.name in chosen)
    return replace(boxed, dataset=replace(boxed.dataset, samples=kept))


def label_dataset(dataset: Dataset, out: Path, generator: CheckedGenerator, team: Team) -> Summary:
    """Label a data set that a training run has loaded."""
    dataset.require_boxes()
    return fill_with_masks(Boxed(dataset, origin={"from": "a run"}), out, generator, team)


def fill_with_masks(boxed: Boxed, out: Path, generator: CheckedGenerator, team: Team) -> Summary:
    """Write the generator's mask for every box to the label folder `out`."""
    dataset = boxed.dataset

    def produce(scenes: Sequence[Scene]) -> Iterator[Result]:
        return (Result(masks=masks) for masks in generator(scenes))

    _check_maps(dataset, generator)
    settings = generator.settings() | boxed.settings
    return fill_folder(
        dataset,
        out,
        provenance=Provenance(generator.name, settings, generator.seed, generator.fingerprint(), boxed.origin),
        produce=produce,
        team=team,
        batch=generator.batch,
        inputs=generator.inputs,
        detect=boxed.detect,
        forkable=generator.inner.forkable and not boxed.detect,
    )


def _check_maps(dataset: Dataset, generator: CheckedGenerator) -> None:
    """Report a user's boundary maps of the wrong size before any work. A missing one only skips its image."""
    problems = Problems()
    for sample in dataset.samples:
        with suppress(ImageError):
            for path in (path for path in generator.inputs(sample.name) if path.suffix.lower() in SUFFIXES):
                if (shape := read_header(path).upright) != sample.shape:
                    problems.add("error", path, f"is {shape[1]}×{shape[0]}, which is not its image's size")
    require_usable(replace(dataset, problems=tuple(problems)))
