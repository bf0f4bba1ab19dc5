"""Training `box-sam` or `box-sam-fast`: on a user's masks, or from the public model that it is derived from."""

from pathlib import Path
from typing import Any

import pytorch_lightning as pl

from boxseg.datamodules.prompted import PromptedCrops
from boxseg.engine.object_masks import (
    check_given_masks,
    count_instances,
    has_object_masks,
    training_instances,
)
from boxseg.engine.task import Job, Task
from boxseg.models.networks.prompted import new_network, restore_network
from boxseg.models.networks.segmenter import freeze_parts
from boxseg.models.prompted_file import SHIPPED, PromptedCard, PromptedModel, shipped_path
from boxseg.models.prompted_module import PromptedModule
from boxseg.structures.errors import BoxsegError


class PromptedTask(Task):
    """There is no validation: labels made from boxes would only reward the network for staying as it was."""

    def __init__(self, job: Job, init: Path | None) -> None:
        super().__init__(job, init)
        settings = job.recipe.model
        if job.recipe.rounds != 1:
            raise BoxsegError(f"{settings.architecture} trains in one round")
        self.card = PromptedCard(settings.architecture, settings.image_size)
        self.description = self.card.describe()
        self.check_masks(has_truth=has_object_masks)
        check_given_masks(job)
        if init or (settings.pretrained and settings.encoder == SHIPPED):
            start = init or shipped_path(settings.architecture)
            self.network = restore_network(PromptedModel.read(start, settings.architecture))
        else:
            self.network = new_network(settings.architecture)
            if settings.pretrained:
                self.network.load_pretrained(settings.encoder)
        freeze_parts(self.network.encoder, settings.frozen)

    def examples(self) -> int:
        return count_instances(self.job, self.supervised)

    def prepare(self, number: int) -> tuple[pl.LightningModule, tuple[Any, Any]]:
        instances = training_instances(self.job, self.supervised, labels=self.first_labels)
        crops = PromptedCrops(instances, self.card.sizes, self.job.recipe.data)
        return PromptedModule(self.network, self.job.recipe.optimiser), (crops, None)
