"""YOLO: one text file for each image, with or without a `data.yaml`."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from boxseg.core import limits
from boxseg.core.errors import BoxsegError, ImageError
from boxseg.core.files import is_ours, read_lines, read_text, read_yaml
from boxseg.core.images import list_files
from boxseg.core.records import Box, ClassMap
from boxseg.datamodules.formats.finder import ImageFinder
from boxseg.datamodules.formats.listing import Entry, Listing, Problems, no_such_split, number, split_name

_YAML = (".yaml", ".yml")
_SPLITS = ("train", "val", "valid", "test")
_POSE = "looks like pose data (a box, then keypoints); in data.yaml, declare `kpt_shape`, or else `task: segment`"
_NO_POSE = ("segment", "obb")
_IMAGE_FOLDERS = ("images", "JPEGImages")
_NAME_FILES = ("classes.txt", "labels/classes.txt", "obj.names", "images/classes.txt", "train/_darknet.labels")


@dataclass(frozen=True)
class _Layout:
    root: Path
    config: dict[str, Any]
    file: Path
    """The YAML file, or the folder where there is none."""


def _config_file(path: Path) -> Path | None:
    if path.is_file():
        return path if path.suffix.lower() in _YAML else None
    found = sorted(file for suffix in _YAML for file in path.glob(f"[!.]*{suffix}"))
    usual = [file for file in found if file.stem in ("data", "dataset")]
    return (usual or found)[0] if usual or len(found) == 1 else None


def recognises(path: Path) -> bool:
    if _config_file(path):
        return True
    if not path.is_dir():
        return False
    marks = [path / "labels", *(path / name for name in _NAME_FILES), *(path / s / "labels" for s in _SPLITS)]
    return any(mark.exists() and not is_ours(mark, path) for mark in marks) or any(
        _label_file(image).is_file() for image in list_files(path)
    )


def _layout(path: Path) -> _Layout:
    file = _config_file(path)
    if file is None:
        return _Layout(path, {}, path)
    config = read_yaml(file)
    if not isinstance(config, dict) or not any(key in config for key in ("names", *_SPLITS)):
        raise BoxsegError(f"{file}: not a YOLO data file: it has no `names`, `train` or `val`")
    # `path` often belongs to another machine, and then the data lies beside the file.
    stated = file.parent / str(config.get("path", "")).replace("\\", "/")
    return _Layout(Path(os.path.normpath(stated)) if stated.is_dir() else file.parent, config, file)


def _locate(layout: _Layout, written: str, base: Path) -> Path:
    """The longest tail of a written path that exists: Roboflow writes `../train/images` for `train/images`."""
    path = Path(written.replace("\\", "/"))
    # A tail keeps the split's name, or a missing `test/images` would become `images`.
    last = next((k for k, part in reversed(list(enumerate(path.parts))) if part in _SPLITS), len(path.parts) - 1)
    tails = [Path(*path.parts[start:]) for start in range(1, last + 1)]
    options = [*tails[:1] * (path.parts[:1] == ("..",)), path, *tails]
    candidates = [root / option for option in options for root in (base, layout.root)]
    # An export without images has their label files alone.
    found = chain(
        filter(Path.exists, candidates), (each for each in candidates if each.suffix and _label_file(each).is_file())
    )
    return Path(os.path.normpath(next(found, base / options[0])))


def _sources(layout: _Layout) -> dict[str, list[Path]]:
    """Split names to their image folders or list files."""
    found, stated_splits = {}, {split_name(key): value for key, value in layout.config.items()}
    if (layout.root / "obj.data").is_file():  # Darknet's layout, which CVAT writes
        stated_splits |= {
            split_name(file.stem): file.name
            for file in sorted(layout.root.glob("[!.]*.txt"))
            if (layout.root / f"obj_{file.stem}_data").is_dir()
        }
    lists = (
        key
        for key, value in stated_splits.items()
        if key != "names" and isinstance(value, str) and value.endswith(".txt")
    )
    for split in dict.fromkeys([*_SPLITS, *lists]):  # CVAT's subsets may have any name
        stated = stated_splits.get(split)
        if stated and stated not in ("null", "~"):
            items = stated if isinstance(stated, list) else [stated]
            found[split] = [_locate(layout, str(item), layout.root) for item in items]
    for split in () if found else _SPLITS:
        darknet = [layout.root / split] * (layout.root / split / "_darknet.labels").is_file()  # Roboflow's
        for folder in (*darknet, layout.root / "images" / split, layout.root / split / "images"):
            if folder.is_dir() and not is_ours(folder, layout.root):
                found[split] = [folder]
    return found


def splits(path: Path) -> dict[str, Path]:
    return {name: sources[0] for name, sources in _sources(_layout(path)).items()}


def _label_file(image: Path) -> Path:
    """Beside the image, unless the last `images` in its path has a `labels` twin."""
    parts, beside = image.parts, image.with_suffix(".txt")
    at = max((k for k, part in enumerate(parts[:-1]) if part in _IMAGE_FOLDERS), default=None)
    if at is None:
        return beside
    twin = Path(*parts[:at], "labels", *parts[at + 1 :]).with_suffix(".txt")
    return beside if beside.is_file() and not twin.is_file() else twin


def read(path: Path, split: str | None, images: Path | None, problems: Problems) -> Listing:
    layout = _layout(path)
    sources = _sources(layout)
    if split is not None and split not in sources:
        raise no_such_split(layout.file, split, sources)
    sources = sources or {
        "": [
            next(
                (f for f in map(layout.root.joinpath, _IMAGE_FOLDERS) if f.is_dir() and not is_ours(f, layout.root)),
                layout.root,
            )
        ]
    }
    everything = [source for items in sources.values() for source in items]
    root = Path(os.path.commonpath([layout.root if item.suffix == ".txt" else item for item in everything]))

    files: dict[Path, Path] = {}  # image to label file
    split_of = {source: name for name, items in reversed(sources.items()) for source in items}
    splits_of_images: dict[Path, str] = {}
    find, label_folders = images and ImageFinder(images), []
    for source in dict.fromkeys(everything if split is None else sources[split]):
        if source.is_file():
            listed = [_locate(layout, line, source.parent) for line in read_lines(source)]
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
            label = _label_file(image)
            if images and not label.is_file() and image.is_relative_to(layout.root):
                label = layout.root / "labels" / image.relative_to(root).with_suffix(".txt")
            image = images / os.path.relpath(image, root) if images else image
            if find and not image.is_file():
                with suppress(ImageError):
                    image = find(image.name)
            files[image] = label
            splits_of_images.setdefault(image, split_of[source])
        if not source.is_file():
            label_folders += [_label_file(source / "any").parent, source]
    _report_orphans(label_folders, set(files.values()), problems)

    name_files = sorted(filter(Path.is_file, {label.parent / "classes.txt" for label in files.values()}))
    if not layout.config.get("names") and len({tuple(read_lines(file)) for file in name_files}) > 1:
        raise BoxsegError(f"{', '.join(map(str, name_files[:3]))}: list different classes, so one number means several")
    names = _names(layout, name_files)
    labels = {id: index for index, id in enumerate(names, 1)}
    entries = []
    long_rows: list[list[float]] = []
    for image, label in files.items():
        entry = Entry(
            image, str(label), relative=True, annotated=label.is_file(), split=splits_of_images[image] or None
        )
        with problems.at(label):
            for line, text in enumerate(read_text(label).splitlines() if entry.annotated else (), 1):
                with problems.at(f"{label}, line {line}"):
                    if row := text.partition("#")[0].split():
                        entry.boxes.append(_box(row, labels, layout.config))
        long_rows += [box.truth[0] + [box.score] * (box.score is not None) for box in entry.boxes if box.truth]
        entries.append(entry)
    if (
        len(long_rows) >= 3
        and layout.config.get("task") not in _NO_POSE
        and len(set(map(len, long_rows))) == 1
        and sum(map(_keypoints_fit, long_rows)) > 0.8 * len(long_rows)
    ):
        problems.add("error", layout.file, _POSE)
    if any(box.score is not None and not box.truth for entry in entries for box in entry.boxes):
        problems.add(
            "note", layout.file, "a sixth column is read as a score; a turned box must be given by its corners"
        )
    if not names:
        names = {id: str(id) for id in range(max((b.label for e in entries for b in e.boxes), default=0))}
    searched = ", ".join(sorted({str(label.parent) for label in files.values()})[:3]) or str(root)
    classes = ClassMap(tuple(names.values()), tuple(names))
    return Listing(images or root, classes, entries, searched, split or "all images")


def _report_orphans(folders: list[Path], used: set[Path], problems: Problems) -> None:
    for file in sorted({file for folder in folders for file in list_files(folder, {".txt"})} - used):
        with file.open("rb") as lines:
            if re.match(rb"\W*\d+(\s+[-\d.,e]+){4}", lines.readline(4096)):
                problems.add("image skipped", file, "there is no image for this label file")


def _names(layout: _Layout, beside_labels: list[Path]) -> dict[int, str]:
    names = layout.config.get("names")
    if not names:
        file = next(filter(Path.is_file, [*(layout.root / name for name in _NAME_FILES), *beside_labels]), None)
        names = [line.strip() for line in read_text(file).rstrip().splitlines()] if file else []
    if isinstance(names, list):
        names = {str(id): name for id, name in enumerate(names)}
    if not isinstance(names, dict) or not all(id.isdecimal() and isinstance(n, str) for id, n in names.items()):
        raise BoxsegError(f"{layout.file}: `names` must be a list of names, or a map from numbers to names")
    return dict(sorted((int(id), name.strip()) for id, name in names.items()))


def _box(row: list[str], labels: dict[int, int], config: dict[str, Any]) -> Box:
    """A box row, with or without a score or keypoints, or a polygon row (which a rotated box also is)."""
    id, *values = (number(text.replace(",", "."), f"column {k}") for k, text in enumerate(row, 1))
    if not id.is_integer() or not 0 <= id < limits.CLASSES or (labels and id not in labels):
        raise BoxsegError(f"the class {row[0]} is not among the data set's class numbers")
    label = labels[int(id)] if labels else int(id) + 1
    if len(values) < 4:
        raise BoxsegError(f"has {len(row)} columns; a box is `class x_centre y_centre width height`")
    if "kpt_shape" in config:
        values = values[:4]
    elif config.get("task") not in _NO_POSE and _looks_like_pose(values):
        raise BoxsegError(_POSE)
    score = values.pop() if len(values) % 2 else None
    if max(values) > 2:
        raise BoxsegError(f"has the value {max(values):g}; YOLO's coordinates are shares of the image, 0 to 1")
    if score is not None and not 0 <= score <= 1:
        raise BoxsegError(f"ends with {score:g}, which is no score; rotated boxes must be given by their corners")
    if len(values) == 4:
        x, y, w, h = values
        return Box((x - w / 2, y - h / 2, x + w / 2, y + h / 2), label, score=score)
    xs, ys = values[::2], values[1::2]
    return Box((min(xs), min(ys), max(xs), max(ys)), label, score=score, truth=[values])


def _keypoints_fit(values: list[float]) -> bool:
    """Whether a row can be a box in the image, and then pairs or triples that lie in it (0 0 is unseen)."""
    (x, y, w, h), points = values[:4], values[4:]
    if len(points) == 4 and max(abs(x + points[0] - w - points[2]), abs(y + points[1] - h - points[3])) < 0.002:
        return False  # the corners of a turned box
    if not points or w / 2 > min(x, 1 - x) + 0.01 or h / 2 > min(y, 1 - y) + 0.01:
        return False
    return any(
        all(
            abs(px - x) <= 0.6 * w and abs(py - y) <= 0.6 * h
            for px, py in zip(points[::size], points[1::size], strict=True)
            if px or py
        )
        for size in (2, 3)
        if len(points) % size == 0
    )


def _looks_like_pose(values: list[float]) -> bool:
    """What one row can show; a small polygon in the middle of an image fits as keypoints too."""
    flags = values[6::3]
    if len(values) % 3 == 1 and flags and set(flags) <= {0, 1, 2} and (2 in flags or len(flags) > 1 or len(values) % 2):
        return True
    if len(values) < 10 or not _keypoints_fit(values):
        return False
    # Read as a polygon, (w, h) would be a vertex. In a real polygon it lies near the others.
    w, h, xs, ys = values[2], values[3], [values[0], *values[4:-1:2]], [values[1], *values[5::2]]
    reach = max(max(xs) - min(xs), max(ys) - min(ys))
    return len(values) % 2 == 1 or max(min(xs) - w, w - max(xs), min(ys) - h, h - max(ys)) > reach / 2
