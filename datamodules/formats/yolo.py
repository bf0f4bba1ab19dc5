"""YOLO: one text file for each image, with or without a `data.yaml`."""

import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from boxseg.datamodules.formats.finder import ImageFinder
from boxseg.datamodules.formats.listing import Entry, Listing, Problems, Request
from boxseg.datamodules.formats.yolo_layout import (
    IMAGE_FOLDERS,
    NAME_FILES,
    SPLITS,
    Layout,
    class_names,
    config_file,
    label_file,
    locate,
    read_layout,
    split_sources,
)
from boxseg.datamodules.formats.yolo_rows import POSE, Rows, are_keypoints, split_rows
from boxseg.io.files import is_ours, mentions, read_lines, read_text
from boxseg.io.images import list_files
from boxseg.structures.errors import BoxsegError, ImageError
from boxseg.structures.records import Box, ClassMap
from boxseg.structures.suffixes import SUFFIXES


def recognises(path: Path) -> bool:
    if config_file(path):
        return True
    if not path.is_dir():
        return False
    marks = [path / "labels", *(path / name for name in NAME_FILES), *(path / s / "labels" for s in SPLITS)]
    return (
        any(mark.exists() and not is_ours(mark, path) for mark in marks)
        or any(label_file(image).is_file() for image in list_files(path))
        or _has_only_rows(path)
    )


def _has_only_rows(folder: Path) -> bool:
    """Whether it is a folder of label files whose images are elsewhere."""
    return any(map(_is_label_file, list_files(folder, {".txt"})[:20])) and not list_files(folder)


def _is_label_file(file: Path) -> bool:
    return mentions(file, rb"^\W*\d+(\s+[-\d.,e]+){4}")


def splits(path: Path) -> dict[str, Path]:
    return {name: sources[0] for name, sources in split_sources(read_layout(path)).items()}


def _label_files(
    layout: Layout, split: str | None, images: Path | None, problems: Problems
) -> tuple[Path, dict[Path, Path], dict[Path, str]]:
    """The image root, each image's label file, and each image's split."""
    sources = split_sources(layout)
    if images and not sources and _has_only_rows(layout.root):
        return images, _labels_by_name(layout.root, images, problems), {}
    usual = (folder for folder in map(layout.root.joinpath, IMAGE_FOLDERS) if folder.is_dir())
    sources = sources or {"": [next((folder for folder in usual if not is_ours(folder, layout.root)), layout.root)]}
    everything = [source for items in sources.values() for source in items]
    root = Path(os.path.commonpath([_folder_of(item, layout) for item in everything]))

    files: dict[Path, Path] = {}
    split_of = {source: name for name, items in reversed(sources.items()) for source in items}
    splits_of_images: dict[Path, str] = {}
    find, label_folders, missing = images and ImageFinder(images), [], []
    for source in dict.fromkeys(everything if split is None else sources[split]):
        if source.suffix.lower() in SUFFIXES:
            listed = [source]
        elif source.is_file():
            listed = [locate(layout, line, source.parent) for line in read_lines(source)]
        elif images:
            moved = images / source.relative_to(root)
            listed = [source / file.relative_to(moved) for file in list_files(moved)]
        elif source.is_dir():
            listed = list_files(source)
        else:
            missing.append(source)
            continue
        nested = [other for other in everything if other != source and other.is_relative_to(source)]  # as `images/val`
        for image in listed:
            label = label_file(image)
            inner = next((split_of[folder] for folder in nested if image.is_relative_to(folder)), None)
            if images and not label.is_file() and image.is_relative_to(layout.root):
                label = layout.root / "labels" / image.relative_to(root).with_suffix(".txt")
            image = images / os.path.relpath(image, root) if images else image
            if find and not image.is_file():
                with suppress(ImageError):
                    image = find(image.name)
            files[image] = label
            splits_of_images.setdefault(image, inner or split_of[source])
        if not source.is_file() and source.suffix.lower() not in SUFFIXES:
            label_folders += [label_file(source / "any").parent, source]
    _report_missing(layout, missing, files if split is None else {}, problems)
    _report_orphans(label_folders, set(files.values()), problems)
    return images or root, files, splits_of_images


