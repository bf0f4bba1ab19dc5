"""YOLO: one text file for each image, with or without a `data.yaml`."""

import os
import re
from contextlib import suppress
from pathlib import Path

from boxseg.core.errors import BoxsegError, ImageError
from boxseg.core.files import is_ours, read_lines, read_text
from boxseg.core.images import list_files
from boxseg.core.records import ClassMap
from boxseg.datamodules.formats.finder import ImageFinder
from boxseg.datamodules.formats.listing import Entry, Listing, Problems, no_such_split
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
from boxseg.datamodules.formats.yolo_rows import POSE, are_keypoints, read_row


def recognises(path: Path) -> bool:
    if config_file(path):
        return True
    if not path.is_dir():
        return False
    marks = [path / "labels", *(path / name for name in NAME_FILES), *(path / s / "labels" for s in SPLITS)]
    return any(mark.exists() and not is_ours(mark, path) for mark in marks) or any(
        label_file(image).is_file() for image in list_files(path)
    )


def splits(path: Path) -> dict[str, Path]:
    return {name: sources[0] for name, sources in split_sources(read_layout(path)).items()}


def _label_files(
    layout: Layout, split: str | None, images: Path | None, problems: Problems
) -> tuple[Path, dict[Path, Path], dict[Path, str]]:
    """The image root, each image's label file, and each image's split."""
    sources = split_sources(layout)
    if split is not None and split not in sources:
        raise no_such_split(layout.file, split, sources)
    usual = (folder for folder in map(layout.root.joinpath, IMAGE_FOLDERS) if folder.is_dir())
    sources = sources or {"": [next((folder for folder in usual if not is_ours(folder, layout.root)), layout.root)]}
    everything = [source for items in sources.values() for source in items]
    root = Path(os.path.commonpath([layout.root if item.suffix == ".txt" else item for item in everything]))

    files: dict[Path, Path] = {}
    split_of = {source: name for name, items in reversed(sources.items()) for source in items}
    splits_of_images: dict[Path, str] = {}
    find, label_folders = images and ImageFinder(images), []
    for source in dict.fromkeys(everything if split is None else sources[split]):
        if source.is_file():
            listed = [locate(layout, line, source.parent) for line in read_lines(source)]
        elif images:
            moved = images / source.relative_to(root)
            listed = [source / file.relative_to(moved) for file in list_files(moved)]
        elif source.is_dir():
            listed = list_files(source)
        else:
            severity = "note" if split is None and any(item.exists() for item in everything) else "error"
            problems.add(severity, layout.file, f"it names {source}, which does not exist; --images DIR overrides it")  # type: ignore[arg-type]
            continue
        for image in listed:
            label = label_file(image)
            if images and not label.is_file() and image.is_relative_to(layout.root):
                label = layout.root / "labels" / image.relative_to(root).with_suffix(".txt")
            image = images / os.path.relpath(image, root) if images else image
            if find and not image.is_file():
                with suppress(ImageError):
                    image = find(image.name)
            files[image] = label
            splits_of_images.setdefault(image, split_of[source])
        if not source.is_file():
            label_folders += [label_file(source / "any").parent, source]
    _report_orphans(label_folders, set(files.values()), problems)
    return images or root, files, splits_of_images


def read(path: Path, split: str | None, images: Path | None, problems: Problems) -> Listing:
    layout = read_layout(path)
    root, files, splits_of_images = _label_files(layout, split, images, problems)
    name_files = sorted(filter(Path.is_file, {label.parent / "classes.txt" for label in files.values()}))
    if not layout.config.get("names") and len({tuple(read_lines(file)) for file in name_files}) > 1:
        raise BoxsegError(f"{', '.join(map(str, name_files[:3]))}: list different classes, so one number means several")
    names = class_names(layout, name_files)
    labels = {id: index for index, id in enumerate(names, 1)}
    entries = []
    for image, label in files.items():
        entry = Entry(
            image, str(label), relative=True, annotated=label.is_file(), split=splits_of_images[image] or None
        )
        with problems.at(label):
            for line, text in enumerate(read_text(label).splitlines() if entry.annotated else (), 1):
                with problems.at(f"{label}, line {line}"):
                    if row := text.partition("#")[0].split():
                        entry.boxes.append(read_row(row, labels, layout.config))
        entries.append(entry)
    if are_keypoints((box for entry in entries for box in entry.boxes), layout.config):
        problems.add("error", layout.file, POSE)
    if any(box.score is not None and not box.truth for entry in entries for box in entry.boxes):
        problems.add(
            "note", layout.file, "a sixth column is read as a score; a turned box must be given by its corners"
        )
    if not names:
        names = {id: str(id) for id in range(max((b.label for e in entries for b in e.boxes), default=0))}
    searched = ", ".join(sorted({str(label.parent) for label in files.values()})[:3]) or str(root)
    classes = ClassMap(tuple(names.values()), tuple(names))
    return Listing(root, classes, entries, searched, split or "all images")


def _report_orphans(folders: list[Path], used: set[Path], problems: Problems) -> None:
    for file in sorted({file for folder in folders for file in list_files(folder, {".txt"})} - used):
        with file.open("rb") as lines:
            if re.match(rb"\W*\d+(\s+[-\d.,e]+){4}", lines.readline(4096)):
                problems.add("image skipped", file, "there is no image for this label file")
