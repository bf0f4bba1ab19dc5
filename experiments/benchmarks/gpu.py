"""Labelling and training on a GPU, from files. VOC's images are repeated to make 10,582."""

import time
from itertools import cycle, islice
from pathlib import Path

import torch
import torch.nn.functional as F

from boxseg.datamodules.labelled import LabelledImages
from boxseg.datamodules.loaders import RoundLoaders
from boxseg.datamodules.semantic import SemanticCrops
from boxseg.engine.data import load_dataset
from boxseg.engine.recipes import load_recipe
from boxseg.experiments.benchmarks.harness import OUT, VOC, fresh, timed
from boxseg.io.threads import core_count
from boxseg.models.networks.segmenter import Segmenter
from boxseg.store.label_folder import LabelFolder
from boxseg.structures.examples import ExampleSettings

_IMAGES, _STEPS = 10_582, 300
_SETTINGS = {
    "model.pretrained": False,
    "model.frozen": [],
    "data.batch_size": 64,
    "data.crop_size": 384,
    "data.holdout": 0,
}


def _repeated() -> Path:
    root = fresh("repeated")
    root.mkdir(parents=True)
    for k, sample in enumerate(islice(cycle(load_dataset(VOC).samples), _IMAGES)):
        (root / f"{k}.jpg").symlink_to(sample.path)
        (root / f"{k}.xml").symlink_to((VOC / "Annotations" / f"{sample.name}.xml").resolve())
    return root


def _plain_loop(labels: LabelFolder) -> float:
    """Seconds for a step of the same network and loader in fp32, channels first."""
    recipe = load_recipe("quick", _SETTINGS | {"data.workers": core_count() - 1})
    settings = ExampleSettings(classes=labels.classes, model=recipe.model, data=recipe.data, compact=True)
    crops = SemanticCrops([LabelledImages(load_dataset(labels.manifest["source"]), labels)], settings)
    network = Segmenter(recipe.model, len(labels.classes)).to("cuda", memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    network.normalise.register_forward_hook(lambda _, __, output: output.contiguous())
    optimiser, times = torch.optim.AdamW(network.parameters()), []
    for images, targets in RoundLoaders(crops, None, batches=_STEPS + 20, seed=0).train_dataloader():
        optimiser.zero_grad()
        F.cross_entropy(network(images.cuda().permute(0, 2, 3, 1)), targets.cuda().long(), ignore_index=255).backward()
        optimiser.step()
        times.append(time.perf_counter())
    return (times[-1] - times[-1 - _STEPS]) / _STEPS


def main() -> None:
    if not torch.cuda.is_available():
        print("not measured: there is no GPU")
        return
    data = _repeated()
    timed("label", VOC, "--out", fresh("warm-up"), "--method", "grabcut+")
    for method in ("box-sam", "box-sam-fast", "grabcut+", "mg+"):
        seconds = timed("label", data, "--out", fresh(f"gpu-{method}"), "--method", method).seconds
        print(f"{method}: {seconds:.1f} s, {_IMAGES / seconds:.0f} images/s on {torch.cuda.get_device_name()}")
    options = [f"--{key}={value}" for key, value in _SETTINGS.items()]
    short, long = (
        timed(
            "train",
            data,
            "--labels",
            OUT / "gpu-grabcut+",
            "--config",
            "quick",
            "--out",
            fresh("gpu-run"),
            *options,
            f"--trainer.max_steps={steps}",
        ).seconds
        for steps in (20, 20 + _STEPS)
    )
    ours, peer = (long - short) / _STEPS, _plain_loop(LabelFolder(OUT / "gpu-grabcut+"))
    print(f"training: {1000 * ours:.1f} ms a step, a plain fp32 loop {1000 * peer:.1f} ms: {peer / ours:.1f}×")
