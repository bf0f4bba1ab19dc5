"""Every command and its Python call on small and large inputs, beside its limit and its peer."""

import contextlib
import io
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from boxseg.cli import main as command
from boxseg.datamodules.labelled import LabelledImages
from boxseg.datamodules.sampling import Draw
from boxseg.datamodules.semantic import SemanticCrops
from boxseg.engine.data import load_dataset
from boxseg.engine.recipes import load_recipe
from boxseg.experiments.benchmarks import peers
from boxseg.experiments.benchmarks.harness import OUT, fresh, show, timed, tiny_model
from boxseg.experiments.benchmarks.workloads import workload
from boxseg.io.processes import map_cores
from boxseg.io.threads import map_threads
from boxseg.store.label_folder import LabelFolder
from boxseg.store.layout import semantic_path
from boxseg.structures.examples import ExampleSettings
from boxseg.structures.records import Sample

INPUTS = {
    "1 image": (1, None, None),
    "200 images": (200, None, None),
    "5,000 thumbnails": (5000, 128, 1),
    "8 × 12 megapixels": (8, 4000, None),
    "500 boxes": (1, 1600, 500),
}
_LONG = 20  # seconds; a longer command's call is not timed, since they differ by the start-up alone


class Part(NamedTuple):
    """Slow work is timed on so many of an input's images, and scaled up. None leaves the input out."""

    one: int | None = 1
    photos: int | None = 200
    thumbnails: int | None = 5000
    large: int | None = 8
    crowded: int | None = 1


_WHOLE = Part()


def seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        work(*arguments)
    return time.perf_counter() - start


@cache
def _labels(data: Path) -> LabelFolder:
    timed("label", data, "--method", "ellipse", "--out", out := fresh(f"speed-labels-{data.parent.name}"))
    return LabelFolder(out)


@cache
def _box_net() -> Path:
    """Its training does not bear on its speed, so it is short."""
    options = ("--config", "box-net", "--trainer.max_steps", 30, "--data.holdout", 0)
    timed("train", workload(8), *options, "--out", out := fresh("speed-box-net"))
    return out


def _row(title: str, part: Part, cell: Callable[[Path, float], str]) -> None:
    """`cell` gets the data, and the factor by which it falls short of the input."""
    cells = [
        cell(workload(count, longest, boxes), images / count) if count else "-"
        for count, (images, longest, boxes) in zip(part, INPUTS.values(), strict=True)
    ]
    show(title, *cells)


def _in_words(value: float, factor: float = 1) -> str:
    value *= factor
    return "~" * (factor > 1) + f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def ours(template: str, part: Part = _WHOLE) -> None:
    def words(data: Path) -> list[str]:
        names: dict[str, Any] = {"DATA": lambda: data, "LABELS": lambda: _labels(data).path, "MODEL": tiny_model}
        names |= {"OUT": partial(fresh, "speed-out"), "BOXNET": _box_net}
        return [str(names[word]()) if word in names else word for word in template.split()]

    def call(data: Path) -> float:
        arguments = words(data)
        return seconds(lambda: command(arguments) and sys.exit(f"{arguments} failed"))

    def cell(data: Path, factor: float) -> str:
        if factor > 1:
            return _in_words(call(data), factor)
        whole = timed(*words(data)).seconds
        return _in_words(whole) + ("" if whole > _LONG else f", {_in_words(call(data))}")

    call(workload(1))  # a call is timed with its libraries loaded
    hidden = ("--out", "--method", "--model")
    _row(
        "`" + " ".join(word for word in template.split() if not word.isupper() and word not in hidden) + "`", part, cell
    )


def theirs(title: str, peer: peers.Peer, spread: Callable[..., Iterable[object]], part: Part = _WHOLE) -> None:
    """With its libraries and its network loaded, and its annotations read."""

    def cell(data: Path, factor: float) -> str:
        samples = list(_labels(data).samples.values())
        fresh("speed-peer").mkdir()
        return _in_words(seconds(lambda: deque(spread(peer, samples), maxlen=0)), factor)

    cell(workload(1), 1)
    _row(title, part, cell)


def _by_box(peer: peers.Peer, samples: Sequence[Sample]) -> Iterable[object]:
    """One image's boxes on all cores too."""
    groups = [replace(s, boxes=s.boxes[k : k + 25]) for s in samples for k in range(0, len(s.boxes), 25)]
    return map_threads(peer, groups)


