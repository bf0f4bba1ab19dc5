"""The largest inputs that are promised to work, and growth at ten times the images."""

from collections.abc import Iterable
from typing import Any

from boxseg.experiments.benchmarks.harness import OUT, fresh, show, timed, tiny_model
from boxseg.experiments.benchmarks.workloads import workload

SIZES: dict[str, Any] = {
    "50 megapixels": (1, 8200),
    "5,000 boxes in an image": (1, 2000, 5000),
    "1,203 classes": (20, 500, 61, 1203),
    "1,000,000 boxes": (10_000, 200, 100),
}


def sizes(names: Iterable[str] = SIZES) -> None:
    show("input", "command", "s", "GB")
    model, labels = tiny_model(), OUT / "limits-labels"
    for name in names:
        data, method = workload(*SIZES[name]), "box" if name == "1,000,000 boxes" else "grabcut+"
        commands: list[list[object]] = [
            ["check", data],
            ["label", data, "--method", method, "--out", fresh(labels.name)],
        ]
        if method != "box":
            commands += [
                ["evaluate", labels, data],
                ["report", labels],
                ["convert", labels, "--to", "yolo", "--out", fresh("limits-yolo")],
                [
                    "panoptic",
                    data,
                    "--masks-from",
                    "grabcut+",
                    "--detections",
                    labels / "instances.json",
                    "--out",
                    fresh("limits-panoptic"),
                ],
                [
                    "train",
                    data,
                    "--labels",
                    labels,
                    "--config",
                    "demo",
                    "--trainer.max_steps",
                    4,
                    "--out",
                    fresh("limits-run"),
                ],
                [
                    "predict",
                    model if "classes" not in name else OUT / "limits-run",
                    data,
                    "--crf",
                    True,
                    "--out",
                    fresh("limits-masks"),
                ],
            ]
        for words in commands:
            show(name, words[0], *timed(*words))


def growth() -> None:
    show("command", "images", "s", "GB", "s at ten times", "GB at ten times")
    labels = OUT / "growth-labels"
    for count, words in (
        (500, "check DATA"),
        (500, "label DATA --method ellipse --out LABELS"),
        (500, "evaluate LABELS DATA"),
        (500, "convert LABELS --to coco --out OUT"),
        (500, "report LABELS"),
        (100, "label DATA --method grabcut+ --out OUT"),
        (100, "predict MODEL DATA --out OUT"),
        (15, "panoptic DATA --detections input --masks-from grabcut+ --out OUT"),
    ):
        costs: list[float] = []
        for images in (count, 10 * count):
            own = (
                fresh(f"{labels.name}-{images}")
                if words.endswith("LABELS") and "--out" in words
                else f"{labels}-{images}"
            )
            names = {"DATA": workload(images, 128), "LABELS": own, "OUT": fresh("growth-out"), "MODEL": tiny_model()}
            costs += timed(*(names.get(word, word) for word in words.split()))
        show(words.split(" --out")[0], count, *costs)


def main() -> None:
    sizes()
    growth()
