"""`boxseg evaluate` on BSDS500: the score of a boundary network or of a folder of boundary maps."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from boxseg.datamodules.formats.bsds import read_annotations
from boxseg.io.images import read_image
from boxseg.io.threads import map_threads
from boxseg.labelgen.boundaries import Boundaries
from boxseg.metrics.boundary import boundary_counts, ods_and_ois, thin_ridges
from boxseg.structures.records import Dataset, Sample
from boxseg.structures.scene import Scene

THRESHOLDS = np.arange(1, 34) / 34


@dataclass(frozen=True)
class BoundaryScores:
    images: int
    ods: float
    ois: float

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        return f"ODS {self.ods:.3f}, OIS {self.ois:.3f} over {self.images} images"


def evaluate_boundaries(source: Path | None, dataset: Dataset) -> BoundaryScores:
    boundaries = Boundaries(source)

    def count(sample: Sample) -> Any:
        assert sample.object_mask
        strength = boundaries.whole(Scene(read_image(sample.path), name=sample.name), sample.shape)
        return boundary_counts(thin_ridges(strength), read_annotations(sample.object_mask, "Boundaries"), THRESHOLDS)

    return BoundaryScores(len(dataset.samples), *ods_and_ois(np.stack(list(map_threads(count, dataset.samples)))))
