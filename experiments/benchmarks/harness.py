"""The data, and the timing of whole commands."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from boxseg.engine.data import load_dataset
from boxseg.engine.evaluate_masks import score_folder
from boxseg.store.label_folder import LabelFolder

DATA = Path(os.environ.get("BOXSEG_DATA", "../shared/data"))
VOC = DATA / "voc2007"
OUT = Path("build/bench")


class Cost(NamedTuple):
    seconds: float
    gigabytes: float
    """Peak resident memory."""


def fresh(name: str) -> Path:
    shutil.rmtree(OUT / name, ignore_errors=True)
    return OUT / name


def timed(*words: object) -> Cost:
    """A boxseg command, from its start to its exit."""
    OUT.mkdir(parents=True, exist_ok=True)
    start, record = time.perf_counter(), OUT / "peak"
    # A child's peak starts from its parent's size, so a small process stands between.
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[2:], check=True); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=open(sys.argv[1], 'w'))"
    )
    command = [sys.executable, "-c", measure, str(record), sys.executable, "-m", "boxseg", *map(str, words)]
    if (result := subprocess.run(command, capture_output=True, text=True)).returncode:
        sys.exit(result.stderr[-2000:])
    return Cost(time.perf_counter() - start, int(record.read_text()) / 1e6)


def val_miou(model: Path, name: str, *options: object) -> float:
    """In per cent, on VOC's val split."""
    timed("predict", model, VOC, "--split", "val", "--out", masks := fresh(name), *options)
    return 100 * (score_folder(LabelFolder(masks), load_dataset(VOC, "val")).miou or 0)


def tiny_model() -> Path:
    """The demo's run, whose network costs next to nothing, so that a timing shows the work around it."""
    if not (OUT / "demo" / "run" / "model.safetensors").exists():
        timed("demo", "--out", OUT / "demo")
    return OUT / "demo" / "run"


def show(*cells: object) -> None:
    print("|", " | ".join(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)
