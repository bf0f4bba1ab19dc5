"""A round's `Trainer`: the user's settings, with what resuming and the run's layout need."""

import logging
import math
import os
import signal
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any, NamedTuple

import pytorch_lightning as pl
import torch
from lightning_fabric.plugins import CheckpointIO, ClusterEnvironment
from lightning_fabric.plugins.environments.lightning import LightningEnvironment
from lightning_fabric.plugins.environments.torchelastic import TorchElasticEnvironment
from lightning_fabric.utilities.exceptions import MisconfigurationException
from pytorch_lightning.callbacks import ModelCheckpoint, ProgressBar
from pytorch_lightning.loggers import Logger
from pytorch_lightning.plugins.precision import Precision
from pytorch_lightning.strategies import DDPStrategy, ParallelStrategy
from pytorch_lightning.strategies.launchers import _MultiProcessingLauncher

from boxseg.datamodules.examples import Examples, TrainingExamples
from boxseg.datamodules.loaders import RoundLoaders, require_even_shares
from boxseg.engine.callbacks import AtomicCheckpoints, CountOn, Progress, RoundCheckpoints, StopOnNaN
from boxseg.engine.components import component, instantiate
from boxseg.engine.team import Team
from boxseg.engine.tracking import RoundCsvLogger
from boxseg.models.model_file import read_model
from boxseg.store.run_folder import RunFolder
from boxseg.structures.errors import BoxsegError
from boxseg.structures.recipe import Recipe

_CHECKPOINT_EVERY = 500  # steps, at most
_EXPECTED = (
    "does not have many workers",
    "exists and is not empty",
    "LeafSpec",
    "broadcast_buffers",
    "in eval mode at the start of training",
    "resuming from a checkpoint that ended before",
    "callbacks used to create the checkpoint need to be provided",
    "GPU available but not used",
    "`srun` command is available",
    "There is a wandb run already in progress",
)
"""Lightning's warnings about choices that are made on purpose here."""


@contextmanager
def lightning_contained() -> Iterator[None]:
    """Keep Lightning quiet, and afterwards undo the switches that a `Trainer` sets for the whole process."""
    logger = logging.getLogger("pytorch_lightning")
    level, benchmark = logger.level, torch.backends.cudnn.benchmark
    deterministic = torch.are_deterministic_algorithms_enabled()
    warn_only = torch.is_deterministic_algorithms_warn_only_enabled()
    logger.setLevel(logging.WARNING)
    try:
        with warnings.catch_warnings():
            for text in _EXPECTED:
                warnings.filterwarnings("ignore", f"(?s).*{text}")
            yield
    finally:
        logger.setLevel(level)
        torch.backends.cudnn.benchmark = benchmark
        torch.use_deterministic_algorithms(deterministic, warn_only=warn_only)


def _objects(value: Any, kind: type | tuple[type, ...], setting: str) -> list[Any]:
    """A setting that takes one object or several, as a list."""
    choices = value if isinstance(value, list | tuple) else [] if isinstance(value, bool | None) else [value]
    objects = [component(choice, setting) for choice in choices]
    for each in objects:
        if not isinstance(each, kind):
            raise BoxsegError(f"{setting} cannot take a {type(each).__name__}")
    return objects


class Fitted(NamedTuple):
    checkpoint: Path
    """The best one, or the last where there is no validation."""
    metrics: dict[str, float]
    """Of its validation."""


