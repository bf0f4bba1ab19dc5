"""The recipe `quick`, from GrabCut+ labels."""

from boxseg.experiments.benchmarks.harness import VOC, fresh, timed, val_miou


def main() -> None:
    cost = timed("train", VOC, "--config", "quick", "--labels", "grabcut+", "--out", run := fresh("quick"))
    print(f"mIoU {val_miou(run, 'quick-masks'):.1f} after {cost.seconds / 60:.1f} minutes")