def _folder_of(source: Path, layout: Layout) -> Path:
    """The folder that holds the images of a split's folder, list file or single image."""
    return layout.root if source.suffix == ".txt" else source.parent if source.suffix.lower() in SUFFIXES else source


def _labels_by_name(labels: Path, images: Path, problems: Problems) -> dict[Path, Path]:
    """Each image's label file, from two folders that are laid out alike or hold each name once."""
    files = {image: labels / image.relative_to(images).with_suffix(".txt") for image in list_files(images)}
    find = ImageFinder(images)
    for file in filter(_is_label_file, sorted(set(list_files(labels, {".txt"})) - set(files.values()))):
        with problems.at(file):
            files[find(file.stem)] = file
    return files


def _report_missing(layout: Layout, missing: list[Path], found: Collection[Path], problems: Problems) -> None:
    """Exports name a `test` that they lack. But where labelled images lie unused, a split may have been renamed."""
    others = (image for image in list_files(layout.root) if image not in found) if missing and found else ()
    unused = next((image for image in others if label_file(image).is_file()), None)
    for source in missing:
        cause = f"it names {source}, which does not exist"
        if unused:
            problems.add("error", layout.file, f"{cause}, and no split has {unused.parent}; was it renamed?")
        else:
            problems.add("note" if found else "error", layout.file, f"{cause}; --images DIR overrides it")


def read(request: Request) -> Listing:
    split, problems, layout = request.split, request.problems, read_layout(request.path)
    root, files, splits_of_images = _label_files(layout, split, request.images, problems)
    name_files = sorted(filter(Path.is_file, {label.parent / "classes.txt" for label in files.values()}))
    if not layout.config.get("names") and len({tuple(read_lines(file)) for file in name_files}) > 1:
        raise BoxsegError(f"{', '.join(map(str, name_files[:3]))}: list different classes, so one number means several")
    names = class_names(layout, name_files)
    labels = {id: index for index, id in enumerate(names, 1)}
    texts = {}
    for label in filter(Path.is_file, files.values()):
        with problems.at(label):
            texts[label] = read_text(label)
    rows = Rows.of(texts.values(), layout.config, request.columns)
    entries = []
    for image, label in files.items():
        with problems.at(label):
            boxes = list(_boxes(label, texts.get(label, ""), rows, labels, image, problems))
            entry = Entry(image, str(label), boxes, relative=True, annotated=label.is_file())
            entries.append(replace(entry, split=splits_of_images.get(image) or None))
    if are_keypoints((box for entry in entries for box in entry.boxes), layout.config):
        problems.add("error", layout.file, POSE)
    if rows.note:
        problems.add("note", layout.file, rows.note)
    if not names:
        problems.add(
            "note", layout.file, "found no class names, as in data.yaml or classes.txt, so numbers are the names"
        )
        names = {id: str(id) for id in range(max((b.label for e in entries for b in e.boxes), default=0))}
    searched = ", ".join(sorted({str(label.parent) for label in files.values()})[:3]) or str(root)
    classes = ClassMap(tuple(names.values()), tuple(names))
    return Listing(root, classes, entries, searched, split or "all images")


def _boxes(
    label: Path, text: str, rows: Rows, labels: dict[int, int], image: Path, problems: Problems
) -> Iterator[Box]:
    """A row that cannot be read is an error, but one of an undeclared class only costs its image."""
    for line, row in split_rows(text):
        try:
            yield rows.read(row, labels, image)
        except ImageError as error:
            raise type(error)(f"line {line}: {error}, so {image.name} is skipped") from error
        except BoxsegError as error:
            problems.add("error", f"{label}, line {line}", str(error))


def _report_orphans(folders: list[Path], used: set[Path], problems: Problems) -> None:
    for file in sorted({file for folder in folders for file in list_files(folder, {".txt"})} - used):
        if _is_label_file(file):
            problems.add("image skipped", file, "there is no image for this label file")
