"""What boxseg's LightningModules share: the optimiser, the scores, and checkpoints that describe themselves."""

import json
import math
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import pytorch_lightning as pl
import torch
from pytorch_lightning.utilities.types import OptimizerLRSchedulerConfig
from torch import Tensor, nn
from torch.utils.data import DistributedSampler
from torchmetrics import MeanMetric, Metric

from boxseg.io.files import PathLike
from boxseg.models.losses import Loss
from boxseg.models.model_file import read_model, stamp
from boxseg.models.optimisation import Optimisation
from boxseg.ops.normalise import Normalise
from boxseg.structures.errors import BoxsegError
from boxseg.structures.examples import ClassNames, ExampleSettings
from boxseg.structures.rendering import Rendering, recorded_rendering

SELECTION_METRIC = "val/box_miou"
"""mIoU against labels made from the validation boxes. It alone picks checkpoints and rounds."""
Batch = Mapping[str, Tensor] | Sequence[Tensor]
"""Images and targets as a pair, or by name: `image`, with `labels` made from boxes, the `truth`, or both."""
_SCORE_NAMES = {"labels": "box_miou", "truth": "miou"}


def _as_list(loaders: Any) -> list[Any]:
    """The Trainer's loaders, which may be one, a sequence or a dictionary."""
    loaders = list(loaders.values()) if isinstance(loaders, Mapping) else loaders
    return list(loaders) if isinstance(loaders, list | tuple) else [loaders]


def _example_settings(source: Any) -> list[ExampleSettings]:
    """Those of boxseg's data sets within a loader, a `Subset` or a `ConcatDataset`."""
    if isinstance(settings := getattr(source, "settings", None), ExampleSettings):
        return [settings]
    parts = [source.dataset] if hasattr(source, "dataset") else getattr(source, "datasets", [])
    return [settings for part in parts for settings in _example_settings(part)]


