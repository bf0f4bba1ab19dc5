"""How well pycocotools reads back the polygons that `convert` writes."""

import boxseg
from boxseg.experiments.benchmarks.harness import fresh, show
from boxseg.experiments.benchmarks.labels import SETS


def main() -> None:
    show("data", "format", "mean IoU with the label folder's masks")
    for name, (data, split, _) in SETS.items():
        labels = boxseg.label(data, fresh(f"{name}-polygons"), split=split)
        for to in ("coco", "yolo"):
            scores = boxseg.evaluate(labels, boxseg.convert(labels, fresh(f"{name}-{to}"), to=to, polygons=True))
            show(name, to, f"{scores.as_dict()['label_iou']:.4f}")
