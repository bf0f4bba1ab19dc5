"""One call of Lightning's `fit`, in a folder that it can be resumed from."""

import logging
import math
import os
import shutil
import signal
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from lightning_fabric.plugins.environments.lightning import LightningEnvironment
from lightning_fabric.plugins.environments.torchelastic import TorchElasticEnvironment
from lightning_fabric.utilities.exceptions import MisconfigurationException
from pytorch_lightning.loggers import CSVLogger, Logger
from pytorch_lightning.strategies import DDPStrategy

from boxseg.datamodules.loaders import StepDataModule
from boxseg.engine.callbacks import AtomicCheckpoints, BestCheckpoint, LastCheckpoint, Supervisor
from boxseg.engine.team import Team
from boxseg.io.threads import core_count
from boxseg.models.model_file import load_model
from boxseg.ops.crf import require_backend
from boxseg.structures.errors import BoxsegError
from boxseg.structures.recipe import Recipe

_CHECKPOINT_EVERY = 500  # steps, at most
_EXPECTED = (
    "does not have many workers",
    "exists and is not empty",
    "LeafSpec",
    "broadcast_buffers",
    "in eval mode at the start of training",
    "sync_dist=True",
    "resuming from a checkpoint that ended before",
    "GPU available but not used",
    "`srun` command is available",
    "no `validation_step`",
)
"""Lightning's warnings about choices that are made on purpose here."""


@contextmanager
def _quiet() -> Iterator[None]:
    logging.getLogger("pytorch_lightning").setLevel(logging.WARNING)
    with warnings.catch_warnings():
        for text in _EXPECTED:
            warnings.filterwarnings("ignore", f"(?s).*{text}")
        yield


def _trainer(arguments: dict[str, Any]) -> pl.Trainer:
    try:
        return pl.Trainer(**arguments)
    except (MisconfigurationException, TypeError, ValueError) as error:
        raise BoxsegError(f"the trainer settings cannot be used: {error}") from error


def check_settings(recipe: Recipe) -> None:
    """Raise now what would otherwise be raised after hours of labelling or training."""
    require_backend(recipe.crf)
    alone = {"accelerator": "cpu", "logger": False, "enable_checkpointing": False, "plugins": [LightningEnvironment()]}
    with _quiet(), warnings.catch_warnings(action="ignore"):
        _trainer(recipe.trainer | alone)


def step_count(recipe: Recipe, examples: int) -> int:
    """The length of one round."""
    steps, epochs = recipe.trainer.get("max_steps"), recipe.trainer.get("max_epochs")
    for value in (steps, epochs):
        if value is not None and not (isinstance(value, int) and value > 0):
            raise BoxsegError(f"trainer.max_steps and trainer.max_epochs must be whole numbers above 0, not {value!r}")
    data = recipe.data
    wanted = max((epochs or data.epochs) * examples / data.batch_size, 1 if epochs else data.min_steps)
    return int(steps or math.ceil(wanted / data.validations) * data.validations)


def _placement(team: Team, device: torch.device) -> dict[str, Any]:
    """The arguments that make Lightning use the team's processes, and start none of its own."""
    on_gpu, several = device.type == "cuda", team.size > 1
    local = int(os.environ.get("LOCAL_WORLD_SIZE", team.size)) if several else 1
    first_gpu = (device.index or 0) - team.rank % local
    return {
        "accelerator": device.type,
        "devices": list(range(first_gpu, first_gpu + local)) if on_gpu else local,
        "num_nodes": team.size // local,
        "strategy": DDPStrategy(broadcast_buffers=False, gradient_as_bucket_view=on_gpu) if several else "auto",
        "plugins": [AtomicCheckpoints(), TorchElasticEnvironment() if several else LightningEnvironment()],
    }


def fit(
    module: pl.LightningModule,
    datasets: tuple[Any, Any],
    steps: int,
    recipe: Recipe,
    folder: Path,
    description: dict[str, Any],
    team: Team,
    device: torch.device,
    seed: int,
    loggers: Sequence[Logger] = (),
) -> tuple[Path, dict[str, float]]:
    """Train, or go on training. Returns the best checkpoint (the last, with no validation set) and its figures."""
    training, validation = datasets
    on_gpu = device.type == "cuda"
    # The largest interval that divides the run, so that the last step is validated too.
    interval = next(steps // n for n in range(min(steps, recipe.data.validations), 0, -1) if steps % n == 0)
    checkpoints = folder / "checkpoints"
    best, last = checkpoints / "best.ckpt", checkpoints / "last.ckpt"
    supervisor = Supervisor(description, folder.name)
    callbacks: list[pl.Callback] = [supervisor, *([BestCheckpoint(best)] if validation else [])]
    every = min(_CHECKPOINT_EVERY, math.ceil(steps / 10))
    callbacks.append(LastCheckpoint(last, every, interval if validation else None))
    arguments = {
        "precision": ("bf16-mixed" if torch.cuda.is_bf16_supported(False) else "16-mixed") if on_gpu else "32-true",
        "benchmark": on_gpu,
        "sync_batchnorm": on_gpu and team.size > 1 and recipe.task in ("boundary", "prompted"),
        "val_check_interval": interval,
        "limit_val_batches": None if validation else 0,
        "log_every_n_steps": max(1, min(10, steps // 10)),
        "enable_model_summary": False,
        **recipe.trainer,
        **_placement(team, device),
        "max_steps": steps,
        "max_epochs": -1,
        "check_val_every_n_epoch": None,
        "num_sanity_val_steps": 0,
        "use_distributed_sampler": False,
        "enable_progress_bar": False,
        "default_root_dir": folder,
        "callbacks": callbacks,
        "logger": [CSVLogger(folder, "logs", flush_logs_every_n_steps=10), *loggers],
    }
    workers = recipe.data.workers if recipe.data.workers is not None else core_count() - 1 if on_gpu else 0
    data = StepDataModule(training, validation, recipe.data.batch_size, workers, seed)
    resume = team.on_rank_zero(lambda: last.exists() and bool(load_model(last, recipe.task)))
    with _quiet():
        trainer = _trainer(arguments)
        try:
            trainer.fit(module, data, ckpt_path=last if resume else None, weights_only=True)
        except SystemExit:  # how Lightning ends on Ctrl-C and SIGTERM, after which it ignores Ctrl-C
            if threading.current_thread() is threading.main_thread():
                signal.signal(signal.SIGINT, signal.default_int_handler)
            raise KeyboardInterrupt from None
        except BoxsegError as error:  # from a loader's process, it comes wrapped in a traceback
            raise BoxsegError(str(error).rpartition("Error: ")[2].strip()) from None
        trainer.save_checkpoint(last)
    return (best if team.on_rank_zero(best.exists) else last), supervisor.best


def drop_checkpoints(folder: Path) -> None:
    shutil.rmtree(folder / "checkpoints", ignore_errors=True)