class TaskModule(pl.LightningModule):
    """The base of the modules. A task adds `forward`, `training_step`, `predict_step`, `score` and `describe`."""

    task: ClassVar[str]
    """As recipes and model files name it."""
    batch_parts: ClassVar[tuple[str, ...]] = ("image", "truth")
    """The names of the tensors in a batch that is a tuple."""
    network: nn.Module
    """All that a model file holds."""

    def __init__(self, network: nn.Module, loss: Loss | None, optimisation: Optimisation) -> None:
        super().__init__()
        if loss is not None and (isinstance(loss, type) or not callable(loss)):
            raise BoxsegError(f"loss must be a function or an object that takes logits and targets, not {loss!r}")
        self.network = network
        self.loss = loss
        self.optimisation = optimisation
        self.normalise = Normalise()
        self.rendering = Rendering()
        """How the images that it trains on are shown."""
        self._adopted: dict[str, Any] = {}
        self.metrics = nn.ModuleDict({target: self.new_metric() for target in _SCORE_NAMES})
        """One for the `labels` made from boxes, and one for the `truth`."""
        if not optimisation.settings.encoder_lr:
            for parameter in self.pretrained_parameters():
                parameter.requires_grad_(False)

    # What a task provides.

    def pretrained_parameters(self) -> set[Tensor]:
        """Those that train at `encoder_lr`."""
        raise NotImplementedError

    def score(self, batch: Mapping[str, Tensor]) -> None:
        """Update `metrics` with a validation or test batch."""
        raise NotImplementedError

    def describe(self) -> dict[str, Any]:
        """What a model file must say for `boxseg.load` to rebuild the network."""
        raise NotImplementedError

    @classmethod
    def saved_arguments(cls, path: Path, description: dict[str, Any], network: nn.Module | None) -> dict[str, Any]:
        """The constructor's arguments that a checkpoint's description gives, for the user's `network` if any."""
        raise NotImplementedError

    def new_metric(self) -> Metric:
        return MeanMetric()

    def summarise(self, stage: str, results: Mapping[str, Tensor]) -> dict[str, float]:
        """The scores to log, from what each of the `metrics` has computed. NaN stands for no such targets."""
        scores = {f"{stage}/{_SCORE_NAMES[target]}": float(result.nanmean()) for target, result in results.items()}
        return {name: score for name, score in scores.items() if not math.isnan(score)}

    def require_suitable(self, examples: ExampleSettings) -> None:
        """Refuse a data set of boxseg's that this module would learn from or score wrongly."""

    def adopt(self, examples: ExampleSettings) -> None:
        """Learn from boxseg's own training examples how the images are shown, so that `boxseg.load` does the same."""
        self.require_suitable(examples)
        self.rendering = examples.rendering
        self._adopted = examples.record()

    def get_extra_state(self) -> Tensor:
        """What `adopt` has learnt, as JSON. Only the `state_dict` comes back from `ddp_spawn` and `ddp_notebook`."""
        return torch.tensor(list(json.dumps(self._adopted).encode()), dtype=torch.uint8)

    def set_extra_state(self, state: Tensor) -> None:
        if record := json.loads(bytes(state.tolist())):
            self.adopt(ExampleSettings.recorded(record))

    # Training.

    def by_name(self, batch: Batch | Tensor) -> Mapping[str, Tensor]:
        """A batch as a dictionary. The targets of a tuple count as the truth, and so does a `mask`."""
        if isinstance(batch, Mapping):
            if "image" not in batch:
                raise BoxsegError(f"a batch must be a tuple, or have the keys image and mask, not {', '.join(batch)}")
            return {"truth" if key == "mask" else key: values for key, values in batch.items()}
        return dict(zip(self.batch_parts, [batch] if isinstance(batch, Tensor) else batch, strict=False))

    def training_pair(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """A batch's images and targets."""
        parts = self.by_name(batch)
        if not parts.keys() & _SCORE_NAMES.keys():
            raise BoxsegError("a training batch must be a pair of images and targets, or have the keys image and mask")
        return parts["image"], parts["labels" if "labels" in parts else "truth"]

    def normalised(self, images: Tensor) -> Tensor:
        """(B, C, H, W) images as the network takes them. Floats are taken to be normalised already."""
        return images if images.is_floating_point() else self.normalise(images.permute(0, 2, 3, 1))

    def log_loss(self, loss: Tensor) -> None:
        """Lightning waits for a GPU to get each value for its progress bar, even where there is no bar."""
        self.log("loss", loss, prog_bar=bool(self._trainer and self.trainer.progress_bar_callback))

    def save_arguments(self, **arguments: Any) -> None:
        """Save these plain values and the optimiser's settings as the hyperparameters."""
        optimiser = self.optimisation.hyperparameters()
        rates = {key: optimiser.pop(key) for key in ("lr", "encoder_lr")}
        self.save_hyperparameters({**arguments, "optimiser": optimiser, **rates})

    def on_train_start(self) -> None:
        for examples in _example_settings(self.trainer.train_dataloader):
            self.adopt(examples)

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        steps = self.trainer.estimated_stepping_batches  # -1 for a loader that has no length
        optimisation = self.optimisation.at_rates(self.hparams["lr"], self.hparams["encoder_lr"])
        return optimisation.configure(
            self.parameters(),
            pretrained=self.pretrained_parameters(),
            steps=steps if steps > 0 else math.inf,
            fused=self.fuses_optimiser(),
        )

    def fuses_optimiser(self) -> bool:
        return False

    # Validation and test.

    def validation_step(self, batch: Batch, batch_idx: int = 0, dataloader_idx: int = 0) -> None:
        self._score_once(self.by_name(batch), batch_idx, self.trainer.val_dataloaders, dataloader_idx)

    def test_step(self, batch: Batch, batch_idx: int = 0, dataloader_idx: int = 0) -> None:
        self._score_once(self.by_name(batch), batch_idx, self.trainer.test_dataloaders, dataloader_idx)

    def _score_once(self, batch: Mapping[str, Tensor], batch_index: int, loaders: Any, loader_index: int) -> None:
        """Score the batch, less the repeats with which a DistributedSampler gives all ranks the same length."""
        loader = _as_list(loaders)[loader_index]
        if batch_index == 0:
            for examples in _example_settings(loader):
                self.require_suitable(examples)
        sampler = getattr(loader, "sampler", None)
        if isinstance(sampler, DistributedSampler) and loader.batch_size:
            share = len(range(sampler.rank, len(sampler.dataset), sampler.num_replicas))  # type: ignore[arg-type]
            left = max(0, share - batch_index * loader.batch_size)
            batch = {key: values[:left] for key, values in batch.items()}
        if len(batch["image"]) and any(target in batch for target in self.metrics):
            self.score(batch)

    def on_validation_epoch_end(self) -> None:
        self._log_scores("val")

    def on_test_epoch_end(self) -> None:
        self._log_scores("test")

    def _log_scores(self, stage: str) -> None:
        results = {}
        for target, metric in self.metrics.items():
            assert isinstance(metric, Metric)
            with warnings.catch_warnings():  # a rank may have seen no such target, but all must take part
                warnings.filterwarnings("ignore", "The ``compute`` method")
                results[target] = metric.compute()
            metric.reset()
        self.log_dict(self.summarise(stage, results), sync_dist=True, reduce_fx="max")  # all ranks have the same

    # Checkpoints.

    def description(self) -> dict[str, Any]:
        rendering = self.rendering.record()
        return self.describe() | ({"rendering": rendering} if rendering else {})

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["boxseg"] = stamp(self.description())
        # A subclass's `save_hyperparameters()` takes in objects too, which would keep the file from being loaded.
        checkpoint[self.CHECKPOINT_HYPER_PARAMS_KEY] = {
            key: list(value) if isinstance(value, ClassNames) else value
            for key, value in self.hparams.items()
            if not callable(value)
        }

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """A loss's own tensors, such as class weights, are loaded only where this module's loss has them too."""
        own, saved = self.state_dict(), checkpoint["state_dict"]
        kept = {key: value for key, value in saved.items() if key in own or not key.startswith("loss.")}
        checkpoint["state_dict"] = {key: value for key, value in own.items() if key.startswith("loss.")} | kept
        checkpoint["state_dict"]["_extra_state"] = own["_extra_state"]  # the description has all that it says

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls, checkpoint_path: PathLike, map_location: Any = None, **arguments: Any
    ) -> Self:
        """The module in a checkpoint. Nothing is downloaded, and no code that the file names is imported or run.

        Args:
            checkpoint_path: A checkpoint of any Trainer, or of `boxseg train`.
            map_location: The device to load onto, as in `torch.load`.
            arguments: Those of the constructor, which override the saved ones. Your own `network` must be among
                them. So must your own `loss` and `optimiser`, if you go on training with them. With a new
                `lr`, `encoder_lr` keeps its ratio to that.
        """
        path = Path(checkpoint_path)
        description, _ = read_model(path, cls.task)
        saved = cls.saved_arguments(path, description, arguments.pop("network", None))
        if arguments.get("lr") and "encoder_lr" not in arguments:
            rates = torch.load(path, "cpu", weights_only=True).get(cls.CHECKPOINT_HYPER_PARAMS_KEY, {})
            if rates.get("lr") and rates.get("encoder_lr"):
                saved["encoder_lr"] = arguments["lr"] * rates["encoder_lr"] / rates["lr"]
        # Lightning would import and call the `_instantiator` that a checkpoint's hyperparameters name.
        safely: dict[str, Any] = {"weights_only": True, "_instantiator": None, "_class_path": None}
        try:
            module: Self = super().load_from_checkpoint(path, map_location, **saved | arguments | safely)
        except RuntimeError as error:
            raise BoxsegError(f"{path}: its weights do not fit the network: {error}") from error
        module.rendering = recorded_rendering(description)
        module.restore(description)
        return module

    def restore(self, description: dict[str, Any]) -> None:
        """Take over what a checkpoint's description holds besides the constructor's arguments."""
