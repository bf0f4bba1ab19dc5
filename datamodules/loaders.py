"""The DataLoaders of every task."""

import math
from collections.abc import Sequence
from typing import Any

import pytorch_lightning as pl
from torch import Tensor
from torch.utils.data import DataLoader, DistributedSampler, default_collate

from boxseg.datamodules.examples import Examples, TrainingExamples
from boxseg.datamodules.sampling import DrawSampler
from boxseg.io.threads import core_count
from boxseg.structures.errors import BoxsegError


def require_even_shares(batch_size: int, devices: int) -> None:
    if batch_size % devices:
        raise BoxsegError(
            f"data.batch_size ({batch_size}) is global, so it must be a multiple of the {devices} devices"
        )


def _collate(examples: Sequence[Sequence[Any]]) -> tuple[Any, ...]:
    """As torch's own, but images that are channels-last in memory stay so, which saves two transpositions."""

    def stack(parts: Sequence[Any]) -> Any:
        if isinstance(parts[0], Tensor) and parts[0].ndim == 3 and parts[0].stride(0) == 1:
            return default_collate([part.permute(1, 2, 0) for part in parts]).permute(0, 3, 1, 2)
        return default_collate(list(parts))

    return tuple(stack(parts) for parts in zip(*examples, strict=True))


class Loaders(pl.LightningDataModule):
    """Serves the data sets that a subclass provides.

    Training examples come in an order that depends on the seed alone. Validation and test examples have their
    images' own sizes, so they come one at a time.

    Args:
        batch_size: Over all devices.
        workers: Loader processes for each device; by default none on the CPU, and the free cores for a GPU.
        batches: In an epoch; by default as many as it takes to show every example.
    """

    def __init__(self, batch_size: int, workers: int | None, seed: int, batches: int | None = None) -> None:
        super().__init__()
        self.batch_size, self.workers, self.seed, self.batches = batch_size, workers, seed, batches
        self._resumed_at = 0

    @property
    def train_dataset(self) -> TrainingExamples:
        raise NotImplementedError

    @property
    def val_dataset(self) -> Examples | None:
        raise NotImplementedError

    @property
    def test_dataset(self) -> Examples | None:
        return self.val_dataset

    @property
    def predict_dataset(self) -> Examples | None:
        return self.test_dataset

    def train_dataloader(self) -> DataLoader[Any]:
        dataset, (rank, ranks) = self.train_dataset, self._place()
        require_even_shares(self.batch_size, ranks)
        is_fitting = self.trainer is not None and not self.trainer.state.stopped
        sampler = DrawSampler(
            len(dataset),
            batch_size=self.batch_size,
            batches=self.batches or math.ceil(len(dataset) / self.batch_size),
            seed=self.seed,
            rank=rank,
            ranks=ranks,
            done=self._batches_done if is_fitting else None,
        )
        return DataLoader(
            dataset,
            batch_size=self.batch_size // ranks,
            sampler=sampler,
            collate_fn=_collate,
            num_workers=self._worker_count(),
            pin_memory=self._on_gpu(),
        )

    def val_dataloader(self) -> DataLoader[Any] | list[Any]:
        return self._one_at_a_time(self.val_dataset)

    def test_dataloader(self) -> DataLoader[Any] | list[Any]:
        return self._one_at_a_time(self.test_dataset)

    def predict_dataloader(self) -> DataLoader[Any] | list[Any]:
        """Lightning itself shares these between the ranks, with no repeats."""
        return self._one_at_a_time(self.predict_dataset, shared=False)

    def _one_at_a_time(self, dataset: Examples | None, shared: bool = True) -> DataLoader[Any] | list[Any]:
        if not dataset:
            return []
        rank, ranks = self._place()
        sampler = DistributedSampler[int](dataset, ranks, rank, shuffle=False) if shared and ranks > 1 else None
        return DataLoader(dataset, batch_size=1, sampler=sampler, num_workers=self._worker_count())

    def _place(self) -> tuple[int, int]:
        return (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)

    def _on_gpu(self) -> bool:
        return self.trainer is not None and self.trainer.strategy.root_device.type == "cuda"

    def _worker_count(self) -> int:
        if self.workers is not None:
            return self.workers
        return core_count() - 1 if self._on_gpu() else 0

    def _batches_done(self) -> int:
        """Workers may start before Lightning has restored its own count, so a checkpoint holds ours too."""
        return max(self._resumed_at, self.trainer.fit_loop.total_batch_idx + 1 if self.trainer else 0)

    def state_dict(self) -> dict[str, Any]:
        return {"batches": self._batches_done()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._resumed_at = state_dict["batches"]

    def teardown(self, stage: str) -> None:
        self._resumed_at = 0


class RoundLoaders(Loaders):
    """The loaders of one round of `boxseg train`, which is a single epoch of `batches` batches."""

    def __init__(self, training: TrainingExamples, validation: Examples | None, *, batches: int, seed: int) -> None:
        data = training.settings.data
        super().__init__(data.batch_size, data.workers, seed, batches)
        self._training, self._validation = training, validation

    @property
    def train_dataset(self) -> TrainingExamples:
        return self._training

    @property
    def val_dataset(self) -> Examples | None:
        return self._validation
