"""Choose `GENEROSITY`, the shift of `box-sam`'s threshold in `ops/drawing.py`.

python -m boxseg.experiments.fit_box_sam

It uses `train` splits only, and weighs each data set alike.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from boxseg.datamodules.truth import true_objects
from boxseg.engine.data import load_dataset
from boxseg.experiments.benchmarks.harness import DATA, VOC, show
from boxseg.inference.prompted import PromptedPredictor
from boxseg.io.images import read_sample
from boxseg.io.threads import map_threads
from boxseg.metrics.objects import mask_iou
from boxseg.models.prompted_file import shipped_path
from boxseg.ops.crop_frame import CropFrame, CropRequest
from boxseg.ops.drawing import GENEROSITY, draw_mask
from boxseg.structures.masks import BoxMask
from boxseg.structures.records import Sample
from boxseg.structures.windows import Window

_SETS = {VOC: 1, DATA / "aerial": 4, DATA / "nuclei": 4, DATA / "defects": 1}  # with the step between images
_CANDIDATES = (0, 1.5, 3, 4.5, 6)


def _ious(predictor: PromptedPredictor, sample: Sample) -> list[list[float]]:
    """Each object's, with each of the candidates."""
    image, (objects, void), rows = read_sample(sample), true_objects(sample), []
    for box, true in objects:
        frame = CropFrame.around(box.corners, predictor.card.sizes.for_box(box.corners))
        request, window = CropRequest(image, frame, clicks=np.zeros((0, 3))), Window.of(box.corners, sample.shape)
        (scores,) = predictor.runner([request])
        shifted = (scores.logits + np.float32((each - GENEROSITY) * (1 - scores.quality)) for each in _CANDIDATES)
        masks = (draw_mask(replace(scores, logits=logits), image, window, request.clicks) for logits in shifted)
        rows.append([mask_iou(BoxMask(window, mask), true, void) for mask in masks])
    return rows


if __name__ == "__main__":
    score, means = partial(_ious, PromptedPredictor(shipped_path("box-sam"), "cpu")), []
    for data, step in _SETS.items():
        samples = load_dataset(data, "train").samples[::step]
        means.append(np.mean([row for rows in map_threads(score, samples) for row in rows], 0))
    show("generosity", *_CANDIDATES)
    show("label IoU", *np.mean(means, 0))
