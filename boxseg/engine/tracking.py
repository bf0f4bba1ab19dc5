"""Weights & Biases: one run across all rounds and resumes. Only rank 0 has a tracker that does anything."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pytorch_lightning.loggers import Logger

from boxseg.io.private_paths import without_paths
from boxseg.structures.errors import BoxsegError
from boxseg.structures.masks import ClassImage
from boxseg.structures.recipe import Recipe
from boxseg.structures.records import ClassMap, Pixels

_PRIVATE: dict[str, Any] = {
    "console": "off",
    "save_code": False,
    "disable_git": True,
    "x_disable_meta": True,
    "x_disable_machine_info": True,
    "x_save_requirements": False,
}
"""By default, the client sends the command line, the program's path, and the user's and the machine's names."""


class Tracker(Logger):
    """Lightning counts steps from 0 in each round; `offset` is the number of steps before this one."""

    name, version = "wandb", None

    def __init__(self) -> None:
        super().__init__()
        self.run: Any = None
        self.offset = 0

    def log_hyperparams(self, params: Any, *args: Any, **kwargs: Any) -> None:
        """The recipe was logged when the run began."""

    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        if self.run:
            figures = {key: value for key, value in metrics.items() if key != "epoch"}
            self.run.log({**figures, "step": self.offset + (step or 0) + 1})

    def log_overlays(self, pictures: Iterable[tuple[str, Pixels, ClassImage]], classes: ClassMap, step: int) -> None:
        import wandb

        names = dict(enumerate(classes.titles))
        images = [
            wandb.Image(image, caption=name, masks={"prediction": {"mask_data": mask, "class_labels": names}})
            for name, image, mask in pictures
        ]
        self.log_metrics({"overlays": images}, step)

    def log_model(self, path: Path) -> None:
        self.run.log_artifact(path, name=f"model-{self.run.id}", type="model")

    @contextmanager
    def tracking(self, recipe: Recipe, folder: Path, id: str) -> Iterator[None]:
        if not recipe.wandb.project:
            yield
            return
        import wandb

        try:
            self.run = wandb.init(
                project=recipe.wandb.project,
                id=id,
                name=folder.resolve().name,
                resume="allow",
                dir=folder.resolve(),  # the client's service may have been started from another folder
                settings=wandb.Settings(**_PRIVATE),
            )
        except wandb.Error as error:
            raise BoxsegError(f"Weights & Biases: {error} (WANDB_MODE=offline logs without an account)") from error
        with self.run:
            self.run.config.update(without_paths(asdict(recipe)), allow_val_change=True)
            self.run.define_metric("*", step_metric="step")
            yield
