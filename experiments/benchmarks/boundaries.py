"""The shipped boundary network on BSDS500's test split."""

import boxseg
from boxseg.experiments.benchmarks.harness import DATA


def main() -> None:
    print(boxseg.evaluate("shipped", DATA / "bsds500", split="test"))
    official = (DATA / "bsds500/gpb-ucm/eval_bdry.txt").read_text().split()
    print(f"gPb-UCM, as published: ODS {float(official[3]):.3f}, OIS {float(official[6]):.3f}")
