"""From a data set's boxes to a label folder, by a generator."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from boxseg.datamodules.formats.listing import Problems
from boxseg.engine.data import require_usable
from boxseg.engine.detections import Boxed
from boxseg.engine.folder_job import Summary, fill_folder
from boxseg.engine.team import Team
from boxseg.io.images import read_header
from boxseg.labelgen.base import Generator, Options, Scene
from boxseg.labelgen.registry import create_generator, is_method
from boxseg.store.label_writer import Provenance
from boxseg.store.layout import begun_manifest
from boxseg.store.results import Result
from boxseg.structures.errors import ImageError
from boxseg.structures.records import Dataset, Pixels, Sample
from boxseg.structures.suffixes import SUFFIXES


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
        return (Result(masks=masks) for masks in generator(scenes))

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
