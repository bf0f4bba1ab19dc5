"""Open-set partitions of COCO's panoptic images with VOC's classes known, beside the baselines and SAM."""

import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from boxseg.datamodules.truth import object_indices, true_index
from boxseg.engine.data import load_dataset
from boxseg.engine.evaluate_partitions import score_partitions
from boxseg.experiments.benchmarks.harness import DATA, OUT, fresh, show, timed
from boxseg.inference.panoptic.annealing import anneal
from boxseg.inference.panoptic.partitioner import Partitioner
from boxseg.io.images import read_image
from boxseg.metrics.open_set import VOID, Overlaps, Tally
from boxseg.store.label_folder import LabelFolder
from boxseg.structures.class_lists import VOC
from boxseg.structures.panoptic_recipe import PanopticRecipe
from boxseg.structures.scene import Scene

TRUTH = DATA / "coco-panoptic" / "annotations" / "panoptic_val2017.json"
_TUNED_ON = 30  # the first by file name


def measure(title: str, *options: object) -> None:
    cost = timed("panoptic", TRUTH, "--known", "voc", "--out", out := fresh("panoptic"), *options)
    dataset = load_dataset(TRUTH)
    rest = replace(dataset, samples=tuple(sorted(dataset.samples, key=lambda sample: sample.name)[_TUNED_ON:]))
    s, held_out = (score_partitions(LabelFolder(out), each, None) for each in (dataset, rest))
    figures = s.known_f1_50, s.known_f1_75, s.unknown_f1_50, s.unknown_f1_75, held_out.unknown_f1_50, s.pq
    show(title, *figures, s.mask_ap, s.matched_iou, s.matched_iou_weighted, f"{cost.seconds:.1f}")


def against_sam(count: int = 2) -> None:
    """Automatic mask generation with transformers' defaults; its masks are pasted, the smaller in front."""
    from PIL import Image
    from transformers import pipeline

    samples = sorted(load_dataset(TRUTH).samples, key=lambda sample: sample.name)[_TUNED_ON : _TUNED_ON + count]
    peer, ours = pipeline("mask-generation", "facebook/sam2.1-hiera-tiny"), Partitioner(PanopticRecipe(), None, 0)
    tallies, seconds = (Tally(), Tally()), 0.0
    for sample in samples:
        image, start = read_image(sample.path), time.perf_counter()
        masks = peer(Image.fromarray(image), points_per_batch=64)["masks"]
        seconds, pasted = seconds + time.perf_counter() - start, np.zeros(sample.shape, np.int32)
        for number, mask in enumerate(sorted(map(np.asarray, masks), key=lambda mask: -mask.sum()), 1):
            pasted[mask] = number
        (partition,) = ours([Scene(image)])
        for tally, segments, classes in zip(tallies, (pasted, partition.segments), ({0: VOID}, {}), strict=True):
            crowds = {true_index(box) for box in sample.boxes if box.crowd}
            tally.add(Overlaps.of(object_indices(sample)[0], segments, {0: VOID}, crowds, classes))
    show(
        "SAM: seconds an image; F1 of all segments, SAM's and ours",
        seconds / count,
        *(t.f1(False, 0.5) for t in tallies),
    )


def search_alone() -> None:
    """With bare boxes, on the best device there is. For a GPU the images repeat to 1,000, more than a job's batch."""
    partitioner, samples = Partitioner(PanopticRecipe(), None, 0), load_dataset(TRUTH).with_classes(VOC).samples
    scenes = [replace(Scene.of(s, read_image(s.path)), masks=[None] * len(s.objects)) for s in samples]
    jobs = [partitioner.prepare(scene)[1:] for scene in scenes] * (10 if torch.cuda.is_available() else 1)
    for _ in range(2):  # the first run compiles
        start = time.perf_counter()
        anneal(jobs, partitioner.recipe.energy, partitioner.device)
    show(f"the search alone on {partitioner.device}, images a second", len(jobs) / (time.perf_counter() - start))


def table(detr: Path) -> None:
    show(
        "",
        "known F1 0.5",
        "0.75",
        "unknown F1 0.5",
        "0.75",
        "0.5, untuned 70",
        "PQ",
        "AP",
        "matched IoU",
        "weighted",
        "s",
    )
    own = ["--detections", "input"]
    measure("true boxes", *own)
    measure("true boxes, GrabCut+'s masks", *own, "--masks-from", "grabcut+")
    measure("true boxes, no masks", *own, "--masks-from", "none")
    measure("DETR", "--detections", detr, "--min-score", 0.5, "--masks-from", "box-sam")
    measure("no detections", "--detections", "none")
    measure("true boxes, the printed energy", *own, "--config", "paper")
    for threshold in (0.72, 0.75, 0.78, 0.81, 0.84):
        measure(f"threshold {threshold}", *own, "--method", "threshold", "--threshold", threshold)
    measure("paste", *own, "--method", "paste")


def main() -> None:
    timed("label", TRUTH, "--detector", "facebook/detr-resnet-50", "--method", "box", "--out", fresh("detr-panoptic"))
    table(OUT / "detr-panoptic" / "instances.json")
    measure("true boxes, SAM's masks", "--detections", "input", "--masks-from", "sam")
    against_sam()
    search_alone()
