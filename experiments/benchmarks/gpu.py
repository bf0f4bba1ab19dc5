"""Each command on a GPU, from files to files, and how far its results agree with the CPU's.

VOC's validation photos repeat to make the data. It downloads nothing: the segmenter starts from random weights.
"""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from pycocotools import mask as coco_mask

import boxseg
from boxseg.experiments.benchmarks.harness import OUT, fresh, show, timed
from boxseg.experiments.benchmarks.workloads import workload
from boxseg.io.files import read_json
from boxseg.io.images import list_files, read_image
from boxseg.io.threads import core_count

_COMPARED = 64  # images that both devices do; they also warm the GPU up
_MANY, _SOME, _FEW = 5000, 1500, 500  # images, so that each job takes some seconds
_STEPS, _BATCH = 100, 64
_SEGMENTER = {
    "model.pretrained": False,
    "model.frozen": [],
    "data.batch_size": _BATCH,
    "data.crop_size": 384,
    "data.holdout": 0,
}


def _seconds(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def mask_agreement(first: Path, second: Path) -> str:
    """The mean IoU between the masks that two label folders have for the same boxes."""
    rows = (read_json(folder / "instances.json")["annotations"] for folder in (first, second))
    ious = [coco_mask.iou([a["segmentation"]], [b["segmentation"]], [0]) for a, b in zip(*rows, strict=True)]
    return f"IoU {np.mean(ious):.4f}"


def pixel_agreement(first: Path, second: Path) -> str:
    """The share of the pixels to which two label folders give the same class."""
    maps = (map(read_image, list_files(folder / "semantic")) for folder in (first, second))
    return f"{np.mean([(a == b).all(2).mean() for a, b in zip(*maps, strict=True)]):.2%} of pixels"


def measure(title: str, command: Callable[..., object], images: int, agreement: Callable[[Path, Path], str]) -> None:
    """A row of the table for `command(data, out, device=...)`, in this process and so without Python's start-up."""
    on_gpu, on_cpu = fresh("on-gpu"), fresh("on-cpu")
    command(workload(_COMPARED), on_gpu, device="cuda")
    command(workload(_COMPARED), on_cpu, device="cpu")
    seconds = _seconds(partial(command, workload(images), fresh("gpu"), device="cuda"))
    show(title, images, f"{seconds:.1f}", f"{images / seconds:.0f}", agreement(on_gpu, on_cpu))


def labelling() -> None:
    for method, images in {"box-sam": _MANY, "box-sam-fast": _MANY, "grabcut+": _SOME, "mg+": _FEW}.items():
        measure(f"label, {method}", partial(boxseg.label, method=method), images, mask_agreement)
    seconds = timed("label", workload(_MANY), "--out", fresh("gpu"), "--device", "cuda").seconds
    show("label, box-sam, with start-up", _MANY, f"{seconds:.1f}", f"{_MANY / seconds:.0f}", "")


def training() -> None:
    """A step's time is the difference between a long and a short run, after a first one that tunes the kernels."""
    labels = boxseg.label(workload(_FEW), fresh("gpu-labels"), device="cuda")
    train = partial(boxseg.train, workload(_FEW), config="quick", labels=labels, device="cuda")
    _, short, long = (
        _seconds(partial(train, fresh("gpu-run"), settings=_SEGMENTER | {"trainer.max_steps": steps}))
        for steps in (10, 10, 10 + _STEPS)
    )
    show("train", _STEPS * _BATCH, f"{long - short:.1f}", f"{_STEPS * _BATCH / (long - short):.0f}", "")


def prediction() -> None:
    """With the run that `training` left."""
    for title, crf in {"predict": False, "predict, with the CRF": True}.items():
        measure(title, partial(boxseg.predict, OUT / "gpu-run", crf=crf), _FEW, pixel_agreement)


def partitions() -> None:
    measure("panoptic", partial(boxseg.panoptic, detections="input"), _FEW, pixel_agreement)


def main() -> None:
    if not torch.cuda.is_available():
        print("not measured: there is no GPU")
        return
    print(f"{torch.cuda.get_device_name()}, {core_count()} cores, torch {torch.__version__}")
    show("job", "images", "seconds", "images/s", "agreement with the CPU")
    labelling()
    training()
    prediction()
    partitions()