class RoundTrainer:
    """Fits one round after another with the recipe's `trainer` settings. Those that cannot work are refused at once.

    Every round gets the user's own callbacks and loggers, the callbacks in the state that they had at first. It gets
    copies of the strategy and the plugins, which cannot serve two Trainers.
    """

    def __init__(self, recipe: Recipe, run: RunFolder, team: Team, device: torch.device) -> None:
        require_even_shares(recipe.data.batch_size, team.size)
        self.recipe, self.run, self.team, self.device = recipe, run, team, device
        settings = dict(recipe.trainer)
        self.callbacks = _objects(settings.pop("callbacks", None), pl.Callback, "trainer.callbacks")
        self.loggers = _objects(settings.pop("logger", None), Logger, "trainer.logger")
        self.plugins = _objects(settings.pop("plugins", None), object, "trainer.plugins")
        self.settings = {key: instantiate(value, f"trainer.{key}") for key, value in settings.items()}
        for key in ("max_steps", "max_epochs", "accumulate_grad_batches"):
            if (value := settings.get(key)) is not None and not (isinstance(value, int) and value > 0):
                raise BoxsegError(f"trainer.{key} must be a whole number above 0, not {value!r}")
        self.accumulation: int = settings.get("accumulate_grad_batches") or 1
        self._first_states = [deepcopy(self._state(callback)) for callback in self.callbacks]
        strategy = self._trainer(callbacks=list(self.callbacks), logger=False).strategy
        if isinstance(strategy.launcher, _MultiProcessingLauncher):
            raise BoxsegError("trainer.strategy must not start processes, since --devices does that; use ddp")
        if team.size > 1 and not isinstance(strategy, ParallelStrategy):
            raise BoxsegError(f"trainer.strategy is for one device, but there are {team.size}")

    def step_count(self, examples: int) -> int:
        """The optimiser's steps in one round."""
        data, epochs = self.recipe.data, self.settings.get("max_epochs")
        steps = (epochs or data.epochs) * examples / (data.batch_size * self.accumulation)
        wanted = max(steps, 1 if epochs else data.min_steps)
        return int(self.settings.get("max_steps") or math.ceil(wanted / data.validations) * data.validations)

    def fit(
        self,
        module: pl.LightningModule,
        training: TrainingExamples,
        validation: Examples | None,
        *,
        number: int,
        steps: int,
        seed: int,
        loggers: Sequence[Logger] = (),
    ) -> Fitted:
        """Train the round of that `number`, or go on from its last checkpoint."""
        folder, offset = self.run.round(number), (number - 1) * steps
        # The largest interval that divides the round, so that the last step is validated too.
        interval = next(steps // n for n in range(min(steps, self.recipe.data.validations), 0, -1) if steps % n == 0)
        checkpoints = RoundCheckpoints(
            self.run.checkpoints(number),
            every=min(_CHECKPOINT_EVERY, math.ceil(steps / 10)),
            validated_every=interval if validation else None,
        )
        progress = [] if self._has_progress_bar() else [Progress(folder.name)]
        self._reset_callbacks()
        trainer = self._trainer(
            defaults={
                "limit_val_batches": None if validation else 0,
                "log_every_n_steps": max(1, min(10, steps // 10)),
            },
            max_steps=steps,
            val_check_interval=interval * self.accumulation,
            default_root_dir=folder,
            callbacks=[CountOn(offset), StopOnNaN(), *progress, *self.callbacks, checkpoints],
            logger=[*self.loggers, RoundCsvLogger(folder, offset), *loggers],
        )
        data = RoundLoaders(training, validation, batches=steps * self.accumulation, seed=seed)
        last = checkpoints.last_path
        resumes = self.team.on_rank_zero(lambda: last.exists() and bool(read_model(last, self.recipe.task)))
        pl.seed_everything(seed + self.team.rank, verbose=False)
        with _plain_errors():
            trainer.fit(module, data, ckpt_path=last if resumes else None, weights_only=True)
        trainer.save_checkpoint(last)
        has_best = self.team.on_rank_zero(checkpoints.best_path.exists)
        return Fitted(checkpoints.best_path if has_best else last, checkpoints.best)

    def _trainer(self, defaults: dict[str, Any] | None = None, **fixed: Any) -> pl.Trainer:
        """The user's settings override the `defaults`, but not what is `fixed`."""
        users = self.settings | {key: deepcopy(self.settings[key]) for key in self.settings.keys() & {"strategy"}}
        users.pop("max_steps", None)  # `step_count` has read it
        fixed |= {
            "max_epochs": -1,
            "check_val_every_n_epoch": None,
            "num_sanity_val_steps": 0,
            "use_distributed_sampler": False,
            "enable_progress_bar": self._has_progress_bar(),
            "plugins": self._plugins(),
        }
        try:
            return pl.Trainer(**self._defaults() | (defaults or {}) | users | self._placement() | fixed)
        except (ImportError, MisconfigurationException, RuntimeError, TypeError, ValueError) as error:
            raise BoxsegError(f"the trainer settings cannot be used: {error}") from error

    def _defaults(self) -> dict[str, Any]:
        on_gpu, several = self.device.type == "cuda", self.team.size > 1
        defaults = {
            "strategy": DDPStrategy(broadcast_buffers=False, gradient_as_bucket_view=on_gpu) if several else "auto",
            "benchmark": on_gpu and not self.settings.get("deterministic"),
            "enable_model_summary": False,
        }
        # A segmenter that boxseg builds has no BatchNorm that trains.
        has_batch_norm = self.recipe.task in ("boundary", "prompted") or self.recipe.network is not None
        defaults["sync_batchnorm"] = on_gpu and several and has_batch_norm
        if on_gpu and not any(isinstance(plugin, Precision) for plugin in self.plugins):
            defaults["precision"] = "bf16-mixed" if torch.cuda.is_bf16_supported(False) else "16-mixed"
        return defaults

    def _placement(self) -> dict[str, Any]:
        """The arguments that make Lightning use the team's processes, and start none of its own."""
        team = self.team
        local = int(os.environ.get("LOCAL_WORLD_SIZE", team.size)) if team.size > 1 else 1
        first_gpu = (self.device.index or 0) - team.rank % local
        return {
            "accelerator": self.device.type,
            "devices": list(range(first_gpu, first_gpu + local)) if self.device.type == "cuda" else local,
            "num_nodes": team.size // local,
        }

    def _plugins(self) -> list[Any]:
        """The user's, and ours of the kinds that the user has not given."""
        environment = TorchElasticEnvironment() if self.team.size > 1 else LightningEnvironment()
        ours = {CheckpointIO: AtomicCheckpoints(), ClusterEnvironment: environment}
        lacking = [plugin for kind, plugin in ours.items() if not any(isinstance(own, kind) for own in self.plugins)]
        return [*deepcopy(self.plugins), *lacking]

    def _has_progress_bar(self) -> bool:
        return any(isinstance(callback, ProgressBar) for callback in self.callbacks)

    @staticmethod
    def _state(callback: pl.Callback) -> dict[str, Any]:
        """A `ModelCheckpoint` also remembers its folder and its last step, which are not in its `state_dict`."""
        return vars(callback) if isinstance(callback, ModelCheckpoint) else callback.state_dict()

    def _reset_callbacks(self) -> None:
        for callback, state in zip(self.callbacks, deepcopy(self._first_states), strict=True):
            if isinstance(callback, ModelCheckpoint):
                vars(callback).update(state)
            elif state:
                callback.load_state_dict(state)


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except SystemExit:  # how Lightning ends on Ctrl-C and SIGTERM, after which it ignores Ctrl-C
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, signal.default_int_handler)
        raise KeyboardInterrupt from None
    except BoxsegError as error:  # from a loader's process, it comes wrapped in a traceback
        raise BoxsegError(str(error).rpartition("Error: ")[2].strip()) from None
    except MisconfigurationException as error:
        raise BoxsegError(f"the trainer settings cannot be used: {error}") from error
