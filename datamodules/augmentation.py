"""Random zoom, crop, flip and colour for training."""

import os

import cv2

from boxseg.structures.recipe import DataSettings

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # it would contact PyPI on import
import albumentations as A

_MEAN_COLOUR = (124, 116, 104)


def training_transform(settings: DataSettings) -> A.Compose:
    """Masks are interpolated by nearest neighbour, and padded with -1, which is ignore."""
    steps = [A.HorizontalFlip()] if settings.flip else []
    if size := settings.crop_size:
        low, high = settings.scale
        steps.insert(0, A.RandomScale((low - 1, high - 1), mask_interpolation=cv2.INTER_NEAREST_EXACT, p=1))
        steps.append(
            A.RandomCrop(size, size, pad_if_needed=True, pad_position="random", fill=_MEAN_COLOUR, fill_mask=-1)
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
