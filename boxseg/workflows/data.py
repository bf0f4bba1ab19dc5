"""Loading a data set for a job, and telling the user what is in it."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from boxseg.core.errors import BoxsegError
from boxseg.core.files import PathLike
from boxseg.core.records import Dataset, Problem
from boxseg.datamodules.formats.registry import scan

log = logging.getLogger("boxseg")
_SHOWN = 10  # problems of one kind


def summarise(problems: Sequence[Problem]) -> str:
    """The first few problems of each kind, and a count of the rest."""
    seen: Counter[str] = Counter()
    lines = []
    for problem in problems:
        seen[problem.severity] += 1
        if seen[problem.severity] <= _SHOWN:
            lines.append(str(problem))
    lines += [f"{kind}: {n - _SHOWN} more; `boxseg check` lists all" for kind, n in seen.items() if n > _SHOWN]
    return "\n".join(lines)


def load_dataset(
    data: PathLike, split: str | None = None, images: PathLike | None = None, boxes: bool = True
) -> Dataset:
    """Raises one error that lists every unreadable annotation. Without `boxes`, only the images count."""
    dataset = scan(data, split, images)
    if not boxes:
        samples = tuple(replace(sample, boxes=(), annotated=True) for sample in dataset.samples)
        problems = tuple(problem for problem in dataset.problems if problem.severity in ("error", "image skipped"))
        dataset = replace(dataset, samples=samples, problems=problems)
    if any(problem.severity == "error" for problem in dataset.problems):
        raise BoxsegError(f"{dataset.source} cannot be used as it is:\n{summarise(dataset.problems)}")
    count = f", {sum(len(sample.objects) for sample in dataset.samples)} boxes" if boxes else ""
    log.info(
        "%s (%s), %s: %d images%s",
        dataset.source,
        dataset.format,
        dataset.selection,
        len(dataset.samples),
        count,
    )
    if dataset.problems:
        log.warning(summarise(dataset.problems))
    return dataset
