"""The default recipe from boxes and from SAM, as shares of the run from true masks."""

from pathlib import Path

import numpy as np
import onnxruntime

from boxseg.experiments.benchmarks.harness import OUT, VOC, fresh, show, timed, val_miou
from boxseg.io.images import read_sample
from boxseg.store.label_folder import LabelFolder


def export_agreement(run: Path, masks: Path, every: int = 10) -> tuple[float, float]:
    """The share of pixels on which the ONNX graph gives `predict`'s class: the mean over images, and the least."""
    timed("export", run, "--format", "onnx", "--out", out := fresh("default-export"))
    session, folder = onnxruntime.InferenceSession(out / "model.onnx"), LabelFolder(masks)
    shares = [
        (session.run(None, {"images": read_sample(sample)[None]})[0][0].argmax(0) == folder.semantic(sample)).mean()
        for sample in list(folder.samples.values())[::every]
    ]
    return float(np.mean(shares)), float(min(shares))


def main() -> None:
    show("labels", "mIoU", "share", "minutes")
    scores = {}
    for labels in ("ground-truth", "box-sam", "grabcut+", "sam"):
        cost = timed("train", VOC, "--labels", labels, "--out", run := fresh(f"default-{labels}"))
        scores[labels] = val_miou(run, f"default-{labels}-masks")
        share = scores[labels] / scores["ground-truth"]
        show(labels, f"{scores[labels]:.1f}", f"{share:.1%}", f"{cost.seconds / 60:.1f}")
    run = OUT / "default-box-sam"
    show("box-sam, with the dense CRF", f"{val_miou(run, 'default-dense-masks', '--crf', True):.1f}")
    show("ONNX against predict: mean, least", *export_agreement(run, OUT / "default-box-sam-masks"))
