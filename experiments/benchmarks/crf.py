"""The dense CRF beside pydensecrf: 21 classes, 10 iterations, one core each, and a GPU if there is one."""

import time
from collections import defaultdict

import torch
import torch.nn.functional as F

from boxseg.datamodules.truth import true_semantic
from boxseg.engine.data import load_dataset
from boxseg.experiments.benchmarks.harness import VOC, show
from boxseg.io.images import read_image
from boxseg.io.threads import map_threads
from boxseg.ops.crf import dense_crf
from boxseg.structures.recipe import CrfSettings

_IMAGES = 20


def _compare(_: object) -> None:
    dataset, totals = load_dataset(VOC, "val"), defaultdict[tuple[str, str], float](float)
    runs = [("pydensecrf", "cpu"), ("boxseg", "cpu")] + [("boxseg", "cuda")] * torch.cuda.is_available()
    torch.manual_seed(0)
    for position, sample in enumerate(dataset.samples[: _IMAGES + 1]):
        # Like a network's output: the true classes on a coarse grid, with noise.
        true = F.one_hot(torch.tensor(true_semantic(sample, dataset.classes)).long() % 255, 21).permute(2, 0, 1)
        coarse = 4 * F.avg_pool2d(true[None].float(), 24)
        scores = F.interpolate(coarse + torch.randn_like(coarse), sample.shape, mode="bilinear")
        image, answers = torch.tensor(read_image(sample.path))[None], []
        for backend, device in runs:
            inputs, start = (scores.to(device), image.to(device)), time.perf_counter()
            refined = dense_crf(*inputs, CrfSettings(backend=backend))  # type: ignore[arg-type]
            refined[0, 0, 0, 0].item()  # waits for a GPU
            seconds = time.perf_counter() - start
            answers.append(refined.argmax(1).cpu())
            if position:  # the first image compiles the kernels
                totals[f"{backend} {device}", "seconds"] += seconds / _IMAGES
                totals[f"{backend} {device}", "same"] += (answers[-1] == answers[0]).double().mean().item() / _IMAGES
    show("CRF", "seconds an image", "speed", "pixels that agree")
    for name in (" ".join(run) for run in runs):
        speed = totals["pydensecrf cpu", "seconds"] / totals[name, "seconds"]
        show(name, totals[name, "seconds"], f"{speed:.1f}×", f"{totals[name, 'same']:.4%}")


def main() -> None:
    list(map_threads(_compare, [None]))  # on one core
