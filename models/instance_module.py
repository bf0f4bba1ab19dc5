"""Training and validation of a network that segments the object in a box (Khoreva et al., section 5)."""

from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch
import torch.nn.functional as F
from pytorch_lightning.utilities.types import OptimizerLRSchedulerConfig
from torch import Tensor

from boxseg.metrics.objects import mask_iou
from boxseg.models.networks.segmenter import Segmenter
from boxseg.models.optimisation import configure
from boxseg.models.semantic_module import SELECTION_METRIC
from boxseg.ops.box_crops import paste
from boxseg.structures.masks import BoxMask
from boxseg.structures.recipe import OptimiserSettings
from boxseg.structures.windows import Window


class InstanceModule(pl.LightningModule):
    def __init__(self, network: Segmenter, optimiser: OptimiserSettings) -> None:
        super().__init__()
        self.network, self.optimiser = network, optimiser
        if not optimiser.encoder_lr:
            network.body.encoder.requires_grad_(False)
        self._sums = np.zeros((2, 2))
        # The box's weights are new, so they train even where their layer is frozen. Its other weights are put back.
        self._thawed = [layer.weight for layer in network.widened if not layer.weight.requires_grad]
        self._colours = [weight.detach()[:, :3].clone() for weight in self._thawed]
        for weight in self._thawed:
            weight.requires_grad_(True)

    def optimizer_step(self, *args: Any, **kwargs: Any) -> None:
        super().optimizer_step(*args, **kwargs)
        for weight, colours in zip(self._thawed, self._colours, strict=True):
            weight.detach()[:, :3].copy_(colours)

    def on_fit_end(self) -> None:
        for weight in self._thawed:  # so that the next round finds them frozen, as this one did
            weight.requires_grad_(False)

    def training_step(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        """Every object weighs the same, as it does in the scores. Unsure pixels have no weight."""
        crops, targets = batch
        scores = self.network.coarse(crops)[:, 0].float()
        foreground, labelled = F.adaptive_avg_pool2d(targets / 255, (scores.shape[1], scores.shape[2])).unbind(1)
        target = (foreground / labelled.clamp(min=1e-3)).clamp(max=1)
        entropy = F.binary_cross_entropy_with_logits(scores, target, labelled, reduction="none").sum((1, 2))
        found = scores.sigmoid()
        shared, union = (found * foreground).sum((1, 2)), (found * (labelled - foreground) + foreground).sum((1, 2))
        loss: Tensor = (entropy / labelled.sum((1, 2)).clamp(min=1) + (union - shared) / union.clamp(min=1)).mean()
        self.log("loss", loss)
        return loss

    def validation_step(self, batch: dict[str, Tensor]) -> None:
        """One object; an empty batch only keeps the ranks in step."""
        if batch:
            window, scores = Window(*batch["window"].tolist()), self.network.coarse(batch["crop"][None])[0].float()
            pasted = paste(scores, batch["box"][None], batch["window"][None].float(), window.shape)
            mask = BoxMask(window, (pasted[0] > 0).cpu().numpy())
            for sums, key in zip(self._sums, ("boxes", "truth"), strict=True):
                if key in batch and batch[key][0].any():
                    true, void = batch[key].cpu().numpy()
                    sums += (mask_iou(mask, BoxMask(Window(0, 0, *true.shape[::-1]), true), void), 1)

    def on_validation_epoch_end(self) -> None:
        sums = self.trainer.strategy.reduce(torch.tensor(self._sums, device=self.device), reduce_op="sum").tolist()
        self._sums[:] = 0
        self.log_dict({key: iou / n for key, (iou, n) in zip((SELECTION_METRIC, "val/miou"), sums, strict=True) if n})

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        return configure(
            self.parameters(), self.network.body.encoder, self.optimiser, self.trainer.max_steps, new=self._thawed
        )
