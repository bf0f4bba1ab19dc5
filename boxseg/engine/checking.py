"""Finding all that is wrong with a data set or a label folder."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from boxseg.datamodules.formats.listing import Problems
from boxseg.datamodules.truth import verify_truth
from boxseg.engine.freshness import require_fresh
from boxseg.io.files import PathLike
from boxseg.io.images import verify_sample
from boxseg.io.processes import map_cores
from boxseg.store.label_folder import LabelFolder
from boxseg.store.objects import read_mask
from boxseg.structures.errors import BoxsegError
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


def check_dataset(dataset: Dataset) -> Findings:
    """Decode every image and true mask."""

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


def check_folder(folder: LabelFolder, images: PathLike | None) -> Findings:
    """Decode every mask, and compare the images and boxes with those that the masks were made from."""

    def inspect(sample: Sample) -> Problems:
        problems = Problems()
        with problems.at(sample.path):
            folder.semantic(sample)
            for box in sample.objects:
                read_mask(sample, box)
        return problems

    problems, samples = Problems(), tuple(folder.samples.values())
    with problems.at(folder.path):
        folder.require_images()
        require_fresh(folder, Path(images) if images else None)
        for path in folder.changed_images():
            problems.add("error", path, f"has changed since {folder.path} was made; run that command again")
        problems += [problem for found in map_cores(inspect, samples) for problem in found]
    dataset = Dataset(
        source=folder.path,
        format="label folder",
        split=folder.manifest["split"],
        selection=f"made by {folder.manifest['method']} from {folder.manifest['source']}",
        image_root=folder.image_root,
        classes=folder.classes,
        samples=samples,
        problems=tuple(problems),
    )
    return Findings(dataset)
