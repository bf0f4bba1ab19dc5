"""Every command and its Python call on small and large inputs, beside its limit and its peer."""

import contextlib
import io
import json
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

from boxseg.cli.main import main as command
from boxseg.core.threads import map_threads
from boxseg.experiments.benchmarks.harness import OUT, fresh, show, timed, tiny_model
from boxseg.experiments.benchmarks.workloads import workload

INPUTS = {
    "1 image": (1, None, None),
    "200 images": (200, None, None),
    "5,000 thumbnails": (5000, 128, 1),
    "8 × 12 megapixels": (8, 4000, None),
    "500 boxes": (1, 1600, 500),
}
_ALL, _FEW, _ONE = (
    tuple(INPUTS),
    ("1 image", "200 images", "8 × 12 megapixels", "500 boxes"),
    ("1 image", "8 × 12 megapixels"),
)
COMMANDS = {
    "check DATA": _ALL,
    "label DATA --method box --out OUT": _ALL,
    "label DATA --method box-i --out OUT": _ALL,
    "label DATA --method ellipse --out LABELS": _ALL,
    "convert LABELS --to coco --out OUT": _ALL,
    "convert LABELS --to yolo --out OUT": _ALL,
    "convert LABELS --to voc --out OUT": _ALL[:4],
    "evaluate LABELS DATA": _ALL,
    "report LABELS": _ALL,
    "label DATA --method grabcut+ --out OUT": _FEW,
    "label DATA --method mcg --out OUT": _FEW,
    "label DATA --method mg+ --out OUT": _ONE,
    "label DATA --method grabcut+i --out OUT": _ONE,
    "predict MODEL DATA --out OUT": _FEW[:3],
    "panoptic DATA --detections input --out OUT": (*_ONE, "500 boxes"),
}


def seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        work(*arguments)
    return time.perf_counter() - start


def _decode_and_write(data: Path) -> None:
    """The least that a command which makes masks must do, on all cores."""
    (out := fresh("speed-limit")).mkdir()

    def one(path: Path) -> None:
        Image.fromarray(np.zeros(np.asarray(Image.open(path)).shape[:2], np.uint8)).save(
            out / f"{path.stem}.png", compress_level=1
        )

    deque(map_threads(one, data.parent.glob("images/*")), maxlen=0)


def _cocoeval(data: Path, labels: Path) -> None:
    """It gives COCO's AP alone."""
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    true, rows = COCO(data), json.loads((labels / "instances.json").read_text())["annotations"]
    true.dataset["info"] = {}
    evaluation = COCOeval(true, true.loadRes([row | {"score": row["quality"]} for row in rows]), "segm")
    evaluation.evaluate()
    evaluation.accumulate()


def _loader(data: Path) -> tuple[float, float]:
    """Seconds for 200 training crops of the `quick` recipe, and for decoding as many images."""
    from functools import partial

    from boxseg.core.label_folder import LabelFolder
    from boxseg.datamodules.semantic import Target, TrainingCrops
    from boxseg.workflows.recipes import load_recipe

    folder, recipe = LabelFolder(data), load_recipe("quick", {})
    table, samples = folder.classes.indices_in(folder.classes), list(folder.samples.values())
    examples = [(sample, Target(partial(folder.semantic, sample), table, sample.path)) for sample in samples]
    crops, keys = TrainingCrops(examples, recipe.model, recipe.data), [k % len(samples) for k in range(200)]
    ours = seconds(lambda: [crops[k, k] for k in keys])
    return ours, seconds(lambda: [np.asarray(Image.open(samples[k].path)).shape for k in keys])


def start_up() -> None:
    for words in (["-c", "import torch"], ["-c", "import boxseg"], ["-m", "boxseg", "--help"]):
        runs = [seconds(subprocess.check_output, [sys.executable, *words]) for _ in range(3)]
        show(" ".join(words[1:]), min(runs))


def main() -> None:
    start_up()
    data = {name: workload(*sizes) for name, sizes in INPUTS.items()}
    labels = {name: OUT / f"speed-labels-{k}" for k, name in enumerate(INPUTS)}
    show("seconds: command, Python call", *INPUTS)
    show("decode and write", *(f"{seconds(_decode_and_write, d):.2f}" for d in data.values()))
    for template, inputs in COMMANDS.items():
        cells = dict.fromkeys(INPUTS, "-")
        for name in inputs:

            def words(name: str = name, template: str = template) -> list[str]:
                own = fresh(labels[name].name) if template.endswith("--out LABELS") else labels[name]
                names = {"DATA": data[name], "LABELS": own, "OUT": fresh("speed-out"), "MODEL": tiny_model()}
                return [str(names.get(word, word)) for word in template.split()]

            if name == inputs[0]:
                seconds(command, words())  # a call is timed with its libraries loaded
            whole, again = timed(*words()).seconds, words()
            cells[name] = f"{whole:.1f}, {seconds(command, again):.2f}"
        show(
            " ".join(word for word in template.split() if not word.isupper() and word not in ("--out", "--method")),
            *cells.values(),
        )
    show("pycocotools", *(f"{seconds(_cocoeval, data[n], labels[n]):.2f}" for n in INPUTS))
    show(
        "200 training crops, their decoding",
        *("{:.2f}, {:.2f}".format(*_loader(labels[n])) if n in _ALL[1:4] else "-" for n in INPUTS),
    )
