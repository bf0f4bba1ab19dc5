"""What people would write without boxseg. A `Peer` does the work for one image."""

import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from pycocotools import mask as coco_mask

from boxseg.inference.semantic import SemanticPredictor
from boxseg.labelgen.grabcut import opencv_grabcut
from boxseg.labelgen.sam import DEFAULT_MODEL
from boxseg.ops.crf import dense_crf
from boxseg.store.objects import stored_mask
from boxseg.structures.recipe import Recipe
from boxseg.structures.records import Sample
from boxseg.structures.windows import Window

Peer = Callable[[Sample], object]


def _save(mask: Any, out: Path, sample: Sample) -> None:
    Image.fromarray(np.asarray(mask, np.uint8)).save(out / f"{sample.name}.png", compress_level=1)


def decode_and_write(out: Path) -> Peer:
    """The least that a command which makes masks must do."""
    return lambda sample: _save(np.zeros(np.asarray(Image.open(sample.path)).shape[:2], np.uint8), out, sample)


def grabcut(sample: Sample) -> None:
    image = np.asarray(Image.open(sample.path))
    for box in sample.corners:
        opencv_grabcut(image, Window.of(box, sample.shape))


def sam_loop() -> Peer:
    from transformers import Sam2Model, Sam2Processor

    model: Any = Sam2Model.from_pretrained(DEFAULT_MODEL)
    processor: Any = Sam2Processor.from_pretrained(DEFAULT_MODEL)

    @torch.no_grad()
    def run(sample: Sample) -> None:
        inputs = processor(
            Image.open(sample.path).convert("RGB"), input_boxes=[sample.corners.tolist()], return_tensors="pt"
        )
        encoding = model.get_image_embeddings(inputs["pixel_values"])
        for boxes in inputs["input_boxes"].split(32, 1):
            masks = model(image_embeddings=encoding, input_boxes=boxes, multimask_output=False).pred_masks
            processor.post_process_masks(masks, inputs["original_sizes"])

    return run


def torch_loop(model: Path, out: Path, crf: bool) -> Peer:
    """The same network, and then pydensecrf at the image's size."""
    predictor = SemanticPredictor(model, "cpu")
    settings = replace(predictor.model.crf, backend="pydensecrf")

    @torch.no_grad()
    def run(sample: Sample) -> None:
        image = Image.open(sample.path)
        small = image.resize(predictor.model.network.input_shape(sample.shape)[::-1], Image.Resampling.BILINEAR)
        scores = predictor.network.coarse(torch.tensor(np.array(small))[None])
        scores = F.interpolate(scores, sample.shape, mode="bilinear")
        if crf:
            scores = dense_crf(scores, torch.tensor(np.array(image))[None], settings)
        _save(scores[0].max(0).indices.numpy(), out, sample)

    return run


def contours(out: Path) -> Peer:
    """A label folder's sample as YOLO-seg, by pycocotools and OpenCV, without holes and further parts."""

    def run(sample: Sample) -> None:
        (out / sample.path.name).write_bytes(sample.path.read_bytes())
        lines = []
        for box in sample.objects:
            mask = np.ascontiguousarray(coco_mask.decode(stored_mask(box).segmentation))
            points = max(cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0], key=len)
            lines.append(" ".join(map(str, [box.label, *(points / sample.shape[::-1]).round(6).ravel().tolist()])))
        (out / f"{sample.name}.txt").write_text("\n".join(lines))

    return run


def coco_ap(data: Path, labels: Path) -> None:
    """For a whole data set. It gives one of `evaluate`'s scores, and reads no image and no class map."""
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    true, rows = COCO(data), json.loads((labels / "instances.json").read_text())["annotations"]
    true.dataset["info"] = {}
    evaluation = COCOeval(true, true.loadRes([row | {"score": row["quality"]} for row in rows]), "segm")
    evaluation.evaluate()
    evaluation.accumulate()


def torchvision_crops(recipe: Recipe, labels: Path) -> Peer:
    from torchvision import tv_tensors
    from torchvision.transforms import v2

    sides, jitter = (
        (round(recipe.model.image_size * 0.75 * zoom) for zoom in recipe.data.scale),
        recipe.data.colour_jitter,
    )
    transform = v2.Compose(
        [
            v2.RandomResize(*sides),
            v2.RandomCrop(recipe.data.crop_size, pad_if_needed=True),
            v2.RandomHorizontalFlip(),
            v2.RandomApply([v2.ColorJitter(jitter, jitter, jitter, jitter / 8)], 0.8),
            v2.ToImage(),
        ]
    )
    return lambda s: transform(Image.open(s.path), tv_tensors.Mask(Image.open(labels / f"semantic/{s.name}.png")))
