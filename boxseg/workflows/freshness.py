"""Whether a label folder still belongs to the boxes that it was made from."""

from pathlib import Path

import numpy as np

from boxseg.core.errors import BoxsegError
from boxseg.core.files import file_digest
from boxseg.core.label_folder import LabelFolder
from boxseg.core.label_writer import made_from
from boxseg.core.reading import Reading
from boxseg.core.records import Dataset, Sample
from boxseg.datamodules.formats.registry import scan
from boxseg.labelgen.registry import is_method

_SAME_PLACE = 0.01  # pixels
_SAME_IN_A_COPY = 1.0  # pixels; a copy in another format may have rounded its boxes


def _has_input_boxes(folder: LabelFolder) -> bool:
    """Whether the masks are for the data set's own boxes, and not for detections."""
    if "boxes" in folder.manifest:
        return bool(folder.manifest["boxes"] == {"from": "input"})
    # The first release did not record that, but its detections nearly always have scores.
    scored = any(box.score is not None for sample in folder.samples.values() for box in sample.boxes)
    return is_method(folder.manifest["method"]) and not scored


def _stale(folder: LabelFolder, cause: str) -> BoxsegError:
    return BoxsegError(f"{folder.path}: is stale, for {cause}; run the command that wrote it again")


def _same_boxes(sample: Sample, own: Sample, table: list[int], tolerance: float) -> bool:
    """`table` leads from the data set's classes to the folder's. The boxes may come in another order."""
    theirs = np.array([(*box.corners, 10 * table[box.label]) for box in sample.objects]).reshape(-1, 5)
    ours = np.array([(*box.corners, 10 * box.label) for box in own.objects]).reshape(-1, 5)
    if theirs.shape != ours.shape:
        return False
    if (abs(theirs - ours) <= tolerance).all():
        return True
    return all(
        (abs(others - row) <= tolerance).all(1).any()
        for rows, others in ((theirs, ours), (ours, theirs))
        for row in rows
    )


def require_same_boxes(folder: LabelFolder, dataset: Dataset) -> None:
    """Refuse a folder that has masks for other boxes, or other classes, than the data set has now."""
    if not _has_input_boxes(folder):
        return
    table = dataset.classes.indices_in(folder.classes).tolist()
    tolerance = _SAME_PLACE if dataset.source == Path(folder.manifest["source"]) else _SAME_IN_A_COPY
    for sample in dataset.samples:
        if not (own := folder.find(sample)) or _same_boxes(sample, own, table, tolerance):
            continue
        # A person may have changed instances.json. The image's own record shows what the masks were made from.
        if not (dataset.classes.names == folder.classes.names and made_from(folder.path, sample, dataset.classes)):
            raise _stale(folder, f"the boxes or classes of {sample.path.name} in {dataset.source} have changed")


def require_fresh(folder: LabelFolder, images: Path | None = None) -> None:
    """Read the folder's source again, if it is still there, and refuse if that has changed. `images` have moved."""
    manifest, origin = folder.manifest, folder.manifest.get("boxes", {})
    if "file" in origin and Path(origin["file"]).is_file() and file_digest(Path(origin["file"])) != origin["digest"]:
        raise _stale(folder, f"the detections in {origin['file']} have changed")
    if not _has_input_boxes(folder) or not Path(manifest["source"]).exists():
        return
    reading = Reading(manifest.get("format"), manifest.get("columns"), inherited=folder.rendering)
    for root in (images or (folder.image_root if manifest.get("images_given") else None), folder.image_root):
        try:
            dataset = scan(manifest["source"], manifest["split"], root, reading)
        except BoxsegError:  # it may lack its images, which says nothing about its boxes
            continue
        if dataset.samples:
            require_same_boxes(folder, dataset)
            listed = {own.name for sample in dataset.samples if (own := folder.find(sample))}
            gone = next((own for own in folder.samples.values() if own.objects and own.name not in listed), None)
            if gone and not dataset.problems_of("image skipped") and not dataset.problems_of("error"):
                raise _stale(folder, f"{dataset.source} no longer has {gone.path.name}")
            return
