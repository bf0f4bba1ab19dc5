"""`box-net` from three teachers, its speed, and the paper's table 4 from DETR's detections."""

from collections.abc import Mapping
from pathlib import Path

from boxseg.engine.data import load_dataset
from boxseg.engine.evaluate_masks import Scores, score_folder
from boxseg.experiments.benchmarks.harness import OUT, VOC, fresh, show, timed
from boxseg.experiments.benchmarks.sam import plain_loop
from boxseg.experiments.benchmarks.workloads import workload
from boxseg.store.label_folder import LabelFolder

_VAL = (VOC, "--split", "val")


def _scores(*options: object) -> Scores:
    timed("label", *_VAL, "--out", out := fresh("instances-masks"), *options)
    return score_folder(LabelFolder(out), load_dataset(VOC, "val"))


def from_true_boxes(runs: Mapping[str, Path]) -> None:
    show("taught by", "label IoU")
    for teacher, run in runs.items():
        show(teacher, _scores("--method", "box-net", "--model", run).label_iou)


def speed(run: Path) -> None:
    """SAM costs the same for each image, so its time is taken on 16, without its start-up."""
    ours = timed(
        "label", *_VAL, "--method", "box-net", "--model", run, "--out", out := fresh("instances-speed")
    ).seconds
    peer = (plain_loop(workload(17)) - plain_loop(workload(1))) / 16 * len(LabelFolder(out).samples)
    show("seconds for VOC's val: box-net, SAM", ours, peer, f"{peer / ours:.1f}×")


def table_4(runs: Mapping[str, Path], detections: Path) -> None:
    show("masks", "mAP^r 0.5", "mAP^r 0.75", "ABO", "COCO AP")
    rows = {name: ["--method", name] for name in ("box", "ellipse", "mcg", "grabcut", "grabcut+")}
    for name, options in (
        rows | {f"box-net, {k}": ["--method", "box-net", "--model", str(v)] for k, v in runs.items()}
    ).items():
        scores = _scores("--detections", detections, "--min-score", 0.5, *options)
        show(
            name, *(f"{100 * (value or 0):.1f}" for value in (scores.map_50, scores.map_75, scores.abo, scores.mask_ap))
        )


def main() -> None:
    runs = {teacher: fresh(f"box-net-{teacher}") for teacher in ("grabcut+", "sam", "ground-truth")}
    for teacher, run in runs.items():
        show(
            teacher,
            f"{timed('train', VOC, '--config', 'box-net', '--labels', teacher, '--out', run).seconds / 60:.1f} min",
        )
    from_true_boxes(runs)
    speed(runs["sam"])
    timed("label", *_VAL, "--detector", "facebook/detr-resnet-50", "--method", "box", "--out", fresh("detr-val"))
    table_4(runs, OUT / "detr-val" / "instances.json")
