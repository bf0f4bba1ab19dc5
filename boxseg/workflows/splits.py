"""Which images train and which validate."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from boxseg.core.errors import BoxsegError, ImageError
from boxseg.core.files import PathLike, file_digest, read_lines
from boxseg.core.images import verify_image
from boxseg.core.processes import map_cores
from boxseg.core.recipe import DataSettings
from boxseg.core.records import ClassMap, Dataset, Problem, Sample
from boxseg.datamodules.formats import sbd
from boxseg.datamodules.formats.registry import absolute, list_splits
from boxseg.workflows.data import load_dataset, log, seeded_choice, summarise

_UNANNOTATED_SHARE = 0.05  # above it, images with no label file are not taken for negatives unasked


def _keep(dataset: Dataset, samples: Sequence[Sample]) -> Dataset:
    return replace(dataset, samples=tuple(samples))


def seeded_share(samples: Sequence[Sample], share: float, seed: int) -> set[str]:
    """The names of a random share of the samples; at least one, if the share is not 0."""
    return seeded_choice(samples, max(round(share * len(samples)), int(share > 0)), seed)


def choose_images(
    sources: Sequence[PathLike],
    split: str | None,
    val_split: str | None,
    val_data: PathLike | None,
    images: PathLike | None,
    unannotated: str | None,
    settings: DataSettings,
    seed: int,
) -> tuple[list[Dataset], Dataset | None]:
    """The training sets, one for each source, and the validation set. No image is in two of them."""

    def load(data: PathLike, split: str | None, images: PathLike | None) -> Dataset:
        dataset = _without_unannotated(load_dataset(data, split, images), unannotated)
        return _readable(_select_classes(dataset, settings))

    training = []
    for position, source in enumerate(sources):
        available = list_splits(source)
        # SBD's own `val` is training data in the literature, less what VOC validates on.
        usual = (
            "trainval" if position and sbd.recognises(absolute(source)) else "train" if "train" in available else None
        )
        training.append(load(source, usual if split is None or position else split, None if position else images))
    origin = val_data or sources[0]
    available = list_splits(origin)
    if val_split is None and (val_data or (settings.holdout and training[0].split and "val" not in training[0].split)):
        val_split = next((name for name in ("val", "valid") if name in available and (val_data or name != split)), None)
    validation = None
    if val_data or val_split:
        validation = load(origin, val_split, None if val_data else images)
    elif settings.holdout and len(training[0].samples) > 1:
        first = training[0]
        held = seeded_share(first.samples, settings.holdout, seed)
        validation = _keep(first, [sample for sample in first.samples if sample.name in held])
        training[0] = _keep(first, [sample for sample in first.samples if sample.name not in held])
        log.info("holding out %d of the %d images for validation", len(held), len(first.samples))
    for position, dataset in enumerate(training):
        for other in [*filter(None, [validation]), *training[:position]]:
            dataset = _without_shared(dataset, other)
        if not dataset.samples:
            raise BoxsegError(
                f"{dataset.source}: no image is left to train on; all are in the validation set or the other data"
            )
        training[position] = dataset
    return training, validation


def _without_unannotated(dataset: Dataset, meaning: str | None) -> Dataset:
    if meaning not in (None, "negatives", "skip"):
        raise BoxsegError(f"--unannotated must be negatives or skip, not {meaning!r}")
    names = [sample.name for sample in dataset.samples if not sample.annotated]
    if meaning is None and len(names) > _UNANNOTATED_SHARE * len(dataset.samples):
        dataset.require_boxes()
        raise BoxsegError(
            f"{dataset.source}: {len(names)} of {len(dataset.samples)} images have no label file, such as {names[0]}. "
            "If they show no object, pass --unannotated negatives; if they are not annotated yet, --unannotated skip"
        )
    return _keep(dataset, [sample for sample in dataset.samples if sample.annotated or meaning != "skip"])


def _select_classes(dataset: Dataset, settings: DataSettings) -> Dataset:
    """The paper's use of COCO: some classes only, the images that show them, and no tiny objects."""
    if settings.classes is None and not settings.min_box_area:
        return dataset
    classes = ClassMap.numbered(settings.classes) if settings.classes else dataset.classes
    samples = []
    for sample in dataset.with_classes(classes).samples:
        boxes = tuple(replace(box, crowd=box.crowd or box.area <= settings.min_box_area) for box in sample.boxes)
        class_mask = sample.class_mask if classes.names == dataset.classes.names else None
        if not all(box.crowd for box in boxes):
            samples.append(replace(sample, boxes=boxes, class_mask=class_mask))
    if not samples:
        raise BoxsegError(f"{dataset.source}: no image has a box of the recipe's data.classes and data.min_box_area")
    return replace(dataset, classes=classes, samples=tuple(samples))


def _readable(dataset: Dataset) -> Dataset:
    """Decoding everything once keeps a damaged image from ending the run hours later."""

    def fault(sample: Sample) -> Problem | None:
        try:
            verify_image(sample.path)
        except ImageError as error:
            return Problem.of(sample.path, error)
        return None

    faults = list(map_cores(fault, dataset.samples))
    if problems := list(filter(None, faults)):
        log.warning(summarise(problems))
    kept = [sample for sample, problem in zip(dataset.samples, faults, strict=True) if not problem]
    return replace(dataset, samples=tuple(kept), problems=(*dataset.problems, *problems))


def _without_shared(dataset: Dataset, other: Dataset) -> Dataset:
    """Images are the same if their files are; SBD's are VOC's under the same names."""
    names = {sample.name for sample in other.samples} if {dataset.format, other.format} == {"SBD", "VOC"} else set()
    by_size = defaultdict(list)
    for sample in other.samples:
        by_size[sample.path.stat().st_size].append(sample.path)
    digests: dict[int, set[str]] = {}

    def shared(sample: Sample) -> bool:
        size = sample.path.stat().st_size
        if size in by_size and size not in digests:
            digests[size] = set(map(file_digest, by_size[size]))
        return sample.name in names or (size in digests and file_digest(sample.path) in digests[size])

    twice = {sample.name for sample in dataset.samples if shared(sample)}
    if twice:
        log.warning(
            "%d images of %s, such as %s, are also in %s (%s); they are left out here",
            len(twice), dataset.source, min(twice), other.source, other.selection,
        )  # fmt: skip
    return _keep(dataset, [sample for sample in dataset.samples if sample.name not in twice])


def fully_supervised(datasets: Sequence[Dataset], choice: float | str | None, seed: int) -> set[Path]:
    """The images that train on their true masks: a seeded share of the first data set, or those named in a file."""
    if choice is None:
        return set()
    if isinstance(choice, str):
        names = set(read_lines(Path(choice)))
        chosen = [s for data in datasets for s in data.samples if names & {s.name, s.path.name, s.path.stem}]
        if not chosen:
            raise BoxsegError(f"{choice}: names none of the training images")
        if len(chosen) < len(names):
            log.warning("%s: only %d of its %d names are training images", choice, len(chosen), len(names))
        return {sample.path for sample in chosen}
    if not 0 <= choice <= 1:
        raise BoxsegError(f"--true-masks must be a file of names or a share from 0 to 1, not {choice}")
    names = seeded_share(datasets[0].samples, choice, seed + 1)
    return {sample.path for sample in datasets[0].samples if sample.name in names}
