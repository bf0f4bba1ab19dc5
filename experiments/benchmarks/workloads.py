"""Data sets of any size, made from VOC's validation photos."""

import json
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from PIL import Image

from boxseg.engine.data import load_dataset
from boxseg.experiments.benchmarks.harness import OUT, VOC


def workload(images: int, longest: int | None = None, boxes: int | None = None, classes: int = 20) -> Path:
    """A COCO file. Photos are scaled to a `longest` side, and repeat by links.

    They keep their own boxes, or get so many random ones. A box's true mask is the diamond in it.
    """
    root = OUT / f"data-{images}-{longest}-{boxes}-{classes}"
    if (root / "boxes.json").exists():
        return root / "boxes.json"
    (root / "images").mkdir(parents=True, exist_ok=True)
    samples, rng = load_dataset(VOC, "val").samples, np.random.default_rng(0)
    if longest:
        samples = tuple(sample for sample in samples if sample.shape == (375, 500))
    rows, annotations = [], list[dict[str, object]]()
    for id, sample in enumerate(islice(cycle(samples), images)):
        zoom, path = (longest or max(sample.shape)) / max(sample.shape), root / "images" / f"{id}.jpg"
        size = np.rint(np.multiply(sample.shape[::-1], zoom)).astype(int)
        path.unlink(missing_ok=True)
        if id >= len(samples):
            path.symlink_to(f"{id % len(samples)}.jpg")
        else:
            Image.open(sample.path).resize(size.tolist(), Image.Resampling.BICUBIC).save(path, quality=90)
        rows.append({"id": id, "file_name": path.name})
        corners, labels = sample.corners * zoom, [box.label for box in sample.objects]
        if boxes:
            sides = rng.uniform(0.03, 0.1, (boxes, 2)) * size
            near = rng.random((boxes, 2)) * (size - sides)
            corners, labels = np.hstack([near, near + sides]), ((id * boxes + np.arange(boxes)) % classes + 1).tolist()
        for (x0, y0, x1, y1), label in zip(corners.round(1).tolist(), labels, strict=True):
            x, y = round((x0 + x1) / 2, 1), round((y0 + y1) / 2, 1)
            row = {"id": len(annotations) + 1, "image_id": id, "category_id": label, "iscrowd": 0, "area": 1}
            bbox = [x0, y0, round(x1 - x0, 1), round(y1 - y0, 1)]
            annotations.append(row | {"bbox": bbox, "segmentation": [[x, y0, x1, y, x, y1, x0, y]]})
        rows[-1] |= {"width": int(size[0]), "height": int(size[1])}
    categories = [{"id": id, "name": f"class {id}"} for id in range(1, classes + 1)]
    (root / "boxes.json").write_text(json.dumps({"images": rows, "annotations": annotations, "categories": categories}))
    return root / "boxes.json"
