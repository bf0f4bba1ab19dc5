"""Whether a label folder still belongs to the boxes that it was made from."""

from pathlib import Path

import numpy as np

from boxseg.datamodules.formats.registry import scan
from boxseg.engine.data import log
from boxseg.io.files import file_digest
from boxseg.labelgen.registry import is_method
from boxseg.store.fingerprints import UNKNOWN, inputs_fingerprint
from boxseg.store.label_folder import LabelFolder
from boxseg.structures.errors import BoxsegError
from boxseg.structures.reading import Reading
from boxseg.structures.records import Dataset, Sample

_SAME_PLACE = 0.01  # pixels
_SAME_IN_A_COPY = 1.0  # pixels; a copy in another format may have rounded its boxes
_APART = 10  # what another class, or being a crowd, counts as in pixels


def _has_scores(samples: tuple[Sample, ...]) -> bool:
    return any(box.score is not None for sample in samples for box in sample.boxes)


def _has_input_boxes(folder: LabelFolder, dataset: Dataset) -> bool:
    """Whether the masks are for the data set's own boxes, and not for detections."""
    if "boxes" in folder.manifest:
        return bool(folder.manifest["boxes"]["from"] == "input")
    # The first release did not record that, but detections nearly always have scores.
    detected = _has_scores(tuple(folder.samples.values())) and not _has_scores(dataset.samples)
    return is_method(folder.manifest["method"]) and not detected


def _as_the_job_had_it(dataset: Dataset, folder: LabelFolder) -> Dataset:
    """Without the boxes that the job left out."""
    least = float(folder.manifest.get("boxes", {}).get("min_score", 0))
    dataset = dataset.keeping(lambda box: box.score is None or box.score >= least)
    return (
        dataset.with_classes(folder.classes).keeping(lambda box: not box.crowd)
        if folder.kind == "partitions"
        else dataset
    )


def _stale(folder: LabelFolder, cause: str) -> BoxsegError:
    return BoxsegError(f"{folder.path}: is stale, for {cause}; run the command that wrote it again")


def _same_boxes(sample: Sample, own: Sample, table: list[int], tolerance: float) -> bool:
    """`table` leads from the data set's classes to the folder's. The boxes may come in another order."""
    theirs = np.array([(*b.corners, _APART * table[b.label], _APART * b.crowd) for b in sample.boxes]).reshape(-1, 6)
    ours = np.array([(*b.corners, _APART * b.label, _APART * b.crowd) for b in own.boxes]).reshape(-1, 6)

    def all_among(rows: np.ndarray, others: np.ndarray) -> bool:
        return all((abs(others - row) <= tolerance).all(1).any() for row in rows)

    if theirs.shape != ours.shape:
        return False
    return bool((abs(theirs - ours) <= tolerance).all()) or (all_among(theirs, ours) and all_among(ours, theirs))


def require_same_boxes(folder: LabelFolder, dataset: Dataset) -> None:
    """Refuse a folder that has masks for other boxes, or other classes, than the data set has now."""
    if not _has_input_boxes(folder, dataset):
        return
    dataset = _as_the_job_had_it(dataset, folder)
    table = dataset.classes.indices_in(folder.classes).tolist()
    tolerance = _SAME_PLACE if dataset.source == Path(folder.manifest["source"]) else _SAME_IN_A_COPY
    for sample in dataset.samples:
        if not (own := folder.find(sample)):
            continue
        if own.name in folder.edited_images:
            own = folder.state(own, with_edits=False).sample(folder.image_root, folder.rendering)
        if _same_boxes(sample, own, table, tolerance):
            continue
        if not sample.annotated:
            raise _stale(folder, f"{sample.path.name} has lost its label file (put it back if it is only away)")
        # Version 1 kept no boxes apart from the corrected ones, but the fingerprint tells what the job had.
        image = folder.state(own).image
        if image.fingerprint == UNKNOWN and image.imported:
            continue
        fingerprint = inputs_fingerprint([image.image_digest], sample, dataset.classes)
        if dataset.classes.names != folder.classes.names or fingerprint != image.fingerprint:
            raise _stale(folder, f"the boxes or classes of {sample.path.name} in {dataset.source} have changed")


def _source(folder: LabelFolder, images: Path | None) -> Dataset | None:
    """As it is now; None if it is gone, or lacks its images, which says nothing about its boxes."""
    manifest = folder.manifest
    reading = Reading(manifest.get("format"), manifest.get("columns"), inherited=folder.rendering)
    for root in (images or (folder.image_root if manifest.get("images_given") else None), folder.image_root):
        try:
            dataset = scan(manifest["source"], manifest["split"], root, reading)
        except BoxsegError:
            continue
        if dataset.samples:
            return dataset
    return None


def require_fresh(folder: LabelFolder, images: Path | None = None) -> dict[str, str | None]:
    """Read the folder's source again, if it is still there, and refuse if that has changed. `images` have moved.

    Returns the split that each of the folder's images has there now.
    """
    origin = folder.manifest.get("boxes", {})
    if "file" in origin and Path(origin["file"]).is_file() and file_digest(Path(origin["file"])) != origin["digest"]:
        raise _stale(folder, f"the detections in {origin['file']} have changed")
    if not (dataset := _source(folder, images)):
        return {}
    require_same_boxes(folder, dataset)
    splits = {own.name: sample.split for sample in dataset.samples if (own := folder.find(sample))}
    gone = [own for own in folder.samples.values() if own.boxes and own.name not in splits]
    if gone and _has_input_boxes(folder, dataset):
        raise _stale(folder, f"{dataset.source} no longer has usable boxes for {gone[0].path.name}")
    if len(splits) < len(dataset.samples):
        log.warning("%d images of %s are left out or have no masks", len(dataset.samples) - len(splits), dataset.source)
    return splits
