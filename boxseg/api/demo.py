"""`boxseg demo`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from boxseg.api.command import PathLike, command
from boxseg.api.label import label
from boxseg.api.panoptic import panoptic
from boxseg.api.predict import predict
from boxseg.api.report import report
from boxseg.api.train import train

if TYPE_CHECKING:
    from boxseg.engine.demo import Demo


@command
def demo(out: PathLike = "demo-output", *, device: str | None = None, devices: int = 1, seed: int = 0) -> Demo:
    """Run the whole pipeline on a few bundled photos.

    It labels four photos from boxes, trains a small network on them from scratch, predicts, and partitions them.
    Nothing is downloaded.

    Args:
        out: The folder to write.

    Returns:
        `path`: that folder. Its `overview.jpg` shows all results.
    """
    from boxseg.engine.demo import Demo, draw_overview, write_photos
    from boxseg.io.files import claim

    out = Path(out)
    compute: dict[str, Any] = {"device": device, "devices": devices, "seed": seed}
    with claim(out, "demo"):
        boxes = write_photos(out)
        labels = label(boxes, out / "labels", **compute)
        run = train(boxes, out / "run", config="demo", labels=labels, **compute)
        masks = predict(run, out / "images", out / "masks", **compute)
        partitions = panoptic(boxes, out / "panoptic", detections="input", **compute)
        for folder in (labels, run, masks, partitions):
            report(folder)
        draw_overview(out)
    return Demo(out)
