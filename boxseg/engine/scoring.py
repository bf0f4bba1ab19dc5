"""What all kinds of scoring share."""

import math
from collections.abc import Mapping, Sequence

from boxseg.datamodules.truth import has_truth
from boxseg.engine.data import log
from boxseg.store.label_folder import LabelFolder
from boxseg.structures.errors import BoxsegError
from boxseg.structures.records import Dataset, Sample


def figure(value: float) -> float | None:
    return None if math.isnan(value) else float(value)


def table_of(rows: Mapping[str, Sequence[float | None]]) -> str:
    """The rows that have any figure."""
    width = max(map(len, rows))
    return "\n".join(
        f"{title:{width}}" + "".join(f"{'-':>8}" if value is None else f"{value:8.3f}" for value in values)
        for title, values in rows.items()
        if any(value is not None for value in values)
    )


def pairs_to_score(labels: LabelFolder, dataset: Dataset) -> list[tuple[Sample, Sample]]:
    """Each image that has a true mask, with the folder's record of it."""
    samples = [sample for sample in dataset.samples if has_truth(sample)]
    if not any(sample.class_mask or sample.object_mask or sample.objects for sample in samples):
        raise BoxsegError(f"{dataset.source}: has no true masks to score against")
    if len(samples) < len(dataset.samples):
        log.warning("%d images have no true mask and are not scored", len(dataset.samples) - len(samples))
    pairs = [(sample, labels.find(sample)) for sample in samples]
    if missing := [sample.name for sample, found in pairs if not found]:
        raise BoxsegError(
            f"{labels.path}: has no mask for {len(missing)} of the {len(samples)} images, such as {missing[0]}; "
            f"it was made from {labels.manifest['source']} with "
            + (f"--split {labels.manifest['split']}" if labels.manifest["split"] else "no --split")
        )
    return [(sample, found) for sample, found in pairs if found]
