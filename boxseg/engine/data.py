"""Loading a data set for a job, and telling the user what is in it."""

import logging
import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from boxseg.datamodules.formats.registry import scan
from boxseg.io.files import PathLike, read_lines, read_text
from boxseg.store.label_folder import LabelFolder
from boxseg.store.layout import INSTANCES, PANOPTIC, begun_manifest
from boxseg.structures.catalogue import Catalogue
from boxseg.structures.class_lists import COCO, COCO_80, VOC
from boxseg.structures.digests import digest
from boxseg.structures.errors import BoxsegError
from boxseg.structures.reading import Reading
from boxseg.structures.records import ClassMap, Dataset, Problem, Sample
from boxseg.structures.rendering import recorded_rendering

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


def require_usable(dataset: Dataset) -> None:
    """Raises one error that lists all that stops the work, or warns of the lesser problems."""
    if any(problem.severity == "error" for problem in dataset.problems):
        raise BoxsegError(f"{dataset.source} cannot be used as it is:\n{summarise(dataset.problems)}")
    if dataset.problems:
        log.warning(summarise(dataset.problems))


def load_dataset(
    data: PathLike,
    split: str | None = None,
    images: PathLike | None = None,
    boxes: bool = True,
    reading: Reading | None = None,
) -> Dataset:
    """Raises one error that lists every unreadable annotation. Without `boxes`, only the images count."""
    _refresh_view(Path(data))
    dataset = scan(data, split, images, reading)
    if not boxes:
        samples = tuple(replace(sample, boxes=(), annotated=True) for sample in dataset.samples)
        problems = tuple(problem for problem in dataset.problems if problem.severity in ("error", "image skipped"))
        dataset = replace(dataset, samples=samples, problems=problems)
    count = f", {sum(len(sample.objects) for sample in dataset.samples)} boxes" if boxes else ""
    log.info(
        "%s (%s), %s: %d images%s",
        dataset.source,
        dataset.format,
        dataset.selection,
        len(dataset.samples),
        count,
    )
    require_usable(dataset)
    return dataset


def _refresh_view(file: Path) -> None:
    """A label folder's COCO file may lack the latest edits until the folder is opened."""
    if file.name in (INSTANCES, PANOPTIC) and begun_manifest(file.parent).get("complete"):
        LabelFolder(file.parent)


def going_on_in(out: PathLike, reading: Reading) -> Reading:
    """A job that goes on in a label folder shows its images as that folder's earlier job did."""
    return reading.inheriting(recorded_rendering(begun_manifest(Path(out))))


def seeded_choice(samples: Sequence[Sample], count: int, seed: int) -> set[str]:
    """The names of `count` random samples. A higher count keeps those of a lower one."""
    return set(sorted((sample.name for sample in samples), key=lambda name: digest(seed, name))[:count])


def known_classes(choice: PathLike | Sequence[str] | None) -> ClassMap | None:
    """What `--known` stands for: voc, coco, a file with a name on each line, or names."""
    if choice is None:
        return None
    if isinstance(choice, str) and (listed := {"voc": VOC, "coco": COCO, "coco80": COCO_80}.get(choice.lower())):
        return listed
    if isinstance(choice, str | os.PathLike):
        is_file = os.path.isfile(choice) or os.fspath(choice).endswith(".txt")  # noqa: PTH113 - Path raises on overlong names
        choice = read_lines(Path(choice)) if is_file else os.fspath(choice).split(",")
    if not (names := tuple(dict.fromkeys(name.strip() for name in choice if name.strip()))):
        raise BoxsegError("--known names no class")
    return ClassMap.numbered(names)


def find_sample(dataset: Dataset, name: str) -> Sample:
    return Catalogue(dataset.samples, dataset.source).one(name)


def leave_out(file: PathLike, samples: Iterable[Sample], owner: object) -> set[str]:
    """The names of those of the `samples` that a file names, one on each line, as the report saves it."""
    catalogue = Catalogue(samples, owner)
    try:
        names = {catalogue.one(line).name for line in re.split(r"\r\n?|\n", read_text(Path(file))) if line.strip()}
    except BoxsegError as error:
        raise BoxsegError(f"{file}: {str(error).removeprefix(f'{file}: ')}; each line must name one image") from error
    log.info("%s: %d images are left out", file, len(names))
    return names


def check_known(known: ClassMap | None, classes: ClassMap) -> None:
    """A known class that the data or the detector lacks is probably mistyped."""
    if known and classes.names and (lacking := tuple(name for name in known.names if classes.index(name) < 0)):
        if len(lacking) == len(known.names):
            raise BoxsegError(f"--known names none of the classes, which are {classes.in_words}")
        log.warning("--known names classes that do not occur: %s", ClassMap.numbered(lacking).in_words)
