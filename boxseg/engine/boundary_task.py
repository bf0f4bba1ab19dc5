"""Training the boundary network: on BSDS500's regions, or on weak labels (the paper's section 4.3)."""

from functools import partial
from pathlib import Path
from typing import Any

import pytorch_lightning as pl

from boxseg.datamodules.boundary_crops import BoundaryCrops, true_partitions, weak_partitions
from boxseg.engine.task import GROUND_TRUTH, Job, Task, labelled
from boxseg.models.boundary_module import BoundaryModule
from boxseg.models.model_file import load_model
from boxseg.models.networks.boundary_net import BoundaryNet
from boxseg.structures.errors import BoxsegError


class BoundaryTask(Task):
    def __init__(self, job: Job, init: Path | None) -> None:
        super().__init__(job, init)
        if job.recipe.rounds != 1:
            raise BoxsegError("a boundary network trains in one round")
        if job.recipe.labels == GROUND_TRUTH and any(dataset.format != "BSDS500" for dataset in job.training):
            raise BoxsegError("true boundaries come from BSDS500; for other data, give --labels a method or a folder")
        self.description, self.network = {"task": "boundary"}, BoundaryNet()
        if init:
            self.network.load_state_dict(load_model(init, "boundary")[1])
        elif job.recipe.model.pretrained:
            self.network.trunk.load_pretrained(job.recipe.model.encoder)

    def prepare(self, number: int) -> tuple[pl.LightningModule, tuple[Any, Any]]:
        recipe, examples = self.job.recipe, []
        for position, dataset in enumerate(self.job.training):
            if recipe.labels == GROUND_TRUTH:
                examples += [partial(true_partitions, sample) for sample in dataset.samples]
            else:
                folder = self.job.first_labels(position)
                examples += [partial(weak_partitions, s, labelled(folder, s)) for s in dataset.samples]
        assert recipe.data.crop_size
        crops = BoundaryCrops(examples, recipe.data.crop_size)
        return BoundaryModule(self.network, recipe.optimiser), (crops, None)
