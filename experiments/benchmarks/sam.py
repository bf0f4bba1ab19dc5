"""`sam` on three data sets, and its speed beside a plain transformers loop."""

import subprocess
import sys
import time
from pathlib import Path

from boxseg.experiments.benchmarks.harness import DATA, fresh, show, timed
from boxseg.experiments.benchmarks.labels import COLUMNS, SETS, measure

_LOOP = """
import sys
from boxseg.experiments.benchmarks.peers import sam_loop
from boxseg.engine.data import load_dataset
list(map(sam_loop(), (sample for sample in load_dataset(sys.argv[1]).samples if sample.objects)))
"""


def plain_loop(data: Path) -> float:
    """Seconds, from the start of its process."""
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", _LOOP, data], check=True, capture_output=True)
    return time.perf_counter() - start


def speed() -> None:
    timed("download", "--method", "sam")
    ours = timed("label", DATA / "yolo", "--out", fresh("yolo-sam"), "--method", "sam", "--device", "cpu").seconds
    peer = plain_loop(DATA / "yolo")
    print(f"the YOLO set: boxseg {ours:.1f} s, a plain loop that writes nothing {peer:.1f} s: {peer / ours:.2f}×")


def main() -> None:
    speed()
    show(*COLUMNS)
    for name in SETS:
        measure(name, "sam")
