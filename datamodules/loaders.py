"""The LightningDataModule of every task."""

from typing import Any

import pytorch_lightning as pl
from torch.utils.data import DataLoader, Dataset

from boxseg.datamodules.sampling import StepBatches


class _Padded(Dataset[Any]):
    """An index past the end gives an empty example."""

    def __init__(self, examples: Any) -> None:
        self.examples = examples

    def __getitem__(self, index: int) -> Any:
        return self.examples[index] if index < len(self.examples) else {}


class StepDataModule(pl.LightningDataModule):
    """Training is one run of `trainer.max_steps` batches. Validation shows each image to exactly one rank.

    `training` maps (index, seed) to an example, and `validation` an index to one.
    """

    def __init__(self, training: Any, validation: Any, batch_size: int, workers: int, seed: int) -> None:
        super().__init__()
        self.training, self.validation = training, validation
        self.batch_size, self.workers, self.seed = batch_size, workers, seed

    def train_dataloader(self) -> DataLoader[Any]:
        trainer = self.trainer
        assert trainer
        batches = StepBatches(
            len(self.training),
            self.batch_size,
            trainer.max_steps,
            self.seed,
            trainer.global_rank,
            trainer.world_size,
            lambda: trainer.global_step,
        )
        on_gpu = trainer.strategy.root_device.type == "cuda"
        return DataLoader(self.training, batch_sampler=batches, num_workers=self.workers, pin_memory=on_gpu)

    def val_dataloader(self) -> DataLoader[Any]:
        assert self.trainer
        rank, ranks = self.trainer.global_rank, self.trainer.world_size
        # All ranks take as many steps, or one would wait for ever; the extra steps are empty.
        indices = range(rank, len(self.validation) + -len(self.validation) % ranks, ranks)
        return DataLoader(_Padded(self.validation), batch_size=None, sampler=indices, num_workers=self.workers)
