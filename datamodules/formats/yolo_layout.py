"""Where a YOLO data set keeps its images, label files and class names."""

import os
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from boxseg.core.errors import BoxsegError
from boxseg.core.files import is_ours, read_text, read_yaml
from boxseg.datamodules.formats.listing import split_name

_YAML = (".yaml", ".yml")
SPLITS = ("train", "val", "valid", "test")
IMAGE_FOLDERS = ("images", "JPEGImages")
NAME_FILES = ("classes.txt", "labels/classes.txt", "obj.names", "images/classes.txt", "train/_darknet.labels")


@dataclass(frozen=True)
class Layout:
    root: Path
    config: dict[str, Any]
    file: Path
    """The YAML file, or the folder where there is none."""


def config_file(path: Path) -> Path | None:
    if path.is_file():
        return path if path.suffix.lower() in _YAML else None
    found = sorted(file for suffix in _YAML for file in path.glob(f"[!.]*{suffix}"))
    usual = [file for file in found if file.stem in ("data", "dataset")]
    return (usual or found)[0] if usual or len(found) == 1 else None


def read_layout(path: Path) -> Layout:
    file = config_file(path)
    if file is None:
        return Layout(path, {}, path)
    config = read_yaml(file)
    if not isinstance(config, dict) or not any(key in config for key in ("names", *SPLITS)):
        raise BoxsegError(f"{file}: not a YOLO data file: it has no `names`, `train` or `val`")
    # `path` often belongs to another machine, and then the data lies beside the file.
    stated = file.parent / str(config.get("path", "")).replace("\\", "/")
    return Layout(Path(os.path.normpath(stated)) if stated.is_dir() else file.parent, config, file)


def locate(layout: Layout, written: str, base: Path) -> Path:
    """The longest tail of a written path that exists: Roboflow writes `../train/images` for `train/images`."""
    path = Path(written.replace("\\", "/"))
    # A tail keeps the split's name, or a missing `test/images` would become `images`.
    last = next((k for k, part in reversed(list(enumerate(path.parts))) if part in SPLITS), len(path.parts) - 1)
    tails = [Path(*path.parts[start:]) for start in range(1, last + 1)]
    options = [*tails[:1] * (path.parts[:1] == ("..",)), path, *tails]
    candidates = [root / option for option in options for root in (base, layout.root)]
    # An export without images has their label files alone.
    found = chain(
        filter(Path.exists, candidates), (each for each in candidates if each.suffix and label_file(each).is_file())
    )
    return Path(os.path.normpath(next(found, base / options[0])))


def split_sources(layout: Layout) -> dict[str, list[Path]]:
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
    for split in dict.fromkeys([*SPLITS, *lists]):  # CVAT's subsets may have any name
        stated = stated_splits.get(split)
        if stated and stated not in ("null", "~"):
            items = stated if isinstance(stated, list) else [stated]
            found[split] = [locate(layout, str(item), layout.root) for item in items]
    for split in () if found else SPLITS:
        darknet = [layout.root / split] * (layout.root / split / "_darknet.labels").is_file()  # Roboflow's
        for folder in (*darknet, layout.root / "images" / split, layout.root / split / "images"):
            if folder.is_dir() and not is_ours(folder, layout.root):
                found[split] = [folder]
    return found


def label_file(image: Path) -> Path:
    """Beside the image, unless the last `images` in its path has a `labels` twin."""
    parts, beside = image.parts, image.with_suffix(".txt")
    at = max((k for k, part in enumerate(parts[:-1]) if part in IMAGE_FOLDERS), default=None)
    if at is None:
        return beside
    twin = Path(*parts[:at], "labels", *parts[at + 1 :]).with_suffix(".txt")
    return beside if beside.is_file() and not twin.is_file() else twin


def class_names(layout: Layout, beside_labels: list[Path]) -> dict[int, str]:
    names = layout.config.get("names")
    if not names:
        file = next(filter(Path.is_file, [*(layout.root / name for name in NAME_FILES), *beside_labels]), None)
        names = [line.strip() for line in read_text(file).rstrip().splitlines()] if file else []
    if isinstance(names, list):
        names = {str(id): name for id, name in enumerate(names)}
    if not isinstance(names, dict) or not all(id.isdecimal() and isinstance(n, str) for id, n in names.items()):
        raise BoxsegError(f"{layout.file}: `names` must be a list of names, or a map from numbers to names")
    return dict(sorted((int(id), name.strip()) for id, name in names.items()))
