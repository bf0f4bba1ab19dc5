"""Run the named benchmarks, or all of them. Their output stays in `build/bench`."""

import os
import platform
import sys
from importlib import import_module

BENCHMARKS = (
    "box_sam",
    "labels",
    "boundaries",
    "crf",
    "sam",
    "polygons",
    "consumers",
    "quick",
    "default",
    "rounds",
    "instances",
    "panoptic",
    "speed",
    "limits",
    "kills",
    "install",
    "gpu",
)

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(BENCHMARKS):
        sys.exit(f"there is no benchmark {unknown.pop()}; the benchmarks are {', '.join(BENCHMARKS)}")
    print(f"{platform.machine()}, {os.cpu_count()} cores")
    for name in sys.argv[1:] or BENCHMARKS:
        print(f"\n## {name}", flush=True)
        import_module(f"boxseg.experiments.benchmarks.{name}").main()
