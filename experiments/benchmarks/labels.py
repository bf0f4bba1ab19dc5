"""The generators that have seen no object mask, on three data sets, on the CPU, beside `cv2.grabCut` on all cores."""

import time
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

from boxseg.datamodules.truth import true_objects
from boxseg.engine.data import load_dataset
from boxseg.engine.evaluate_masks import compare_objects, mean
from boxseg.experiments.benchmarks.harness import DATA, VOC, fresh, show, timed
from boxseg.io.images import read_image
from boxseg.io.threads import map_threads
from boxseg.labelgen.grabcut import opencv_grabcut
from boxseg.metrics.objects import mask_iou
from boxseg.store.label_folder import LabelFolder
from boxseg.store.objects import stored_mask
from boxseg.structures.masks import BoxMask
from boxseg.structures.records import Dataset, Sample
from boxseg.structures.windows import Window

SETS = {  # the data, its split, and the pixels that an object must exceed to count
    "voc": (VOC, "val", 0),
    "coco": (DATA / "coco-instances/annotations/instances_val2017.json", None, 200),
    "polyps": (DATA / "polyps/instances.json", None, 0),
}
SIX_SETS = SETS | {
    name: (DATA / name / "annotations/instances_val.json", None, 0) for name in ("aerial", "nuclei", "defects")
}
METHODS = (
    "grabcut+",
    "grabcut+ --plain",
    "grabcut+i",
    "mcg",
    "mcg --plain",
    "mg+",
    "box",
    "box-i",
    "ellipse",
    "grabcut",
)
COLUMNS = ("data", "method", "label IoU", "precision", "ignored", "Spearman", "seconds", "GB", "against OpenCV")


def figures(path: Path, dataset: Dataset, least: int) -> list[float | None]:
    """Label IoU, precision, share ignored, and the rank correlation of `quality` with the true IoU."""
    folder, rows = LabelFolder(path), []
    table = folder.classes.indices_in(dataset.classes)
    for sample in dataset.samples:
        counted = {box.id for box, true in true_objects(sample)[0] if true.foreground.sum() > least}
        scored, _ = compare_objects(sample, folder.samples[sample.name], table, true_objects(sample))
        rows += [
            (*score, stored_mask(found).quality or 0) for box, found, score in scored if found and box.id in counted
        ]
    iou, precision, ignored, quality = np.transpose(rows)
    return [mean(iou), mean(precision), mean(ignored), float(spearmanr(iou, quality)[0])]


def measure(name: str, method: str, peer: float | None = None) -> None:
    """Prints a row of the table. `peer` is OpenCV's seconds."""
    data, split, least = SETS[name]
    out, options = fresh(f"{name}-{method.replace(' ', '')}"), ["--split", split] if split else []
    cost = timed("label", data, "--out", out, "--device", "cpu", *options, "--method", *method.split())
    row = figures(out, load_dataset(data, split), least)
    show(
        name,
        method,
        *row,
        f"{cost.seconds:.1f}",
        f"{cost.gigabytes:.2f}",
        f"{peer / cost.seconds:.1f}×" if peer else "",
    )


def _peer(name: str) -> float:
    """OpenCV alone: no start-up and no writing is counted against it."""
    data, split, least = SETS[name]

    def cut(sample: Sample) -> list[BoxMask]:
        image, windows = read_image(sample.path), [Window.of(box, sample.shape) for box in sample.corners]
        return [BoxMask(window, opencv_grabcut(image, window)) for window in windows]

    samples, start = load_dataset(data, split).samples, time.perf_counter()
    masks = list(map_threads(cut, samples))
    seconds, ious = time.perf_counter() - start, []
    for sample, found in zip(samples, masks, strict=True):
        objects, void = true_objects(sample)
        ious += [
            mask_iou(m, true, void)
            for m, (_, true) in zip(found, objects, strict=True)
            if true.foreground.sum() > least
        ]
    show(name, "cv2.grabCut", mean(ious), "", "", "", f"{seconds:.1f}", "", "1×")
    return seconds


def main() -> None:
    timed(
        "label", DATA / "yolo", "--out", fresh("warm-up"), "--method", "grabcut+", "--device", "cpu"
    )  # compiles the kernels
    show(*COLUMNS)
    for name in SETS:
        peer = _peer(name)
        for method in METHODS:
            measure(name, method, peer)
    cost = timed("label", VOC, "--out", fresh("voc-all"), "--method", "grabcut+", "--device", "cpu")
    print(f"grabcut+ on twice the images (all of VOC): {cost.seconds:.1f} s, {cost.gigabytes:.2f} GB")
