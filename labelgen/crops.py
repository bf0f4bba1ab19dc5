"""Square crops in which every box has the same size, so that all boxes batch and cost the same."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from boxseg.io.images import resize_image
from boxseg.labelgen.boundaries import Boundaries
from boxseg.ops.grabcut import BOX, Crops
from boxseg.structures.scene import Scene
from boxseg.structures.windows import Window


def stretch(image: NDArray[np.uint8], window: Window, margin: int) -> NDArray[np.uint8]:
    """`window` stretched to `BOX` pixels, with `margin` pixels round it; the image's border is repeated."""
    context = window.grown(margin / BOX, image.shape)
    zoom = np.divide(BOX, window.shape)
    # Shrink by averaging first, since the warp alone would skip pixels. All pairs are (y, x).
    reduced = np.maximum(1, np.rint(np.minimum(1, zoom) * context.shape)).astype(int)
    source = resize_image(image[context.slices], (reduced[0], reduced[1]))
    shrink = reduced / context.shape
    step = shrink / zoom  # pixels of `source` for each of the crop
    top, left = (window.y0 - context.y0, window.x0 - context.x0) * shrink + (0.5 - margin) * step - 0.5
    matrix = np.array([[step[1], 0, left], [0, step[0], top]])
    side = BOX + 2 * margin
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return np.asarray(cv2.warpAffine(source, matrix, (side, side), flags=flags, borderMode=cv2.BORDER_REPLICATE))


def _visible(shape: tuple[int, ...], window: Window, margin: int) -> NDArray[np.uint8]:
    """1 where the crop shows the image."""
    height, width = window.shape
    top, bottom = (max(0, margin + round((y - window.y0) * BOX / height)) for y in (0, shape[0]))
    left, right = (max(0, margin + round((x - window.x0) * BOX / width)) for x in (0, shape[1]))
    visible = np.zeros((BOX + 2 * margin,) * 2, np.uint8)
    visible[top:bottom, left:right] = 1
    return visible


def cut_out(
    boxes: Sequence[tuple[Scene, Window]], boundaries: Boundaries, margin: int
) -> list[list[NDArray[np.uint8]]]:
    """The host's part: the images, their visible parts and, if the user gave maps, their boundaries."""
    images = [stretch(scene.image, window, margin) for scene, window in boxes]
    visible = [_visible(scene.shape, window, margin) for scene, window in boxes]
    maps = [(boundaries.given_map(scene), window) for scene, window in boxes]
    given = [stretch(whole, window, margin) for whole, window in maps if whole is not None]
    return [images, visible, given] if given else [images, visible]


def make_crops(layers: list[NDArray[np.uint8]], boundaries: Boundaries, batch: int) -> Crops:
    """Always `batch` crops, the last one repeated: with one shape, a box's mask cannot depend on its company."""
    rows = torch.arange(batch, device=boundaries.device).clamp(max=len(layers[0]) - 1)
    images, visible, *given = (torch.from_numpy(layer).to(boundaries.device)[rows] for layer in layers)
    output = boundaries(images)
    boundary = given[0][:, None] / 255 if given else output.logits.float().sigmoid()
    return Crops(images.permute(0, 3, 1, 2) / 255, visible[:, None].float(), boundary, output.embedding.float())