def start_up() -> None:
    for words in (["-c", "import torch"], ["-c", "import boxseg"], ["-m", "boxseg", "--help"]):
        runs = [seconds(subprocess.check_output, [sys.executable, *words]) for _ in range(3)]
        show(" ".join(words[1:]), min(runs))


def files() -> None:
    theirs("The limit: decode and write", peers.decode_and_write(OUT / "speed-peer"), map_cores)
    ours("check DATA")
    for method in ("box", "box-i", "ellipse"):
        ours(f"label DATA --method {method} --out OUT")
    ours("report LABELS")
    ours("convert LABELS --to coco --out OUT")
    ours("convert LABELS --to voc --out OUT", Part(crowded=None))
    ours("convert LABELS --to yolo --out OUT")
    theirs("Its peer: pycocotools and OpenCV's contours", peers.contours(OUT / "speed-peer"), map_cores)
    ours("evaluate LABELS DATA")
    _row("Its peer: pycocotools", _WHOLE, lambda data, _: _in_words(seconds(peers.coco_ap, data, _labels(data).path)))


def generators() -> None:
    ours("label DATA --method box-sam --out OUT")
    ours("label DATA --method box-sam-fast --out OUT")
    ours("label DATA --method grabcut+ --out OUT")
    ours("label DATA --method mcg --out OUT", Part(thumbnails=1000))
    ours("label DATA --method mg+ --out OUT", Part(thumbnails=1000))
    ours("label DATA --method grabcut+i --out OUT", Part(photos=40, thumbnails=100))
    ours("label DATA --method grabcut --out OUT", Part(photos=40, thumbnails=500, large=None))
    theirs("Their peer: `cv2.grabCut`", peers.grabcut, _by_box, Part(photos=40, thumbnails=500, large=2))
    ours("label DATA --method box-net --model BOXNET --out OUT", Part(photos=40, thumbnails=200))
    ours("label DATA --method sam --out OUT", Part(photos=16, thumbnails=16))
    theirs("Their peer: a loop of SAM", peers.sam_loop(), map, Part(photos=8, thumbnails=8))


def models() -> None:
    out = OUT / "speed-peer"
    ours("predict MODEL DATA --out OUT", Part(crowded=None))
    theirs(
        "Its peer: a PyTorch loop", peers.torch_loop(tiny_model(), out, False), map, Part(thumbnails=500, crowded=None)
    )
    ours("predict MODEL DATA --crf true --out OUT", Part(thumbnails=500, crowded=None))
    few = Part(photos=40, thumbnails=500, large=2, crowded=None)
    theirs("Its peer: that loop and pydensecrf", peers.torch_loop(tiny_model(), out, True), map_threads, few)
    ours("panoptic DATA --detections input --masks-from grabcut+ --out OUT", Part(thumbnails=200))


def loader() -> None:
    """Milliseconds for a crop of the `quick` recipe, on one core."""

    def measure(name: str) -> None:
        folder, recipe = _labels(workload(*INPUTS[name])), load_recipe("quick", {})
        dataset = load_dataset(workload(*INPUTS[name]))
        samples = [folder.samples[sample.name] for sample in dataset.samples[:200]]
        settings = ExampleSettings(classes=folder.classes, model=recipe.model, data=recipe.data, compact=True)
        crops = SemanticCrops([LabelledImages(dataset, folder)], settings)
        peer = peers.torchvision_crops(recipe, folder.path)
        steps: list[Callable[[int, Sample], object]] = [
            lambda _, s: [np.asarray(Image.open(path)) for path in (s.path, semantic_path(folder.path, s.name))],
            lambda k, _: crops[Draw.of(k, seed=k)],
            lambda k, _: crops[Draw.of(k, seed=k + len(samples))],
            lambda _, sample: peer(sample),
        ]
        totals = (seconds(deque, map(step, range(len(samples)), samples), 0) for step in steps)
        show(name, *(f"{1000 * total / len(samples):.1f}" for total in totals))

    show("ms a crop", "decoding", "first epoch", "later epochs", "torchvision")
    for name in list(INPUTS)[1:4]:
        list(map_threads(measure, [name]))


def main() -> None:
    start_up()
    show("seconds: command, Python call", *INPUTS)
    files()
    generators()
    models()
    loader()
