"""New labels from a network's output, between rounds (Khoreva et al., section 3.1)."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from boxseg.ops.decisions import best_classes, decide
from boxseg.store.objects import read_mask, stored_mask
from boxseg.structures.masks import BoxMask, ClassImage
from boxseg.structures.recipe import CleanUpSettings, CrfSettings
from boxseg.structures.records import Box, ClassMap, Pixels, Sample
from boxseg.structures.sizes import shrunk
from boxseg.structures.windows import Mask, Window

_EXCLUDED = 20.0  # nats; far more than a CRF can make up
_THICK = 0.022  # of the image's longer side; a thinner dispute is about the outline, which SAM draws better
_GRID = 512  # pixels, at which boxes act on the scores


def relabel(
    sample: Sample,
    image: Pixels,
    scores: Tensor,
    first: NDArray[np.int32],
    classes: ClassMap,
    settings: CleanUpSettings,
    crf: CrfSettings,
    rated: Sequence[Box] = (),
    reviewed: Mask | None = None,
) -> tuple[ClassImage, list[BoxMask]]:
    """`scores` (C, h, w) is the network's output, and `first` (H, W) the first round's labels with -1 for ignore.

    `rated` is the boxes of the first labels, as their label folder has them. The (H, W) `reviewed` pixels keep their
    first labels, and so does a mask that a person has accepted or corrected.
    """
    objects = sample.objects
    windows = [Window.of(box.corners, sample.shape) for box in objects]
    present = np.arange(len(scores))
    if settings.box_classes:
        present = np.unique([0, *(box.label for box in objects)])
        scores = _within_boxes(sample, scores[present], present)
    if settings.first_labels and rated:
        scores = _with_first_labels(scores, present, first, rated, settings.first_labels)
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
    if reviewed is not None:
        labels[reviewed] = first[reviewed]

    masks = []
    for box, window in zip(objects, windows, strict=True):
        if box.state != "generated":
            masks.append(read_mask(sample, box))
            continue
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


def _with_first_labels(
    scores: Tensor, present: NDArray[np.int64], first: NDArray[np.int32], rated: Sequence[Box], weight: float
) -> Tensor:
    """A good first mask has detail that the network is too coarse for, so it counts as far as it is trusted."""
    trust, shape = np.zeros(first.shape, np.float32), shrunk(first.shape, _GRID)
    for box in sorted(rated, key=lambda box: -box.area):
        quality = min(max(stored_mask(box).quality or 0, 0.5), 0.99)
        trust[Window.of(box.corners, first.shape).slices] = weight * max(0, np.log(quality / (1 - quality)) - 1)
    maps = torch.tensor(np.stack([first.astype(np.float32), trust]), device=scores.device)
    labels, nats = F.interpolate(maps[None], shape, mode="nearest-exact")[0]
    agrees = labels == torch.tensor(present, device=scores.device)[:, None, None]
    return F.interpolate(scores[None], shape, mode="bilinear")[0].add(nats * agrees)


def _disputed(first: NDArray[np.int32], second: NDArray[np.int32]) -> Mask:
    """Where `second` sees a thick part of an object in the background of `first`."""
    side = round(_THICK * max(first.shape)) | 1
    disputed = ((first == 0) & (second > 0)).view(np.uint8)
    return np.asarray(cv2.morphologyEx(disputed, cv2.MORPH_OPEN, np.ones((side, side), np.uint8)) > 0)


def with_hints(first: NDArray[np.int32], second: NDArray[np.int32], share: float) -> NDArray[np.int32]:
    """SAM leaves out what lies on an object, such as the plates on a table, and a `second` method takes it in.

    A `share` of the disputed pixels gets the second method's class, and the rest is ignore. Where the like of them
    is background elsewhere in the data, that outweighs the hint.
    """
    hinted, disputed = first.copy(), _disputed(first, second)
    hinted[disputed] = np.where(np.random.default_rng(0).random(disputed.sum()) < share, second[disputed], -1)
    return hinted


def settled(first: NDArray[np.int32], second: NDArray[np.int32], scores: Tensor) -> NDArray[np.int32]:
    """Each disputed part goes, whole, to the side that the network's (C, h, w) `scores` take on most of it."""
    parts = np.asarray(cv2.connectedComponents(_disputed(first, second).view(np.uint8))[1], np.int32)
    agrees = best_classes(scores, first.shape).cpu().numpy() == second
    won = np.bincount(parts.ravel(), np.where(agrees, 1, -1).ravel()) > 0
    return np.where(won[parts] & (parts > 0), second, first)
