"""A training run on disk.

run.json             the settings, the classes and each finished round's metrics
config.yaml          the recipe in full, which `--config` accepts
model.safetensors    the chosen round's model
round-N/             labels/, checkpoints/, logs/ and that round's model.safetensors
"""

import csv
from collections import defaultdict
from pathlib import Path
from typing import Any

from boxseg.io.files import read_json, require_version, write_json

FORMAT_VERSION = 1
VALIDATION_LABELS = "validation-labels"


class RunFolder:
    """The folder of a training run, which need not exist yet."""

    def __init__(self, path: Path) -> None:
        self.path, self._file = path, path / "run.json"

    def exists(self) -> bool:
        return self._file.is_file()

    def round(self, number: int) -> Path:
        return self.path / f"round-{number}"

    def checkpoints(self, number: int) -> Path:
        return self.round(number) / "checkpoints"

    def labels(self, number: int, position: int) -> Path:
        """Where a round keeps the labels of the training set at that position, counted from 0."""
        return self.round(number) / (f"labels-{position + 1}" if position else "labels")

    def read(self) -> dict[str, Any]:
        return require_version(self._file, read_json(self._file), FORMAT_VERSION, "the record of a boxseg run")

    def update(self, **changes: Any) -> dict[str, Any]:
        state = (self.read() if self.exists() else {"format_version": FORMAT_VERSION}) | changes
        write_json(self._file, state, indent=1)
        return state

    def curves(self) -> dict[str, dict[int, float]]:
        """Each logged metric by step, counted over all rounds. After a resume, the later value stands."""
        curves: dict[str, dict[int, float]] = defaultdict(dict)
        state = self.read()
        for number in range(1, len(state["rounds"]) + 2):
            logs = self.round(number).glob("logs/version_*/metrics.csv")
            for path in sorted(logs, key=lambda path: int(path.parent.name.removeprefix("version_"))):
                with path.open(newline="", errors="replace") as file:
                    for row in csv.DictReader(file):
                        if None in row.values():  # cut short by a kill
                            continue
                        step = (number - 1) * state["steps"] + int(row.pop("step")) + 1
                        for key, value in row.items():
                            if value and key != "epoch":
                                curves[key][step] = float(value)
        return curves
