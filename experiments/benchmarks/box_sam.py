"""`box-sam` and `box-sam-fast` on the six sets, beside SAM 2.1 tiny as transformers runs it, on the CPU."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from scipy.stats import spearmanr

from boxseg.datamodules.truth import true_objects
from boxseg.engine.data import load_dataset
from boxseg.experiments.benchmarks.harness import VOC, fresh, show, timed
from boxseg.experiments.benchmarks.labels import SIX_SETS
from boxseg.io.images import read_image
from boxseg.io.threads import map_threads
from boxseg.labelgen.checked import CheckedGenerator
from boxseg.labelgen.registry import create_generator
from boxseg.labelgen.sam import DEFAULT_MODEL
from boxseg.metrics.objects import boundary_iou, mask_iou
from boxseg.ops.clicks import next_click
from boxseg.ops.devices import has_native_bfloat16
from boxseg.structures.masks import BoxMask
from boxseg.structures.records import Boxes, Pixels, Sample
from boxseg.structures.scene import Scene
from boxseg.structures.windows import Window

METHODS = ("box-sam", "box-sam-fast", "grabcut+")
_SHIFT = 0.1  # of the box: the most by which a side is moved
_CLICKS = 3
_REACH = 0.125
Table = dict[str, Any]
"""Columns with a value for each object: `iou`, `boundary`, `quality`, and `moved`, the IoU from a moved box."""


def samples_of(name: str) -> list[Sample]:
    data, split, _ = SIX_SETS[name]
    return [sample for sample in load_dataset(data, split).samples if sample.objects]


def moved_boxes(sample: Sample) -> Boxes:
    """Each side is moved by a uniform share of the box, the same for every method."""
    boxes, rng = sample.corners, np.random.default_rng(list(sample.name.encode()))
    shifts = rng.uniform(-_SHIFT, _SHIFT, boxes.shape) * np.tile(boxes[:, 2:] - boxes[:, :2], 2)
    return np.asarray((boxes + shifts).clip(0, np.tile(sample.shape[::-1], 2)))


def _rows(name: str, sample: Sample, tight: list[BoxMask], moved: list[BoxMask]) -> Iterator[Table]:
    objects, void = true_objects(sample)
    for box, true in objects:
        if true.foreground.sum() > SIX_SETS[name][2]:
            index = sample.objects.index(box)
            yield {
                "sample": sample,
                "index": index,
                "iou": mask_iou(tight[index], true, void),
                "boundary": boundary_iou(tight[index], true, void, sample.shape),
                "quality": tight[index].quality,
                "moved": mask_iou(moved[index], true, void),
            }


def _columns(rows: list[Table]) -> Table:
    return {key: np.array([row[key] for row in rows]) for key in rows[0]}


def score_generator(name: str, generator: CheckedGenerator) -> Table:
    def rows(sample: Sample) -> list[Table]:
        image = read_image(sample.path)
        return list(_rows(name, sample, *generator([Scene(image, sample.corners), Scene(image, moved_boxes(sample))])))

    return _columns([row for found in map_threads(rows, samples_of(name)) for row in found])


class PlainSam:
    """SAM on all cores, at the faster of bfloat16 and float32. `seconds` counts its model alone, on the true boxes."""

    def __init__(self) -> None:
        from transformers import Sam2Model, Sam2Processor

        self.dtype = torch.bfloat16 if has_native_bfloat16() else torch.float32
        self.model: Any = Sam2Model.from_pretrained(DEFAULT_MODEL, dtype=self.dtype)
        self.processor: Any = Sam2Processor.from_pretrained(DEFAULT_MODEL)
        self.seconds = 0.0

    @torch.inference_mode()
    def _masks(self, image: Pixels, tight: Boxes, moved: Boxes) -> Iterator[list[BoxMask]]:
        inputs = self.processor(image.copy(), input_boxes=[np.vstack([tight, moved]).tolist()], return_tensors="pt")
        start = time.perf_counter()
        encoding = self.model.get_image_embeddings(inputs["pixel_values"].to(self.dtype))
        whole = Window(0, 0, image.shape[1], image.shape[0])
        for is_tight, boxes in zip((True, False), inputs["input_boxes"].chunk(2, 1), strict=True):
            parts = [
                self.model(image_embeddings=encoding, input_boxes=part, multimask_output=False)
                for part in boxes.split(16, 1)
            ]
            self.seconds += is_tight * (time.perf_counter() - start)
            logits = torch.cat([part.pred_masks for part in parts], 1).float()
            qualities = torch.cat([part.iou_scores for part in parts], 1).flatten().tolist()
            masks = self.processor.post_process_masks(logits, inputs["original_sizes"])[0][:, 0].numpy()
            yield [BoxMask(whole, mask, quality=quality) for mask, quality in zip(masks, qualities, strict=True)]

    def score(self, name: str) -> tuple[Table, Table]:
        """With its masks cut to their boxes, as those of every method of boxseg are, and as they come."""
        self.seconds = 0.0
        cut_rows: list[Table] = []
        rows: list[Table] = []
        for sample in samples_of(name):
            boxes = sample.corners, moved_boxes(sample)
            masks = list(self._masks(read_image(sample.path), *boxes))
            rows += _rows(name, sample, *masks)
            cut_rows += _rows(name, sample, *(list(map(_cut, *pair)) for pair in zip(masks, boxes, strict=True)))
        return _columns(cut_rows), _columns(rows)


def _cut(whole: BoxMask, box: Boxes) -> BoxMask:
    window = Window.of(box, whole.window.shape)
    return BoxMask(window, whole.foreground[window.slices], quality=whole.quality)


def click_gain(generator: CheckedGenerator, table: Table) -> float:
    """The IoU that three simulated clicks add to the worst fifth of the table's masks."""

    def clicked(row: int) -> float:
        sample, index = table["sample"][row], table["index"][row]
        objects, void = true_objects(sample)
        true = next(mask for box, mask in objects if box is sample.objects[index])
        image, clicks = read_image(sample.path), np.zeros((0, 3))
        labelled = np.ones(sample.shape, bool) if void is None else ~void
        for _ in range(_CLICKS + 1):
            ((mask,),) = generator([Scene(image, sample.corners[index, None], clicks=[clicks])])
            clicks = np.vstack([clicks, next_click(mask.full(sample.shape), true.full(sample.shape), labelled)])
        return mask_iou(mask, true, void)

    worst = np.argsort(table["iou"])[: len(table["iou"]) // 5]
    return float(np.mean(list(map_threads(clicked, worst))) - table["iou"][worst].mean())


def pooled(tables: dict[str, Table]) -> Table:
    return {key: np.concatenate([table[key] for table in tables.values()]) for key in next(iter(tables.values()))}


def show_scores(method: str, tables: dict[str, Table]) -> None:
    figures: dict[str, Callable[[Table], Any]] = {
        "label IoU": lambda table: table["iou"].mean(),
        "boundary IoU": lambda table: table["boundary"].mean(),
        "lost by moved boxes": lambda table: (table["iou"] - table["moved"]).mean(),
        "Spearman": lambda table: spearmanr(table["iou"], table["quality"])[0],
    }
    for title, figure in figures.items():
        values = [float(figure(table)) for table in tables.values()]
        show(method, title, *values, float(np.mean(values)), float(figure(pooled(tables))))


def show_speed(sam_seconds: float) -> None:
    show("on VOC", "seconds", "GB", "against SAM")
    show("SAM's model alone", f"{sam_seconds:.1f}", "", "1×")
    for method in METHODS:
        words = "label", VOC, "--split", "val", "--method", method, "--device", "cpu", "--out"
        cost = sorted(timed(*words, fresh(f"voc-{method}")) for _ in range(3))[1]
        show(method, f"{cost.seconds:.1f}", f"{cost.gigabytes:.2f}", f"{sam_seconds / cost.seconds:.1f}×")


def main() -> None:
    show("method", "figure", *SIX_SETS, "mean", "all objects")
    for method in METHODS:
        generator = create_generator(method, device="cpu")
        tables = {name: score_generator(name, generator) for name in SIX_SETS}
        show_scores(method, tables)
        if generator.inner.takes_clicks:
            gains = [click_gain(generator, table) for table in tables.values()]
            show(method, "gained by clicks", *gains, float(np.mean(gains)), click_gain(generator, pooled(tables)))
    for method in ("box-sam", "box-sam-fast"):
        generator = create_generator(method, {"reach": _REACH}, device="cpu")
        show_scores(f"{method}, reach {_REACH}", {name: score_generator(name, generator) for name in SIX_SETS})
    sam = PlainSam()
    both = {name: sam.score(name) for name in reversed(SIX_SETS)}  # VOC last, next to the commands' times
    for position, title in enumerate(("SAM, cut to the box", "SAM as it comes")):
        show_scores(title, {name: both[name][position] for name in SIX_SETS})
    show_speed(sam.seconds)
