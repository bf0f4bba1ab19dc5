"""The splits of a format that names none: from lists beside the data, the images' folders, or a file's own name."""

from collections import defaultdict
from pathlib import Path, PurePosixPath

from boxseg.datamodules.formats.listing import Entry, Listing
from boxseg.io.files import read_lines
from boxseg.structures.splits import ROLES, role, split_in, split_name

_RANKS = ("trainval", *ROLES)  # of two lists that name an image, the later wins


def _by_lists(entries: list[Entry], top: Path) -> dict[Path, str]:
    """Darknet and KITTI keep a `train.txt` and a `val.txt`, whose lines are images' paths or names."""
    lists = [
        file for folder in (top, top / "ImageSets") for file in folder.glob("*.txt") if split_name(file.stem) in _RANKS
    ]
    by_stem, found = defaultdict(list), {}
    for entry in entries if lists else ():
        by_stem[entry.path.stem].append(entry.path)
    for file in sorted(lists, key=lambda file: _RANKS.index(split_name(file.stem))):
        for written in (PurePosixPath(line.replace("\\", "/")) for line in read_lines(file)):
            images = by_stem.get(written.stem) or by_stem.get(written.name, [])
            if (
                len(images := [path for path in images if len(images) == 1 or path.parent.name == written.parent.name])
                == 1
            ):
                found[images[0]] = str(role(file.stem))
    return found


def _by_folders(entries: list[Entry], top: Path) -> dict[Path, str | None]:
    """Each image folder's split. A word such as `train` may be a class, so it counts beside another split only."""
    parts = {
        folder: folder.relative_to(top).parts if folder.is_relative_to(top) else ()
        for folder in {entry.path.parent for entry in entries}
    }
    worded = {folder: next(filter(None, map(role, names)), None) for folder, names in parts.items()}
    if len(set(worded.values()) - {None}) > 1:
        return worded
    exact = {folder: next((n for n in map(split_name, names) if n in ROLES), None) for folder, names in parts.items()}
    return {} if set(exact.values()) == {None, "train"} else exact


def _of_file(file: Path, asked: str | None) -> str | None:
    """What an annotation file's name says. A lone `test.csv` may be anything, so that needs a witness."""
    own, folder = split_in(file.stem), split_name(file.parent.name)
    if own and (asked or file.stem.startswith("instances_")):
        return own
    if own and own != "train" and any(split_in(other.stem) == "train" for other in file.parent.glob(f"*{file.suffix}")):
        return own
    if not own and folder in ROLES and (asked or (file.parent.parent / "train" / file.name).exists()):
        return folder
    # A subset may have any name, as in `instances_default.json`.
    return split_name(asked) if asked and not own and asked.lower() in file.stem.lower().split("_") else None


def with_implied_splits(listing: Listing, path: Path, asked: str | None) -> Listing:
    """`asked` is the split that the user wants. The entries are changed in place."""
    if any(entry.split for entry in listing.entries):
        return listing
    top = path if path.is_dir() else path.parent
    listed, whole = _by_lists(listing.entries, top), _of_file(path, asked) if path.is_file() else None
    folders = _by_folders(listing.entries, top if listing.image_root.is_relative_to(top) else listing.image_root)
    if (
        whole and len(set(folders.values()) - {None}) < 2
    ):  # a file of validation boxes may use the training images' folder
        folders = {}
    for entry in listing.entries:
        entry.split = listed.get(entry.path) or folders.get(entry.path.parent) or whole
    return listing
