"""BSDS500: images that several people have divided into regions. It has no boxes."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from boxseg.datamodules.formats.listing import Entry, Listing, Request
from boxseg.io.images import list_files
from boxseg.io.matlab import read_mat
from boxseg.structures.records import ClassMap
from boxseg.structures.splits import role


def recognises(path: Path) -> bool:
    return (path / "groundTruth").is_dir() and (path / "images").is_dir()


def splits(root: Path) -> dict[str, Path]:
    found = {name: root / "images" / name for name in ("train", "val", "test")}
    return {name: folder for name, folder in found.items() if folder.is_dir()} | {"trainval": root / "images"}


def read(request: Request) -> Listing:
    """`trainval` joins the two splits."""
    root, split, images = request.path, request.split, request.images
    images = images or root / "images"
    entries = []
    for path in list_files(images):
        inside = path.relative_to(images)
        if split is None or inside.parts[0] in split:
            truth = root / "groundTruth" / inside.with_suffix(".mat")
            entries.append(Entry(path, str(truth), object_mask=truth, split=role(inside.parts[0])))
    return Listing(images, ClassMap((), ()), entries, f"{root}, but BSDS500 has none", split or "all images")


def read_annotations(path: Path, kind: str) -> NDArray[np.int16]:
    """(A, H, W): each annotator's `Segmentation` or `Boundaries`."""
    people = read_mat(path, "groundTruth")[0]
    return np.stack([person[kind] for person in (people if isinstance(people, list) else [people])]).astype(np.int16)
