"""Random zoom, crop, flip and colour for training, and the way to apply a user's own transform."""

import os
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from boxseg.structures.errors import BoxsegError
from boxseg.structures.examples import IGNORE, Transform
from boxseg.structures.recipe import DataSettings

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # it would contact PyPI on import
import albumentations as A

_MEAN_COLOUR = (124, 116, 104)
_OBJECT, _UNSURE, _IN_BOX = 1, 2, 4  # the bits of the one mask in which a transform gets an object's three layers


def apply_transform(transform: Transform, image: NDArray[Any], mask: NDArray[Any], seed: int) -> tuple[Any, Any]:
    """The changed image and mask. A transform that has albumentations' `set_random_seed` is seeded first."""
    if hasattr(transform, "set_random_seed"):
        transform.set_random_seed(seed)
    result = transform(image=image.copy(), mask=mask.copy())  # the originals are kept for later epochs
    if not isinstance(result, dict) or not {"image", "mask"} <= result.keys():
        raise BoxsegError("transform(image=..., mask=...) must give a dictionary with the keys image and mask")
    return result["image"], result["mask"]


def transform_object(transform: Transform, layers: NDArray[np.uint8], seed: int) -> NDArray[np.uint8]:
    """Apply a transform to (H, W, 6) layers in 0..255: colours, the object, the labelled part, and the box."""
    is_object, is_labelled, in_box = (layers[..., 3:] > 127).transpose(2, 0, 1)
    bits = (_OBJECT * is_object + _UNSURE * ~is_labelled + _IN_BOX * in_box).astype(np.uint8)
    image, bits = apply_transform(transform, layers[..., :3], bits, seed)
    if not isinstance(image, np.ndarray) or image.dtype != np.uint8:
        raise BoxsegError("the transform must give an array of bytes; leave out Normalize and ToTensorV2")
    bits = np.where(bits == IGNORE, _UNSURE, bits)
    masks = [bits & _OBJECT > 0, bits & _UNSURE == 0, bits & _IN_BOX > 0]
    return np.dstack([image, *(255 * mask.view(np.uint8) for mask in masks)])


def training_transform(settings: DataSettings, ignore: int = IGNORE) -> A.Compose:
    """The default augmentation of whole images. Masks are interpolated by nearest neighbour, and padded with ignore."""
    steps = [A.HorizontalFlip()] if settings.flip else []
    if size := settings.crop_size:
        low, high = settings.scale
        steps.insert(0, A.RandomScale((low - 1, high - 1), mask_interpolation=cv2.INTER_NEAREST_EXACT, p=1))
        steps.append(
            A.RandomCrop(size, size, pad_if_needed=True, pad_position="random", fill=_MEAN_COLOUR, fill_mask=ignore)
        )
    if jitter := settings.colour_jitter:
        steps.append(A.ColorJitter(jitter, jitter, jitter, jitter / 8, p=0.8))
    return A.Compose(steps, mask_interpolation=cv2.INTER_NEAREST_EXACT)


def camera_transform(settings: DataSettings) -> A.Compose:
    """What other cameras would make of a scene: other colours or none, less contrast, blur, noise and compression."""
    if not (jitter := settings.colour_jitter):
        return A.Compose([])
    return A.Compose(
        [
            A.ColorJitter(jitter, jitter, jitter, jitter / 8, p=0.4),
            A.ChannelShuffle(p=0.08),
            A.ToGray(p=0.15),
            A.InvertImg(p=0.03),
            A.RandomBrightnessContrast(brightness_limit=(0, 0.2), contrast_limit=(-0.8, -0.3), p=0.1),
            A.GaussianBlur(sigma_limit=(0.5, 1.3), p=0.1),
            A.GaussNoise(std_range=(0.005, 0.04), per_channel=False, p=0.15),
            A.ImageCompression(quality_range=(40, 90), p=0.15),
        ]
    )
