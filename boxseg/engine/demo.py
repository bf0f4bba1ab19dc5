"""The demo's photos, which scikit-image ships, and its picture of the results."""

import csv
import shutil
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import numpy as np
from PIL import Image

from boxseg.io.images import read_image, resize_image
from boxseg.store.label_folder import LabelFolder
from boxseg.store.layout import overlay_path
from boxseg.viz.overlay import class_overlay, draw_boxes

_BOXES = [
    ("astronaut.png", "astronaut", 20, 15, 365, 512),
    ("camera.png", "photographer", 0, 62, 332, 512),
    ("coffee.png", "cup", 76, 17, 482, 390),
    ("motorcycle_left.png", "motorcycle", 116, 74, 686, 450),
]
_ROW = 200  # pixels


@dataclass(frozen=True)
class Demo:
    path: Path

    def __str__(self) -> str:
        return (
            f"{self.path / 'overview.jpg'}: the boxes, their masks, the trained model's masks and the partitions\n"
            f"{self.path / 'labels' / 'report.html'}: every mask, worst first\n"
            f"{self.path / 'run' / 'report.html'}: the training curve"
        )


def write_photos(out: Path) -> Path:
    """Copy the photos to `out/images`, and return the CSV file of their boxes."""
    (out / "images").mkdir(exist_ok=True)
    for name, *_ in _BOXES:
        shutil.copyfile(str(files("skimage.data") / name), out / "images" / name)
    with (out / "boxes.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("filename", "class", "xmin", "ymin", "xmax", "ymax"), *_BOXES])
    return out / "boxes.csv"


def draw_overview(out: Path) -> None:
    """For each photo: its box, the mask made from that, the trained model's mask, and the partition."""
    folders = LabelFolder(out / "labels"), LabelFolder(out / "masks")
    (out / "overlays").mkdir(exist_ok=True)
    columns = []
    for sample in folders[0].samples.values():
        image = read_image(sample.path)
        panels = [
            draw_boxes(image, sample.corners),
            *(class_overlay(image, f.semantic(sample), max(sample.shape)) for f in folders),
            read_image(overlay_path(out / "panoptic", sample.name)),
        ]
        Image.fromarray(np.hstack(panels)).save(out / "overlays" / f"{sample.name}.png")
        columns.append(
            np.vstack([resize_image(panel, (_ROW, _ROW * sample.shape[1] // sample.shape[0])) for panel in panels])
        )
    Image.fromarray(np.hstack(columns)).save(out / "overview.jpg", quality=85)
