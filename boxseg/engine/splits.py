"""Which images train and which validate."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from boxseg.datamodules.formats import sbd
from boxseg.datamodules.formats.registry import absolute, list_splits, scan
from boxseg.engine.data import leave_out, load_dataset, log, seeded_choice, summarise
from boxseg.io.files import PathLike, file_digest, read_lines
from boxseg.io.images import verify_sample
from boxseg.io.processes import map_cores
from boxseg.structures.catalogue import Catalogue
from boxseg.structures.errors import BoxsegError, ImageError
from boxseg.structures.reading import Reading
from boxseg.structures.recipe import DataSettings
from boxseg.structures.records import ClassMap, Dataset, Problem, Sample
from boxseg.structures.splits import effective_roles, role, seeded_holdout

_UNANNOTATED_SHARE = 0.05  # above it, images with no label file are not taken for negatives unasked
Check = Callable[[Dataset], None]


def _keep(dataset: Dataset, samples: Sequence[Sample]) -> Dataset:
    return replace(dataset, samples=tuple(samples))


def seeded_share(samples: Sequence[Sample], share: float, seed: int) -> set[str]:
    """The names of a random share of the samples; at least one, if the share is not 0."""
    return seeded_choice(samples, max(round(share * len(samples)), int(share > 0)), seed)


@dataclass(frozen=True)
class Selection:
    """What `train` is told about its data."""

    sources: Sequence[PathLike]
    split: str | None = None
    val_split: str | None = None
    val_data: PathLike | None = None
    images: PathLike | None = None
    """Of the first source."""
    unannotated: str | None = None
    leave_out: PathLike | None = None
    """A file that lists the images that neither train nor validate."""
    reading: Reading = field(default_factory=Reading)


def _training_split(source: PathLike, reading: Reading, is_first: bool) -> str | None:
    """The one to read where none is named; None reads all images."""
    if not is_first and sbd.recognises(absolute(source)):
        return "trainval"  # SBD's own `val` is training data in the literature, less what VOC validates on
    available = list_splits(source, reading)
    return next((name for name in ("train", "trainval") if name in available), None)


def _part(dataset: Dataset, samples: Sequence[Sample], title: str) -> Dataset:
    return dataset if len(samples) == len(dataset.samples) else replace(_keep(dataset, samples), selection=title)


def _without_held_out(dataset: Dataset) -> Dataset:
    """Validation and test images never train unasked, unless they are all that the user has given."""
    roles = effective_roles({sample.split for sample in dataset.samples})
    samples = [sample for sample in dataset.samples if roles[sample.split] == "train"]
    if not samples and len({role(sample.split) for sample in dataset.samples}) > 1:
        raise BoxsegError(f"{dataset.source}: has only validation and test images; --split names those to train on")
    return _part(dataset, samples or dataset.samples, title=f"{dataset.selection}, less val and test")


def _validation_part(dataset: Dataset) -> Dataset | None:
    samples = [sample for sample in dataset.samples if role(sample.split) == "val"]
    return _part(dataset, samples, title="val") if samples else None


def _read_sets(selection: Selection, wants_validation: bool, check: Check) -> tuple[list[Dataset], Dataset | None]:
    """The training sets, and the validation set if the data has one. All show their images as the first one does."""
    reading, loaded = selection.reading, list[Dataset]()
    for position, source in enumerate(selection.sources):
        split = (None if position else selection.split) or _training_split(source, reading, is_first=not position)
        loaded.append(load_dataset(source, split, None if position else selection.images, reading=reading))
        check(loaded[-1])
        reading = reading.inheriting(loaded[-1].rendering)
    first = loaded[0]
    training = [
        dataset if (dataset is first and selection.split) or dataset.format == "SBD" else _without_held_out(dataset)
        for dataset in loaded
    ]
    origin, images = (selection.val_data, None) if selection.val_data else (selection.sources[0], selection.images)
    if selection.val_split:
        return training, load_dataset(origin, selection.val_split, images, reading=reading)
    trains_on_val = any(role(sample.split) == "val" for sample in training[0].samples)
    if not selection.val_data and (trains_on_val or not wants_validation):
        return training, None
    if "val" in list_splits(origin, reading):
        return training, load_dataset(origin, "val", images, reading=reading)
    if selection.val_data:
        whole = load_dataset(origin, reading=reading)
        return training, _validation_part(whole) or whole
    is_whole = first.split is None or bool(list_splits(origin, reading))
    return training, _validation_part(first if is_whole else load_dataset(origin, None, images, reading=reading))


def choose_images(
    selection: Selection, settings: DataSettings, seed: int, check: Check = lambda _: None
) -> tuple[list[Dataset], Dataset | None]:
    """The training sets, one for each source, and the validation set. No image is in two of them.

    `check` sees each source as it is read.
    """

    sets, named = _read_sets(selection, wants_validation=settings.holdout > 0, check=check)
    training = [_usable(dataset, selection, settings) for dataset in sets]
    validation = named and _usable(named, selection, settings)
    first = training[0]
    held = seeded_holdout((sample.name for sample in first.samples), settings.holdout, seed)
    if not validation and settings.holdout and held:
        validation = _keep(first, [sample for sample in first.samples if sample.name in held])
        training[0] = _keep(first, [sample for sample in first.samples if sample.name not in held])
        log.info("holding out %d of the %d images for validation", len(held), len(first.samples))
    if selection.leave_out:
        training, validation = _less_left_out(selection, training, validation)
    for position, dataset in enumerate(training):
        for other in [*filter(None, [validation]), *training[:position]]:
            dataset = _without_shared(dataset, other)
        if not dataset.samples:
            raise BoxsegError(
                f"{dataset.source}: no image is left to train on; "
                "all are left out, or in the validation set or the other data"
            )
        training[position] = dataset
    return training, validation


def _less_left_out(
    selection: Selection, training: list[Dataset], validation: Dataset | None
) -> tuple[list[Dataset], Dataset | None]:
    """The file comes from a report on all splits, so it may also name images of those that are not used."""
    assert selection.leave_out
    samples = [sample for dataset in filter(None, [*training, validation]) for sample in dataset.samples]
    for position, source in enumerate(selection.sources):
        samples += scan(source, None, None if position else selection.images, selection.reading).samples
    known = {(sample.name, sample.path): sample for sample in samples}.values()
    names = leave_out(selection.leave_out, known, owner=selection.sources[0])
    paths = {sample.path for sample in known if sample.name in names}

    def rest(dataset: Dataset) -> Dataset:
        return _keep(dataset, [sample for sample in dataset.samples if sample.path not in paths])

    kept = validation and rest(validation)
    return list(map(rest, training)), kept if kept and kept.samples else None


def choose_test_images(selection: Selection, settings: DataSettings, split: str | None) -> Dataset | None:
    """The named split of the first source, or else its split `test` if it has one."""
    source = selection.sources[0]
    if split is None and "test" not in list_splits(source, selection.reading):
        return None
    dataset = load_dataset(source, split or "test", selection.images, reading=selection.reading)
    return _usable(dataset, selection, settings)


def _usable(dataset: Dataset, selection: Selection, settings: DataSettings) -> Dataset:
    return _readable(_select_classes(_without_unannotated(dataset, selection.unannotated), settings))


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
        if settings.classes is None or not all(box.crowd for box in boxes):
            samples.append(replace(sample, boxes=boxes, class_mask=class_mask))
    if not any(sample.objects for sample in samples):
        raise BoxsegError(f"{dataset.source}: no image has a box of the recipe's data.classes and data.min_box_area")
    return replace(dataset, classes=classes, samples=tuple(samples))


def _readable(dataset: Dataset) -> Dataset:
    """Decoding everything once keeps a damaged image from ending the run hours later."""

    def fault(sample: Sample) -> Problem | None:
        try:
            verify_sample(sample)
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
        catalogue = Catalogue((sample for dataset in datasets for sample in dataset.samples), datasets[0].source)
        matches = [catalogue.matches(name) for name in names]
        chosen = [sample for found in matches for sample in found]
        if not chosen:
            raise BoxsegError(f"{choice}: names none of the training images")
        if not all(matches):
            log.warning("%s: only %d of its %d names are training images", choice, sum(map(bool, matches)), len(names))
        return {sample.path for sample in chosen}
    if not 0 <= choice <= 1:
        raise BoxsegError(f"--true-masks must be a file of names or a share from 0 to 1, not {choice}")
    names = seeded_share(datasets[0].samples, choice, seed + 1)
    return {sample.path for sample in datasets[0].samples if sample.name in names}
