"""The default recipe from boxes and from SAM, as shares of the run from true masks."""

from boxseg.experiments.benchmarks.harness import VOC, fresh, show, timed, val_miou


def main() -> None:
    show("labels", "mIoU", "share", "minutes")
    scores = {}
    for labels in ("ground-truth", "box-sam", "grabcut+", "sam"):
        cost = timed("train", VOC, "--labels", labels, "--out", run := fresh(f"default-{labels}"))
        scores[labels] = val_miou(run, f"default-{labels}-masks")
        share = scores[labels] / scores["ground-truth"]
        show(labels, f"{scores[labels]:.1f}", f"{share:.1%}", f"{cost.seconds / 60:.1f}")
