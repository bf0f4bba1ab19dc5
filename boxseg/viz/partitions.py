"""Partitions drawn over their images."""

import io
from collections.abc import Iterable, Sequence

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from boxseg.io.images import resize_image, resize_indices
from boxseg.structures.masks import box_ious
from boxseg.structures.partition import Partition
from boxseg.structures.records import Pixels
from boxseg.structures.sizes import shrunk

_MOST_NAMES = 60  # more would hide the picture


def partition_overlay(image: Pixels, partition: Partition, names: Sequence[str], size: int = 1024) -> Pixels:
    """Known objects in strong colours with the `names` of their detections, and unknown segments in pale ones."""
    shape, known = shrunk(image.shape, size), partition.detections >= 0
    segments, areas = resize_indices(partition.segments, shape), partition.areas
    # The golden ratio keeps hues apart. A detection keeps its hue while a search goes on.
    keys = np.where(known, partition.detections, np.argsort(np.argsort(areas)[::-1]) + 0.85)
    hsv = np.column_stack([keys * 0.618 % 1 * 180, np.where(known, 255, 120), np.where(known, 255, 215)])
    colours = cv2.cvtColor(hsv.astype(np.uint8)[None], cv2.COLOR_HSV2RGB)[0]
    pixels = cv2.addWeighted(resize_image(image, shape), 0.5, colours.take(segments, 0), 0.5, 0)
    pixels[1:][segments[1:] != segments[:-1]] = pixels[:, 1:][segments[:, 1:] != segments[:, :-1]] = 255
    picture, zoom = Image.fromarray(pixels), shape[0] / image.shape[0]
    pen, font = ImageDraw.Draw(picture), ImageFont.load_default(max(10, max(shape) // 50))
    taken = np.zeros((0, 4))
    for segment in sorted(np.flatnonzero(known).tolist(), key=lambda k: -areas[k])[:_MOST_NAMES]:
        window, name = partition.windows[segment], " ".join(names[partition.detections[segment]].split())[:40]
        if zoom * max(window.shape) >= 24 and (own := segments == segment).any():
            depth = cv2.distanceTransform(np.pad(own, 1).view(np.uint8), cv2.DIST_L1, 3)
            y, x = divmod(int(depth.argmax()), depth.shape[1])
            place = np.array([pen.textbbox((x, y), name, font, "mm")], float)
            if not box_ious(place, taken).any():  # the larger segment keeps its name
                pen.text((x, y), name, "white", font, "mm", stroke_width=2, stroke_fill="black")
                taken = np.vstack([taken, place])
    return np.asarray(picture)


def animation(image: Pixels, states: Iterable[tuple[int, Partition]], names: Sequence[str]) -> bytes:
    """A GIF of the partitions after so many steps."""
    frames = []
    for steps, partition in states:
        frames.append(Image.fromarray(partition_overlay(image, partition, names, 512)))
        caption = f"step {steps}: {len(partition.detections)} segments"
        ImageDraw.Draw(frames[-1]).text((6, 4), caption, "white", stroke_width=2, stroke_fill="black", font_size=14)
    durations = [200] * (len(frames) - 1) + [2500]
    frames[0].save(buffer := io.BytesIO(), "GIF", save_all=True, append_images=frames[1:], duration=durations, loop=0)
    return buffer.getvalue()
