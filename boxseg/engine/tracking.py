"""The loggers of a run: CSV files in each round's folder, and one run of Weights & Biases over all rounds."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from pytorch_lightning.loggers import CSVLogger, WandbLogger
from torch import nn

from boxseg.engine.recipes import recipe_record
from boxseg.inference.instance import InstancePredictor
from boxseg.inference.semantic import SemanticPredictor
from boxseg.io.images import read_sample, resize_image, resize_indices
from boxseg.io.private_paths import without_paths
from boxseg.structures.errors import BoxsegError
from boxseg.structures.masks import compose
from boxseg.structures.recipe import Recipe
from boxseg.structures.records import Dataset
from boxseg.structures.scene import Scene
from boxseg.structures.sizes import shrunk

_PRIVATE: dict[str, Any] = {
    "console": "off",
    "save_code": False,
    "disable_git": True,
    "x_disable_meta": True,
    "x_disable_machine_info": True,
    "x_save_requirements": False,
}
"""By default, the client sends the command line, the program's path, and the user's and the machine's names."""
_OVERLAY_SIZE = 512  # pixels


class RoundCsvLogger(CSVLogger):
    """Writes `logs/` in a round's folder, where steps count from the round's start, `offset` steps into the run."""

    def __init__(self, folder: Path, offset: int) -> None:
        super().__init__(folder, "logs", flush_logs_every_n_steps=10)
        self.offset = offset

    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        super().log_metrics(dict(metrics), None if step is None else step - self.offset)


class RunWandbLogger(WandbLogger):
    """Lightning's logger, kept to the run's `folder`, and to the recipe as its configuration."""

    def __init__(self, recipe: Recipe, folder: Path, id: str) -> None:
        folder = folder.resolve()  # the client's service may have been started from another folder
        super().__init__(name=folder.name, save_dir=folder, id=id, project=recipe.wandb.project, settings=_PRIVATE)
        self.recipe = recipe

    def log_hyperparams(self, params: Any) -> None:
        """The recipe has all that the module's hyperparameters have, partly under the same names."""

    @contextmanager
    def running(self) -> Iterator[None]:
        """Start the run and end it. One that the user's program has started is logged to, and left open."""
        import wandb

        is_ours = wandb.run is None
        try:
            run = self.experiment
        except wandb.Error as error:
            raise BoxsegError(f"Weights & Biases: {error} (WANDB_MODE=offline logs without an account)") from error
        with run if is_ours else nullcontext():
            super().log_hyperparams(without_paths(recipe_record(self.recipe)))
            yield

    def log_overlays(
        self, model: Path, dataset: Dataset, *, network: nn.Module | None, device: str | None, step: int
    ) -> None:
        """Log the first few images of the data set with the model's masks."""
        samples = dataset.samples[: self.recipe.wandb.overlays]
        images = [read_sample(sample) for sample in samples]
        small = [resize_image(image, shrunk(image.shape, _OVERLAY_SIZE)) for image in images]
        if self.recipe.task == "semantic":
            predictor = SemanticPredictor(model, device, network=network)
            names, class_maps = predictor.classes, list(predictor.class_maps(small))
        else:
            by_box, names = InstancePredictor(model, device, network=network), dataset.classes.titles
            class_maps = [
                compose(sample, list(by_box.masks([Scene.of(sample, image)])), dataset.classes)
                for sample, image in zip(samples, images, strict=True)
            ]
        masks = [
            {"prediction": {"mask_data": resize_indices(each, image.shape[:2]), "class_labels": dict(enumerate(names))}}
            for each, image in zip(class_maps, small, strict=True)
        ]
        self.log_image("overlays", small, step, caption=[sample.name for sample in samples], masks=masks)

    def log_model_file(self, path: Path) -> None:
        self.experiment.log_artifact(path, name=f"model-{self.experiment.id}", type="model")
