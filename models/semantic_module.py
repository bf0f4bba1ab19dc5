"""Training and validation of a segmenter."""

from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch
import torch.nn.functional as F
from pytorch_lightning.utilities.types import OptimizerLRSchedulerConfig
from torch import Tensor

from boxseg.metrics.semantic import class_counts, class_ious
from boxseg.models.networks.segmenter import Segmenter
from boxseg.models.optimisation import configure
from boxseg.ops.decisions import best_classes
from boxseg.structures.recipe import OptimiserSettings
from boxseg.structures.records import ClassMap

SELECTION_METRIC = "val/box_miou"
"""mIoU against labels made from the validation boxes. It alone picks checkpoints and rounds."""


class SemanticModule(pl.LightningModule):
    """Targets hold class indices, and -1 for ignore. `weights` (classes,) weighs each class's pixels."""

    weights: Tensor

    def __init__(self, network: Segmenter, classes: ClassMap, optimiser: OptimiserSettings, weights: Tensor) -> None:
        super().__init__()
        self.register_buffer("weights", weights, persistent=False)
        self.network, self.classes, self.optimiser = network, classes, optimiser
        if not optimiser.encoder_lr:
            network.body.encoder.requires_grad_(False)
        self._counts = np.zeros((2, 3, len(classes)), np.int64)

    def training_step(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        images, targets = batch
        scores = self.network.coarse(images)
        # As in DeepLab, the labels come down to the network's grid.
        coarse = F.interpolate(targets[:, None].float(), scores.shape[2:], mode="nearest-exact")[:, 0].long()
        total = F.cross_entropy(scores.float(), coarse, self.weights, ignore_index=-1, reduction="sum")
        # DDP averages gradients, so dividing by the ranks' mean weight averages over all labelled pixels.
        labelled = (self.weights[coarse] * (coarse >= 0)).sum() / self.trainer.world_size
        if self.trainer.world_size > 1:
            torch.distributed.all_reduce(labelled)
        loss: Tensor = total / labelled.clamp(min=1e-3)
        self.log("loss", loss)
        return loss

    def validation_step(self, batch: dict[str, Tensor]) -> None:
        """One image with its targets at full size; an empty batch only keeps the ranks in step."""
        if batch:
            predicted = best_classes(self.network.coarse(batch["image"][None])[0].float(), batch["boxes"].shape)
            for counts, key in zip(self._counts, ("boxes", "truth"), strict=True):
                if key in batch:
                    counts += class_counts(predicted.cpu().numpy(), batch[key].cpu().numpy(), len(self.classes))

    def on_validation_epoch_end(self) -> None:
        counts = self.trainer.strategy.reduce(torch.tensor(self._counts, device=self.device), reduce_op="sum")
        from_boxes, from_truth = map(class_ious, counts.cpu().numpy())
        self._counts[:] = 0
        figures: dict[str, Any] = {SELECTION_METRIC: np.nan_to_num(np.ma.masked_invalid(from_boxes).mean())}
        has_truth = not np.isnan(from_truth).all()
        if has_truth:
            figures["val/miou"] = np.nanmean(from_truth)
        for name, iou in zip(self.classes.titles, from_truth if has_truth else from_boxes, strict=True):
            if not np.isnan(iou):
                figures[f"{'iou' if has_truth else 'box_iou'}/{name}"] = iou
        self.log_dict({key: float(value) for key, value in figures.items()})

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        return configure(self.parameters(), self.network.body.encoder, self.optimiser, self.trainer.max_steps)
