"""`boxseg label`."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from boxseg.core.errors import BoxsegError, ImageError
from boxseg.core.files import PathLike
from boxseg.core.images import SUFFIXES, read_header
from boxseg.core.label_folder import begun_manifest, semantic_path
from boxseg.core.label_writer import Provenance, Result
from boxseg.core.masks import compose
from boxseg.core.reading import Reading
from boxseg.core.records import Dataset, Pixels, Sample
from boxseg.datamodules.formats.listing import Problems
from boxseg.labelgen.base import Generator, Options, Scene
from boxseg.labelgen.registry import check_options, create_generator, implied_method, is_method
from boxseg.workflows.data import going_on_in, require_usable, seeded_choice
from boxseg.workflows.detections import OWN_BOXES, Boxed, BoxSource, load_boxed
from boxseg.workflows.folder_job import Summary, fill_folder
from boxseg.workflows.team import Team, join_team, on_devices


@on_devices
def label(
    data: PathLike,
    out: PathLike,
    *,
    method: str | None = None,
    split: str | None = None,
    images: PathLike | None = None,
    format: str | None = None,
    columns: str | None = None,
    bands: Sequence[int] | None = None,
    levels: Sequence[float] | None = None,
    page: int | None = None,
    sample: int | None = None,
    detections: PathLike | None = None,
    detector: PathLike | None = None,
    min_score: float | None = None,
    category_ids: PathLike | None = None,
    model: PathLike | None = None,
    boundaries: PathLike | None = None,
    proposals: PathLike | None = None,
    leaves: str = "watershed",
    plain: bool = False,
    device: str | None = None,
    devices: int = 1,
    seed: int = 0,
) -> Summary:
    """Write a mask for every box of `data` to the label folder `out`. A second call does only what is missing.

    With no `method`, a folder that exists goes on with its own, and a new one gets `box-sam`.
    `detections` or a `detector` replace the data's own boxes. `sample` takes only so many images, chosen by the seed.
    """
    team = join_team(device)
    options = Options(device, seed, plain, boundaries, model, proposals, leaves)
    method = method or team.first(lambda: own_method(Path(out))) or implied_method(options)
    check_options(method, options)
    if sample is not None and sample < 1:
        raise BoxsegError(f"--sample must be 1 or more, not {sample}")
    source = BoxSource(detections or (None if detector else OWN_BOXES), detector, min_score, category_ids)
    reading = team.first(lambda: going_on_in(out, Reading.of(format, columns, bands, levels, page)))
    boxed = load_boxed(data, split, images, source, device, reading=reading)
    if sample:
        candidates = boxed.dataset.samples
        chosen = seeded_choice([each for each in candidates if each.objects or boxed.detect], sample, seed)
        # What an earlier run has done stays.
        chosen |= team.first(lambda: {s.name for s in candidates if semantic_path(Path(out), s.name).exists()})
        boxed = replace(boxed, dataset=replace(boxed.dataset, samples=tuple(s for s in candidates if s.name in chosen)))
    return fill_with_masks(boxed, Path(out), method, create_generator(method, options), team)


def own_method(folder: Path) -> str | None:
    """The method that a label folder was begun with; None if there is no such folder yet."""
    method = str(begun_manifest(folder).get("method"))
    return method if is_method(method) else None


def label_dataset(dataset: Dataset, out: Path, method: str, options: Options, team: Team) -> Summary:
    dataset.require_boxes()
    return fill_with_masks(
        Boxed(dataset, origin={"from": "a run"}), out, method, create_generator(method, options), team
    )


def fill_with_masks(boxed: Boxed, out: Path, method: str, generator: Generator, team: Team) -> Summary:
    dataset = boxed.dataset

    def produce(items: Sequence[tuple[Sample, Pixels]]) -> Iterator[Result]:
        scenes = [Scene(image, sample.corners, sample.name) for sample, image in items]
        for (sample, _), masks in zip(items, generator(scenes), strict=True):
            yield Result(compose(sample, masks, dataset.classes), masks)

    _check_maps(dataset, generator)
    provenance = Provenance(
        method, generator.settings() | boxed.settings, generator.options.seed, generator.weights(), boxed.origin
    )
    forkable = generator.forkable and not boxed.detect
    return fill_folder(
        dataset, out, provenance, produce, team, generator.batch, generator.inputs, boxed.detect, forkable
    )


def _check_maps(dataset: Dataset, generator: Generator) -> None:
    """A user's boundary maps of the wrong size are reported before any work. A missing one only skips its image."""
    problems = Problems()
    for sample in dataset.samples:
        with suppress(ImageError):
            for path in (path for path in generator.inputs(sample.name) if path.suffix.lower() in SUFFIXES):
                if (shape := read_header(path).upright) != sample.shape:
                    problems.add("error", path, f"is {shape[1]}×{shape[0]}, which is not its image's size")
    require_usable(replace(dataset, problems=tuple(problems)))
