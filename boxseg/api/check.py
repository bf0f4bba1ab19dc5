"""`boxseg check`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from boxseg.datamodules.formats.listing import Problems
from boxseg.datamodules.formats.registry import scan
from boxseg.datamodules.truth import verify_truth
from boxseg.engine.freshness import require_fresh
from boxseg.io.files import PathLike
from boxseg.io.images import verify_sample
from boxseg.io.processes import map_cores
from boxseg.store.label_folder import LabelFolder, begun_manifest
from boxseg.store.objects import read_mask
from boxseg.structures.errors import BoxsegError
from boxseg.structures.reading import Reading
from boxseg.structures.records import Dataset, Problem, Sample


@dataclass(frozen=True)
class Findings:
    dataset: Dataset

    @property
    def problems(self) -> tuple[Problem, ...]:
        return self.dataset.problems

    @property
    def counts(self) -> list[tuple[str, int]]:
        """Each class with its number of boxes."""
        counts = Counter(box.label for sample in self.dataset.samples for box in sample.objects)
        return [(name, counts[index]) for index, name in enumerate(self.dataset.classes.names, 1)]

    def __str__(self) -> str:
        data, counts = self.dataset, self.counts
        crowds = sum(box.crowd for sample in data.samples for box in sample.boxes)
        unused = [name for name, count in counts if not count]
        return "\n".join(
            [
                f"{data.source} ({data.format}), {data.selection}",
                f"{len(data.samples)} images, {sum(n for _, n in counts)} boxes, {crowds} crowds, "
                f"{len(data.classes.names)} classes",
                f"{sum(not sample.boxes for sample in data.samples)} images have no box; "
                f"{sum(not sample.annotated for sample in data.samples)} of them have no label file",
                *(f"{count:8}  {name}" for name, count in counts if count),
                *([f"{0:8}  {', '.join(unused)}"] if unused else []),
                f"{len(self.problems)} problems",
                *map(str, self.problems),
            ]
        )


def check(
    data: PathLike,
    *,
    split: str | None = None,
    images: PathLike | None = None,
    format: str | None = None,
    columns: str | None = None,
    bands: Sequence[int] | None = None,
    levels: Sequence[float] | None = None,
    page: int | None = None,
) -> Findings:
    """Read a data set, decode every image and true mask, and list its classes, counts and problems.

    Of a label folder, it checks the masks, and that they still belong to their images and boxes.
    """
    if begun_manifest(Path(data)):
        return Findings(_checked_folder(LabelFolder(Path(data), Path(images) if images else None), images))
    dataset = scan(data, split, images, Reading.of(format, columns, bands, levels, page))

    def inspect(sample: Sample) -> Problems:
        problems = Problems()
        with problems.at(sample.path):
            verify_sample(sample)
        try:
            verify_truth(sample, dataset.classes)
        except BoxsegError as error:
            problems.add("note", sample.path, f"its true mask cannot be used for scores or training: {error}")
        return problems

    found = [problem for problems in map_cores(inspect, dataset.samples) for problem in problems]
    if not dataset.problems_of("error") and not any(sample.objects for sample in dataset.samples):
        found.append(Problem("error", str(dataset.source), f"has no box; labels were looked for in {dataset.searched}"))
    return Findings(replace(dataset, problems=(*dataset.problems, *found)))


def _checked_folder(folder: LabelFolder, images: PathLike | None) -> Dataset:
    def inspect(sample: Sample) -> Problems:
        problems = Problems()
        with problems.at(sample.path):
            folder.semantic(sample)
            folder.correction(sample)
            for box in sample.objects:
                read_mask(sample, box)
        return problems

    problems, samples = Problems(), tuple(folder.samples.values())
    with problems.at(folder.path):
        folder.require_images()
        require_fresh(folder, Path(images) if images else None)
        problems += [problem for found in map_cores(inspect, samples) for problem in found]
    return Dataset(
        source=folder.path,
        format="label folder",
        split=folder.manifest["split"],
        selection=f"made by {folder.manifest['method']} from {folder.manifest['source']}",
        image_root=folder.image_root,
        classes=folder.classes,
        samples=samples,
        problems=tuple(problems),
    )
