"""`boxseg check`."""

from collections import Counter
from dataclasses import dataclass, replace

from boxseg.core.errors import BoxsegError
from boxseg.core.files import PathLike
from boxseg.core.images import verify_image
from boxseg.core.processes import map_cores
from boxseg.core.records import Dataset, Problem, Sample
from boxseg.datamodules.formats.listing import Problems
from boxseg.datamodules.formats.registry import scan
from boxseg.datamodules.truth import verify_truth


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


def check(data: PathLike, *, split: str | None = None, images: PathLike | None = None) -> Findings:
    """Read a data set, decode every image and true mask, and list its classes, counts and problems."""
    dataset = scan(data, split, images)

    def inspect(sample: Sample) -> Problems:
        problems = Problems()
        with problems.at(sample.path):
            verify_image(sample.path)
        try:
            verify_truth(sample, dataset.classes)
        except BoxsegError as error:
            problems.add("note", sample.path, f"its true mask cannot be used for scores or training: {error}")
        return problems

    found = [problem for problems in map_cores(inspect, dataset.samples) for problem in problems]
    if dataset.samples and not any(sample.objects for sample in dataset.samples):
        found.append(Problem("note", str(dataset.source), f"has no box; labels were looked for in {dataset.searched}"))
    return Findings(replace(dataset, problems=(*dataset.problems, *found)))
