"""Masks drawn over their images."""

import cv2
import numpy as np

from boxseg.io.images import resize_image
from boxseg.io.mask_files import PALETTE
from boxseg.structures.masks import BoxMask, ClassImage
from boxseg.structures.records import Boxes, Pixels
from boxseg.structures.sizes import shrunk
from boxseg.structures.windows import Mask

FOREGROUND, UNSURE, BOX = (255, 0, 170), (255, 225, 120), (0, 230, 255)
_COLOURS = np.minimum(255, PALETTE.astype(int) * 2).astype(np.uint8)


def _tint(picture: Pixels, mask: Mask, colour: tuple[int, ...], outline: bool = True) -> None:
    small = resize_image(mask.view(np.uint8) * np.uint8(255), picture.shape[:2]) > 127
    blend = np.column_stack([0.62 * np.eye(3), 0.38 * np.array(colour)])
    cv2.copyTo(cv2.transform(picture, blend), small.view(np.uint8), picture)
    if outline:
        contours, _ = cv2.findContours(small.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        cv2.drawContours(picture, contours, -1, colour, 1, cv2.LINE_AA)


def class_overlay(image: Pixels, semantic: ClassImage, size: int) -> Pixels:
    """The image, at most `size` pixels long, with each class in its colour."""
    picture = resize_image(image, shrunk(image.shape, size)).copy()
    for index in np.unique(semantic[semantic > 0]).tolist():
        ignored = index == np.iinfo(semantic.dtype).max
        _tint(
            picture,
            semantic == index,
            UNSURE if ignored else tuple(_COLOURS[1 + (index - 1) % 254].tolist()),
            not ignored,
        )
    return picture


def object_overlay(image: Pixels, mask: BoxMask, size: int) -> Pixels:
    """One object with its box and some context, `size` pixels long."""
    context = mask.window.grown(0.15, image.shape)
    zoom, inner = size / max(context.shape), mask.window.within(context)
    height, width = (max(1, round(side * zoom)) for side in context.shape)
    picture = resize_image(image[context.slices], (height, width)).copy()
    x0, y0, x1, y1 = (round(value * zoom) for value in inner)
    cv2.rectangle(picture, (x0, y0), (x1 - 1, y1 - 1), BOX)
    for part, colour in ((mask.unsure, UNSURE), (mask.foreground, FOREGROUND)):
        if part is not None:
            placed = np.zeros(context.shape, bool)
            placed[inner.slices] = part
            _tint(picture, placed, colour, colour == FOREGROUND)
    return picture


def draw_boxes(image: Pixels, boxes: Boxes) -> Pixels:
    picture = image.copy()
    for x0, y0, x1, y1 in boxes.round().astype(int).tolist():
        cv2.rectangle(picture, (x0, y0), (x1 - 1, y1 - 1), BOX, 3)
    return picture
