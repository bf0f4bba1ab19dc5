"""Reading a data set in whichever format it is."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from boxseg.datamodules.formats.implied_splits import with_implied_splits
from boxseg.datamodules.formats.listing import Listing, Problems, Request, no_such_split
from boxseg.datamodules.formats.recognition import Known, candidates, unwrapped
from boxseg.datamodules.formats.samples import build_samples
from boxseg.io.files import PathLike, mentions, require_local
from boxseg.structures import limits
from boxseg.structures.errors import BoxsegError
from boxseg.structures.reading import Columns, Reading
from boxseg.structures.records import Dataset, Problem, Sample
from boxseg.structures.splits import same_split, split_name

_LABELS = rb'<bndbox|"coordinates"|"shapes"|^\W*\d+( [-\d.e]+){4}'  # unlike a caption or a camera's notes
_FEW_UNDECLARED = 0.05  # of the images, or up to three of them; with more, the list of classes is wrong
_SAME_BOX = 1.5  # pixels, by which two formats may differ


def absolute(path: PathLike) -> Path:
    """Links stay, because labels lie beside a link and not beside its target."""
    return Path(os.path.abspath(require_local(path).expanduser()))  # noqa: PTH100


def list_splits(data: PathLike, reading: Reading | None = None) -> list[str]:
    """Those that can be read on their own. Other formats tell each image's split once all are read."""
    path = unwrapped(absolute(data))
    likeliest, *_ = candidates(path, reading or Reading()).values()
    return list(likeliest.reader.splits(path))


def scan(
    data: PathLike, split: str | None = None, images: PathLike | None = None, reading: Reading | None = None
) -> Dataset:
    """Read a data set as far as it can be read. What is wrong with it is in `problems`."""
    source, root, reading = absolute(data), None if images is None else absolute(images), reading or Reading()
    if root and not root.is_dir():
        raise BoxsegError(f"{root}: --images must be a folder")
    path = unwrapped(source) if reading.reader is None else source
    formats = candidates(path, reading)
    first, *others = formats
    dataset = _read(formats[first], path, split, root, reading)
    for name in others:
        other = None
        with suppress(BoxsegError):  # then it is no reading
            other = _read(formats[name], path, split, root, reading)
        if not other or not _is_sound(other):
            continue
        if not any(sample.boxes for sample in dataset.samples) and not dataset.problems_of("error"):
            first, dataset = name, other
        elif not _agrees(other, dataset):
            cause = f"has labels in two formats, and they differ; choose --format {first} or --format {name}"
            dataset = replace(dataset, problems=(Problem("error", str(path), cause), *dataset.problems))
    return replace(dataset, source=source)


def _is_sound(dataset: Dataset) -> bool:
    """Whether it has boxes, and no fault but that labels in another format lie beside them."""
    faults = [problem for problem in dataset.problems_of("error") if "--format" not in problem.cause]
    return any(sample.boxes for sample in dataset.samples) and not faults


def _agrees(other: Dataset, dataset: Dataset) -> bool:
    """Whether `other` only repeats boxes of `dataset`, as a copy in a second format does."""
    own = {sample.path: sample for sample in dataset.samples}

    table = other.classes.indices_in(dataset.classes)
    is_named = not all(name.isdecimal() for name in other.classes.names)

    def repeats(sample: Sample) -> bool:
        twin = own.get(sample.path, replace(sample, boxes=()))
        labels = np.array([box.label for box in twin.objects])
        return all(
            (
                (abs(twin.corners - box.corners).max(1) <= _SAME_BOX) & ((labels == table[box.label]) | (not is_named))
            ).any()
            for box in sample.objects
        )

    return all(map(repeats, other.samples))


def _read(known: Known, path: Path, split: str | None, images: Path | None, reading: Reading) -> Dataset:
    problems = Problems()
    if reading.columns and not known.takes_columns:
        raise BoxsegError(f"{path}: is in the format {known.title}, which does not use --columns")
    request = Request(path, problems, images=images, columns=Columns.parse(reading.columns))
    if own := known.reader.splits(path):
        listing = known.reader.read(replace(request, split=split and _own_name(split, list(own), path)))
    else:
        listing = _chosen(with_implied_splits(known.reader.read(request), path, split), split, path)
    if len(listing.classes.names) > limits.CLASSES:
        raise BoxsegError(f"{path}: has {len(listing.classes.names):,} classes; the limit is {limits.CLASSES:,}")
    if problems.undeclared > max(3, _FEW_UNDECLARED * (len(listing.entries) + problems.undeclared)):
        cause = f"{problems.undeclared} images have a class that is not declared; is the list of classes the right one?"
        problems.add("error", path, cause)
    if not reading.format:
        _report_other_labels(listing, known.title, problems)
    samples = build_samples(listing, reading, problems)
    if not samples and not any(problem.severity == "error" for problem in problems):
        advice = "" if any(entry.path.exists() for entry in listing.entries) else "; --images DIR names the folder"
        problems.add("error", path, f"found no usable image in {listing.image_root}{advice}")
    return Dataset(
        source=path,
        format=known.title,
        split=split,
        selection=listing.selection,
        image_root=listing.image_root,
        classes=listing.classes,
        samples=samples,
        problems=tuple(problems),
        searched=listing.searched,
        has_ids=all(entry.id is not None for entry in listing.entries),
        other_ids=listing.stuff_ids,
        reading=reading,
        images_given=images is not None,
    )


def _own_name(split: str, available: list[str], path: Path) -> str:
    if (name := split.lower() if split.lower() in available else split_name(split)) not in available:
        raise no_such_split(path, split, (each for each in available if "/" not in each and "_" not in each))
    return name


def _chosen(listing: Listing, split: str | None, path: Path) -> Listing:
    if split is None:
        return listing
    entries = [entry for entry in listing.entries if same_split(entry.split, split)]
    if not entries:
        raise no_such_split(path, split, sorted({entry.split for entry in listing.entries if entry.split}))
    return replace(listing, entries=entries, selection=split)


def _report_other_labels(listing: Listing, title: str, problems: Problems) -> None:
    known = {problem.file for problem in problems} | {entry.origin for entry in listing.entries}
    for entry in (entry for entry in listing.entries if not entry.annotated):
        for other in (entry.path.with_suffix(suffix) for suffix in (".xml", ".txt", ".json")):
            if str(other) not in known and other.is_file() and mentions(other, _LABELS):
                cause = f"may be this image's labels, but the others are {title}"
                problems.add("error", other, f"{cause}; save all in one format, or choose one with --format")
