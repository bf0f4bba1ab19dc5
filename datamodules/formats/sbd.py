"""SBD (Hariharan et al., 2011): masks for 11,355 VOC images. It has no boxes, so they are its masks' extents."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boxseg.datamodules.formats.finder import ImageFinder
from boxseg.datamodules.formats.listing import Entry, Listing, Request
from boxseg.io.files import read_lines
from boxseg.io.matlab import read_mat
from boxseg.structures.class_lists import VOC
from boxseg.structures.errors import BoxsegError
from boxseg.structures.records import Box
from boxseg.structures.splits import split_name


def _root(path: Path) -> Path:
    return next((root for root in (path / "benchmark_RELEASE" / "dataset", path / "dataset") if root.is_dir()), path)


def recognises(path: Path) -> bool:
    return (_root(path) / "inst").is_dir() and (_root(path) / "cls").is_dir()


def splits(path: Path) -> dict[str, Path]:
    """`trainval` is every image."""
    return {split_name(file.stem): file for file in sorted(_root(path).glob("[!.]*.txt"))} | {
        "trainval": _root(path) / "inst"
    }


def read_struct(path: Path) -> tuple[NDArray[Any], list[int]]:
    """The (H, W) indices in a file of `cls` or `inst`, and for `inst` each object's class."""
    (struct,) = read_mat(path, "GTcls" if path.parent.name == "cls" else "GTinst")
    try:
        return np.atleast_2d(struct["Segmentation"]), np.ravel(struct.get("Categories", [])).astype(int).tolist()
    except (AttributeError, IndexError, KeyError) as error:
        raise BoxsegError(f"{path}: has no Segmentation") from error


def read(request: Request) -> Listing:
    path, split, images, problems = request.path, request.split, request.images, request.problems
    from scipy import ndimage

    root, available = _root(path), splits(path)
    source = available[split or "trainval"]
    names = read_lines(source) if source.is_file() else sorted(file.stem for file in source.glob("[!.]*.mat"))
    split_of = {name: each for each in ("train", "val") if each in available for name in read_lines(available[each])}
    find, entries = ImageFinder(images or root / "img"), []
    for name in names:
        file = root / "inst" / f"{name}.mat"
        with problems.at(file):
            objects, classes = read_struct(file)
            extents = ndimage.find_objects(np.where(objects == 255, 0, objects).astype(np.int32))
            if len(extents) > len(classes) or not set(classes) <= set(range(1, len(VOC))):
                raise BoxsegError("its Categories do not give one of VOC's 20 classes for each object")
            boxes = [
                Box(
                    (extent[1].start, extent[0].start, extent[1].stop, extent[0].stop),
                    classes[k],
                    truth=k + 1,
                )
                for k, extent in enumerate(extents)
                if extent
            ]
            entry = Entry(find(name), str(file), boxes, stated_shape=objects.shape, split=split_of.get(name))
            entry.class_mask, entry.object_mask = root / "cls" / f"{name}.mat", file
            entries.append(entry)
    selection = source.name if source.is_file() else "all images"
    return Listing(find.root, VOC, entries, str(root / "inst"), selection)
