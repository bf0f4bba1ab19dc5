"""`boxseg demo`: the whole pipeline on photos that scikit-image ships, with no download."""

import csv
import shutil
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import numpy as np
from PIL import Image

from boxseg.api.label import label
from boxseg.api.panoptic import panoptic
from boxseg.api.predict import predict
from boxseg.api.report import report
from boxseg.api.train import train
from boxseg.io.files import PathLike, claim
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


def demo(out: PathLike = "demo-output", *, device: str | None = None, devices: int = 1, seed: int = 0) -> Demo:
    """Label four photos from boxes, train a small network on them from scratch, predict, and partition them."""
    out = Path(out)
    with claim(out, "demo"):
        (out / "images").mkdir(exist_ok=True)
        for name, *_ in _BOXES:
            shutil.copyfile(str(files("skimage.data") / name), out / "images" / name)
        with (out / "boxes.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("filename", "class", "xmin", "ymin", "xmax", "ymax"), *_BOXES])
        label(out / "boxes.csv", out / "labels", device=device, devices=devices, seed=seed)
        train(
            out / "boxes.csv",
            out / "run",
            config="demo",
            labels=out / "labels",
            device=device,
            devices=devices,
            seed=seed,
        )
        predict(out / "run", out / "images", out / "masks", device=device, devices=devices, seed=seed)
        panoptic(out / "boxes.csv", out / "panoptic", detections="input", device=device, devices=devices, seed=seed)
        for folder in ("labels", "run", "masks", "panoptic"):
            report(out / folder)
        _draw(out, LabelFolder(out / "labels"), LabelFolder(out / "masks"))
    return Demo(out)


def _draw(out: Path, *folders: LabelFolder) -> None:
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
