"""Checkpoints, progress and guards while Lightning trains a round."""

import io
import logging
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.plugins.io import TorchCheckpointIO
from tqdm import tqdm

from boxseg.engine.data import log
from boxseg.io.files import write_bytes
from boxseg.models.task_module import SELECTION_METRIC
from boxseg.structures.errors import BoxsegError

_LOOK_EVERY = 10  # steps between two looks at the weights or the loss, each of which waits for a GPU


def _has_stepped(trainer: pl.Trainer, batch_index: int) -> bool:
    """Whether this batch ended with a step of the optimiser, and did not only add to the gradient."""
    return (batch_index + 1) % trainer.accumulate_grad_batches == 0


class AtomicCheckpoints(TorchCheckpointIO):
    """Writes a checkpoint whole or not at all."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        torch.save(checkpoint, buffer := io.BytesIO())  # torch's own error for a full disk does not say so
        write_bytes(Path(path), buffer.getvalue())


class RoundCheckpoints(Checkpoint):
    """Keeps `best.ckpt` with its validation metrics, and `last.ckpt` to resume from.

    Lightning's `ModelCheckpoint` would put the folder's path, with a user's name, in each checkpoint.

    Args:
        every: Steps between two saves of `last.ckpt`.
        validated_every: Steps between validations. Such a step is saved after its validation, which a resumed run
            would otherwise skip.
    """

    def __init__(self, folder: Path, every: int, validated_every: int | None) -> None:
        self.best_path, self.last_path = folder / "best.ckpt", folder / "last.ckpt"
        self.every, self.validated_every = every, validated_every
        self.best: dict[str, float] = {}
        self.stopped_early = False

    @property
    def state_key(self) -> str:
        return "Supervisor"  # its key in checkpoints of format version 1

    def state_dict(self) -> dict[str, Any]:
        return {"best": self.best, "stopped_early": self.stopped_early}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.best, self.stopped_early = state_dict["best"], state_dict.get("stopped_early", False)

    def on_fit_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        trainer.should_stop |= self.stopped_early

    def on_train_batch_end(
        self, trainer: pl.Trainer, module: pl.LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        step = trainer.global_step
        is_validated = self.validated_every is not None and step % self.validated_every == 0
        if _has_stepped(trainer, batch_idx) and step % self.every == 0 and not is_validated:
            trainer.save_checkpoint(self.last_path)

    def on_validation_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        metrics = {key: float(value) for key, value in trainer.callback_metrics.items() if key.startswith("val/")}
        self.stopped_early = trainer.should_stop
        if metrics.get(SELECTION_METRIC, -1) > self.best.get(SELECTION_METRIC, -1):
            self.best = metrics
            trainer.save_checkpoint(self.best_path)
        trainer.save_checkpoint(self.last_path)


class StopOnNaN(pl.Callback):
    """Ends the run before a NaN reaches a checkpoint. Weights, unlike losses, are the same on all ranks."""

    def on_train_batch_end(self, trainer: pl.Trainer, module: pl.LightningModule, *_: Any) -> None:
        if trainer.global_step % _LOOK_EVERY == 0:
            self._require_finite(trainer, module)

    def on_save_checkpoint(self, trainer: pl.Trainer, module: pl.LightningModule, checkpoint: dict[str, Any]) -> None:
        self._require_finite(trainer, module)

    @staticmethod
    def _require_finite(trainer: pl.Trainer, module: pl.LightningModule) -> None:
        if not torch.nn.utils.get_total_norm([p for p in module.parameters() if p.requires_grad]).isfinite():
            raise BoxsegError(
                f"the loss became NaN by step {trainer.global_step}; the last good checkpoint is kept. "
                "Try a lower --optimiser.lr with another --out"
            )


class CountOn(pl.Callback):
    """Makes the loggers' steps go on from the `offset` steps of the earlier rounds, so that each curve is one line."""

    def __init__(self, offset: int) -> None:
        self.offset = offset

    def on_train_batch_start(self, trainer: pl.Trainer, *_: Any) -> None:
        # Lightning has no public way to set this count, which it uses for logging alone.
        trainer.fit_loop.epoch_loop._batches_that_stepped = self.offset + trainer.global_step


class Progress(pl.Callback):
    """One bar for the steps of a round, which obeys the level of boxseg's log."""

    def __init__(self, title: str) -> None:
        self.title = title
        self.bar = tqdm(disable=True)

    def on_train_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self.bar = tqdm(
            desc=self.title,
            total=trainer.max_steps,
            initial=trainer.global_step,
            unit="step",
            mininterval=2,
            disable=not log.isEnabledFor(logging.WARNING),
        )

    def on_train_batch_end(
        self, trainer: pl.Trainer, module: pl.LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if _has_stepped(trainer, batch_idx):
            if trainer.global_step % _LOOK_EVERY == 0:
                self.bar.set_postfix(loss=float(trainer.callback_metrics["loss"]), refresh=False)
            self.bar.update()

    def on_train_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self.bar.close()

    def on_exception(self, trainer: pl.Trainer, module: pl.LightningModule, exception: BaseException) -> None:
        self.bar.close()
