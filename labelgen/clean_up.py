"""New labels from a network's output, between rounds (Khoreva et al., section 3.1)."""

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from boxseg.core.masks import BoxMask, ClassImage, Window
from boxseg.core.recipe import CleanUpSettings, CrfSettings, shrunk
from boxseg.core.records import ClassMap, Pixels, Sample
from boxseg.ops.decisions import decide

_EXCLUDED = 20.0  # nats; far more than a CRF can make up
_GRID = 512  # pixels, at which boxes act on the scores


def relabel(
    sample: Sample,
    image: Pixels,
    scores: Tensor,
    first: NDArray[np.int32],
    classes: ClassMap,
    settings: CleanUpSettings,
    crf: CrfSettings,
) -> tuple[ClassImage, list[BoxMask]]:
    """`scores` (C, h, w) is the network's output, and `first` (H, W) the first round's labels with -1 for ignore."""
    objects = sample.objects
    windows = [Window.of(box.corners, sample.shape) for box in objects]
    present = np.arange(len(scores))
    if settings.box_classes:
        present = np.unique([0, *(box.label for box in objects)])
        scores = _within_boxes(sample, scores[present], present)
    labels = present[decide(scores, image, crf if settings.crf else None).cpu().numpy()]  # step 3

    if settings.outside_boxes:  # step 1, cue C1
        boxed = np.zeros(sample.shape, bool)
        for window in windows:
            boxed[window.slices] = True
        labels[~boxed] = 0
    small = [
        w for box, w in zip(objects, windows, strict=True) if (labels[w.slices] == box.label).mean() < settings.min_area
    ]
    for window in small:  # step 2, cue C2
        labels[window.slices] = first[window.slices]
    for box in sample.boxes:
        if box.crowd:
            inside = Window.of(box.corners, sample.shape).slices
            labels[inside][first[inside] < 0] = -1

    masks = []
    for box, window in zip(objects, windows, strict=True):
        foreground = labels[window.slices] == box.label
        unsure = labels[window.slices] < 0 if foreground.any() else ~foreground
        masks.append(BoxMask(window, foreground, unsure if unsure.any() else None))
    return np.where(labels < 0, classes.ignore_index, labels).astype(classes.dtype), masks


def _within_boxes(sample: Sample, scores: Tensor, present: NDArray[np.int64]) -> Tensor:
    """The scores of the classes `present`, each ruled out beyond its own boxes."""
    shape = shrunk(sample.shape, _GRID)
    scores = F.interpolate(scores[None], shape, mode="bilinear")[0]
    allowed = torch.zeros_like(scores, dtype=torch.bool)
    allowed[0] = True
    scale = np.tile(np.divide(shape, sample.shape)[::-1], 2)
    for box in sample.objects:
        allowed[int(np.searchsorted(present, box.label))][Window.of(box.corners * scale, shape).slices] = True
    return torch.where(allowed, scores, scores[:1] - _EXCLUDED)
