"""What rounds gain from filled boxes, with the clean-up and without it (Naive). Scores are before the CRF."""

from boxseg.experiments.benchmarks.harness import VOC, fresh, show, timed
from boxseg.store.run_folder import RunFolder

_NAIVE = {"outside_boxes": False, "min_area": 0, "crf": False, "box_classes": False, "first_labels": 0}


def main() -> None:
    show("clean-up", "mIoU in round 1", "2", "3")
    for name, steps in (("default", {}), ("naive", _NAIVE)):
        options = [f"--clean_up.{step}={value}" for step, value in steps.items()]
        timed("train", VOC, "--labels", "box", "--rounds", 3, "--out", run := fresh(f"rounds-{name}"), *options)
        show(name, *(f"{100 * figures['val/miou']:.1f}" for figures in RunFolder(run).read()["rounds"]))
