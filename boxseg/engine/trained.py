"""The result of `train`, and the choice between its rounds."""

from dataclasses import dataclass
from pathlib import Path

from boxseg.models.model_file import FILE_NAME
from boxseg.models.task_module import SELECTION_METRIC
from boxseg.structures.records import Problem

_TIE = 0.01
"""Labels from boxes flatter a model that copies their errors, so a later round wins if it is this close."""
_TITLES = {SELECTION_METRIC: "mIoU against labels from the validation boxes", "val/miou": "against true masks"}


@dataclass(frozen=True)
class Trained:
    """A finished run. It can be passed wherever a path is taken."""

    path: Path
    rounds: list[dict[str, float]]
    """The validation metrics of each round's best checkpoint."""
    chosen: int
    """The round whose model is the run's, from 1."""
    problems: tuple[Problem, ...]

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        lines = [f"round {number}: {in_words(metrics)}" for number, metrics in enumerate(self.rounds, 1)]
        return "\n".join([*lines, f"{self.path / FILE_NAME}: the model of round {self.chosen}"])


def in_words(metrics: dict[str, float]) -> str:
    scores = [f"{title} {100 * metrics[name]:.1f}" for name, title in _TITLES.items() if name in metrics]
    return ", ".join(scores) or "not validated"


def best_round(rounds: list[dict[str, float]]) -> int:
    """The last round, counted from 1, that scores nearly as well as the best."""
    scores = [metrics.get(SELECTION_METRIC, 0) for metrics in rounds]
    return max(number for number, score in enumerate(scores, 1) if score >= max(scores) - _TIE)
