"""NYU Depth v2's `nyu_depth_v2_labeled.mat` (Silberman et al., 2012), with `splits.mat` beside it.

Jobs read images from files, so it is unpacked once into the cache, as a COCO panoptic data set.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from boxseg.datamodules.formats import coco
from boxseg.datamodules.formats.listing import Listing, Request
from boxseg.io.files import atomic, cache_folder, write_json
from boxseg.io.mask_files import write_segments
from boxseg.io.matlab import read_mat
from boxseg.structures.digests import digest
from boxseg.structures.errors import BoxsegError
from boxseg.structures.partition import Partition, segment_ids

_COCO_NAMES = {
    "television": "tv",
    "sofa": "couch",
    "table": "dining table",
    "refridgerator": "refrigerator",
    "remote control": "remote",
    "cellphone": "cell phone",
    "plant": "potted plant",
    "stuffed animal": "teddy bear",
    "luggage": "suitcase",
    "blow dryer": "hair drier",
    "hair dryer": "hair drier",
}
"""NYU's names for COCO's classes, where they differ."""


def recognises(path: Path) -> bool:
    return path.suffix.lower() == ".mat" and path.is_file()


def splits(path: Path) -> dict[str, Path]:
    return dict.fromkeys(("train", "test"), file) if (file := path.with_name("splits.mat")).is_file() else {}


def read(request: Request) -> Listing:
    path, split, problems = request.path, request.split, request.problems
    status = path.stat()
    index = cache_folder() / "nyu" / digest(str(path), status.st_size, status.st_mtime_ns) / "panoptic.json"
    if not index.is_file():
        _unpack(path, index)
    listing = coco.read(Request(index, problems, images=index.parent / "images"))
    for name, file in splits(path).items():
        numbers = set(np.ravel(read_mat(file, f"{name}Ndxs")[0]).tolist())
        for entry in (entry for entry in listing.entries if entry.id in numbers):
            entry.split = name
    entries = [entry for entry in listing.entries if split in (None, entry.split)]
    return replace(listing, entries=entries, selection=split or listing.selection)


def _unpack(path: Path, index: Path) -> None:
    try:
        import h5py
    except ImportError as error:
        raise BoxsegError(f"{path}: reading NYU Depth v2 needs boxseg's extra nyu: pip install h5py") from error
    document: dict[str, list[Any]] = {"images": [], "annotations": []}
    try:
        with h5py.File(path) as file:
            names = [np.ravel(file[ref]).astype("<u2").tobytes().decode("utf-16-le") for ref in np.ravel(file["names"])]
            names = [_COCO_NAMES.get(name, name) for name in names]
            ids = [0, *(names.index(name) + 1 for name in names)]  # two names for one class of COCO's become one
            for number in range(1, len(file["images"]) + 1):
                # MATLAB's arrays are stored with their axes reversed.
                image, labels, instances = (file[key][number - 1].T for key in ("images", "labels", "instances"))
                name = f"{number:04}.png"
                with atomic(index.parent / "images" / name) as temporary:
                    Image.fromarray(image).save(temporary, "PNG", compress_level=1)
                segments = _write_truth(index.with_suffix("") / name, labels, instances, ids)
                document["images"].append({"id": number, "file_name": name})
                document["annotations"].append({"image_id": number, "file_name": name, "segments_info": segments})
    except (IndexError, KeyError, OSError, TypeError, ValueError) as error:
        if isinstance(error, OSError) and error.errno:
            raise
        raise BoxsegError(
            f"{path}: not NYU Depth v2's labelled file, with images, labels, instances and names: {error}"
        ) from error
    write_json(index, document | {"categories": [{"id": id, "name": names[id - 1]} for id in sorted(set(ids[1:]))]})


def _write_truth(path: Path, labels: Any, instances: Any, class_ids: list[int]) -> list[dict[str, Any]]:
    """An object is a class with an instance number. Class 0 is unlabelled."""
    keys, numbers = np.unique(labels.astype(np.int64) << 16 | instances, return_inverse=True)
    ids = np.where(keys >> 16 > 0, segment_ids(len(keys)), 0).astype(np.uint32)
    write_segments(path, ids[numbers])
    return [
        {"id": id, "category_id": class_ids[key >> 16], "bbox": [window.x0, window.y0, *window.shape[::-1]]}
        for key, id, window in zip(
            keys.tolist(), ids.tolist(), Partition(numbers.astype(np.int32), keys).windows, strict=True
        )
        if id
    ]
