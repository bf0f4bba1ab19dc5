"""Checkpoints, progress and guards while Lightning trains."""

import io
import logging
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import Checkpoint, ModelCheckpoint
from pytorch_lightning.plugins.io import TorchCheckpointIO
from tqdm import tqdm

from boxseg.engine.data import log
from boxseg.io.files import write_bytes
from boxseg.models.model_file import stamp
from boxseg.models.semantic_module import SELECTION_METRIC
from boxseg.structures.errors import BoxsegError


class AtomicCheckpoints(TorchCheckpointIO):
    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        torch.save(checkpoint, buffer := io.BytesIO())  # torch's own error for a full disk does not say so
        write_bytes(Path(path), buffer.getvalue())


class BestCheckpoint(ModelCheckpoint):
    """Keeps the best at `path`. Lightning's own state would put that path, with a user's name, in each checkpoint."""

    def __init__(self, path: Path) -> None:
        super().__init__(
            path.parent,
            path.stem,
            SELECTION_METRIC,
            mode="max",
            save_on_train_epoch_end=False,
            enable_version_counter=False,
        )
        self._path = str(Path(str(self.dirpath), path.name))

    @property
    def state_key(self) -> str:
        """As its base class has it, which is how earlier releases saved it."""
        return super().state_key.replace(type(self).__name__, ModelCheckpoint.__name__)

    def state_dict(self) -> dict[str, Any]:
        return {"best_model_score": self.best_model_score}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if (score := state_dict["best_model_score"]) is not None:
            self.best_model_score = self.kth_value = score
            self.best_model_path = self.kth_best_model_path = self._path
            self.best_k_models = {self._path: score}


class LastCheckpoint(Checkpoint):
    """A step that is validated is saved after its validation, which a resumed run would otherwise skip."""

    def __init__(self, path: Path, every: int, validated_every: int | None) -> None:
        self.path, self.every, self.validated_every = path, every, validated_every

    def on_train_batch_end(self, trainer: pl.Trainer, *_: Any) -> None:
        step = trainer.global_step
        if step % self.every == 0 and (self.validated_every is None or step % self.validated_every):
            trainer.save_checkpoint(self.path)

    def on_validation_end(self, trainer: pl.Trainer, *_: Any) -> None:
        trainer.save_checkpoint(self.path)


class Supervisor(pl.Callback):
    """Shows progress, stops on NaN before it reaches a checkpoint, and keeps the best validation figures."""

    def __init__(self, description: dict[str, Any], title: str) -> None:
        self.description, self.title = description, title
        self.best: dict[str, float] = {}
        self.bar = tqdm(disable=True)

    def on_train_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        quiet = not log.isEnabledFor(logging.WARNING)
        self.bar = tqdm(
            desc=self.title,
            total=trainer.max_steps,
            initial=trainer.global_step,
            unit="step",
            mininterval=2,
            disable=quiet,
        )

    def on_train_batch_end(self, trainer: pl.Trainer, module: pl.LightningModule, outputs: Any, *_: Any) -> None:
        if trainer.global_step % 10 == 0:
            self._require_finite(trainer, module)
            self.bar.set_postfix(loss=float(outputs["loss"]), refresh=False)
        self.bar.update()

    def on_train_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self.bar.close()

    def on_exception(self, trainer: pl.Trainer, module: pl.LightningModule, exception: BaseException) -> None:
        self.bar.close()

    def on_validation_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        figures = {key: float(value) for key, value in trainer.callback_metrics.items() if key.startswith("val/")}
        if figures.get(SELECTION_METRIC, -1) > self.best.get(SELECTION_METRIC, -1):
            self.best = figures

    def on_save_checkpoint(self, trainer: pl.Trainer, module: pl.LightningModule, checkpoint: dict[str, Any]) -> None:
        self._require_finite(trainer, module)
        checkpoint["boxseg"] = stamp(self.description)

    def state_dict(self) -> dict[str, Any]:
        return {"best": self.best}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.best = state["best"]

    @staticmethod
    def _require_finite(trainer: pl.Trainer, module: pl.LightningModule) -> None:
        """Weights, unlike losses, are the same on all ranks, so all stop together."""
        if not torch.nn.utils.get_total_norm([p for p in module.parameters() if p.requires_grad]).isfinite():
            raise BoxsegError(
                f"the loss became NaN by step {trainer.global_step}; the last good checkpoint is kept. "
                "Try a lower --optimiser.lr with another --out"
            )
