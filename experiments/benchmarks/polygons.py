"""How well pycocotools reads back the polygons that `convert` writes."""

import boxseg
from boxseg.experiments.benchmarks.harness import fresh, show
from boxseg.experiments.benchmarks.labels import SETS


def main() -> None:
    show("data", "format", "mean IoU with the label folder's masks", "points in a polygon")
    for name, (data, split, _) in SETS.items():
        labels = boxseg.label(data, fresh(f"{name}-polygons"), split=split)
        for to in ("coco", "yolo"):
            converted = boxseg.convert(labels, fresh(f"{name}-{to}"), to=to, polygons=True)
            boxes = [box for sample in boxseg.check(converted).dataset.samples for box in sample.objects]
            points = sum(
                len(polygon) / 2 for box in boxes if isinstance(box.truth, list) for polygon in box.truth
            ) / len(boxes)
            show(name, to, f"{boxseg.evaluate(labels, converted).as_dict()['label_iou']:.4f}", f"{points:.0f}")
