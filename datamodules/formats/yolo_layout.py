"""Where a YOLO data set keeps its images, label files and class names."""

import os
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from boxseg.io.files import is_ours, mentions, read_text, read_yaml
from boxseg.structures.errors import BoxsegError
from boxseg.structures.splits import ROLES, split_name

_YAML = (".yaml", ".yml")
SPLITS = ("train", "val", "valid", "test")
IMAGE_FOLDERS = ("images", "JPEGImages")
LABEL_FOLDERS = ("labels", "annotations", "Annotations", "Labels")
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
    found = sorted(file for suffix in _YAML for file in path.glob(f"[!.]*{suffix}") if file.is_file())
    usual = [file for file in found if file.stem in ("data", "dataset")]
    described = usual or [file for file in found if mentions(file, rb"(?m)^(\xef\xbb\xbf)?\W?(names|train)\W?:")]
    if len(described) > 1 and len({str(_config(file).get("names")) for file in described}) > 1:
        raise BoxsegError(
            f"{path}: {described[0].name} and {described[1].name} name other classes; give one as the data"
        )
    return next(iter(described), None)


def _config(file: Path) -> dict[str, Any]:
    config = read_yaml(file)
    if not isinstance(config, dict) or not any(key in config for key in ("names", *SPLITS)):
        raise BoxsegError(f"{file}: not a YOLO data file: it has no `names`, `train` or `val`")
    return config


def read_layout(path: Path) -> Layout:
    file = config_file(path)
    if file is None:
        return Layout(path, {}, path)
    config = _config(file)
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
    on_disk = _split_folders(layout.root)
    for split in dict.fromkeys([*ROLES, *lists]):  # CVAT's subsets may have any name
        stated = stated_splits.get(split)
        if stated and stated not in ("null", "~"):
            items = stated if isinstance(stated, list) else [stated]
            found[split] = [locate(layout, str(item), layout.root) for item in items]
            if split in on_disk and not any(map(Path.exists, found[split])):  # it was renamed or moved
                found[split] = on_disk[split]
    return found or on_disk


def _split_folders(root: Path) -> dict[str, list[Path]]:
    """The image folders whose names say their split: `images/val`, `valid/images`, or Darknet's flat `valid`."""
    found: dict[str, list[Path]] = {}
    for folder in sorted([*root.glob("*/"), *root.glob("images/*/")]):
        if (name := split_name(folder.name)) in ROLES and folder.is_dir() and not is_ours(folder, root):
            is_flat = folder.parent != root or any(folder.glob("*.txt")) or (folder / "_darknet.labels").exists()
            if (folder / "images").is_dir() or is_flat:
                found.setdefault(name, []).append(folder / "images" if (folder / "images").is_dir() else folder)
    return dict(sorted(found.items(), key=lambda pair: ROLES.index(pair[0])))


def label_file(image: Path) -> Path:
    """Beside the image, unless the last `images` in its path has a twin such as `labels`."""
    parts, beside = image.parts, image.with_suffix(".txt")
    at = max((k for k, part in enumerate(parts[:-1]) if part in IMAGE_FOLDERS), default=None)
    if at is None:
        return beside
    usual = Path(*parts[:at], LABEL_FOLDERS[0], *parts[at + 1 :]).with_suffix(".txt")
    others = (Path(*parts[:at], name, *parts[at + 1 :]).with_suffix(".txt") for name in LABEL_FOLDERS[1:])
    return next(filter(Path.is_file, chain([usual, beside], others)), usual)


def class_names(layout: Layout, beside_labels: list[Path]) -> dict[int, str]:
    names = layout.config.get("names")
    if not names:
        file = next(
            filter(
                Path.is_file,
                [
                    *(layout.root / name for name in NAME_FILES),
                    *sorted(layout.root.glob("[!.]*.names")),
                    *beside_labels,
                ],
            ),
            None,
        )
        names = [line.strip() for line in read_text(file).rstrip().splitlines()] if file else []
    if isinstance(names, list):
        names = {str(id): name for id, name in enumerate(names)}
    if not isinstance(names, dict) or not all(id.isdecimal() and isinstance(n, str) for id, n in names.items()):
        raise BoxsegError(f"{layout.file}: `names` must be a list of names, or a map from numbers to names")
    return dict(sorted((int(id), name.strip()) for id, name in names.items()))
