"""Training of `box-sam` and `box-sam-fast`, with simulated clicks and an estimate of each mask's IoU."""

from collections.abc import Sequence
from contextlib import nullcontext

import numpy as np
import pytorch_lightning as pl
import torch
import torch.nn.functional as F
from pytorch_lightning.utilities.types import OptimizerLRSchedulerConfig
from torch import Tensor

from boxseg.models.networks.prompted import Prediction, PromptedNetwork, cell_centres
from boxseg.models.optimisation import configure
from boxseg.ops.clicks import next_click
from boxseg.ops.devices import has_native_bfloat16
from boxseg.structures.recipe import OptimiserSettings
from boxseg.structures.windows import Mask

_CLICKED = 3 / 8  # the share of a batch, worst masks first, that is done again with clicks
_CLICK_COUNTS = (1, 2, 1, 3, 1, 2, 3, 5)  # by step, in turn
_CLICK_WEIGHT = 0.5
_CLICK_STRIDE = 4  # pixels between the places where a simulated click may fall


def _iou(found: Tensor, foreground: Tensor, labelled: Tensor) -> Tensor:
    """(B,) for (B, S, S) shares of pixels. Two empty masks agree."""
    shared = (found * foreground).sum((1, 2))
    union = (found * (labelled - foreground) + foreground).sum((1, 2))
    return (shared + 1) / (union + 1)


def _in_box(logits: Tensor, prompts: Tensor) -> Tensor:
    """The mask as a label has it: without what lies beyond the box."""
    centres = cell_centres(logits.shape[1], logits)
    within = (centres >= prompts[:, 0, :2, None]) & (centres < prompts[:, 1, :2, None])
    return (logits > 0) & within[:, 0, None, :] & within[:, 1, :, None]


def _losses(prediction: Prediction, prompts: Tensor, foreground: Tensor, labelled: Tensor) -> tuple[Tensor, Tensor]:
    """Each object's loss and IoU. The loss is cross-entropy, soft IoU, and the error of the estimated IoU."""
    logits = prediction.logits.float()
    target = (foreground / labelled.clamp(min=1e-3)).clamp(max=1)
    entropy = F.binary_cross_entropy_with_logits(logits, target, labelled, reduction="none").sum((1, 2))
    overlap = _iou(logits.sigmoid(), foreground, labelled)
    iou = _iou(_in_box(logits, prompts).float(), (target > 0.5) * labelled, labelled)
    misjudged = F.smooth_l1_loss(prediction.quality, iou, reduction="none", beta=0.05)
    return 2 * entropy / labelled.sum((1, 2)).clamp(min=1) + (1 - overlap) + misjudged / 2, iou


def _at_click_places(masks: Tensor) -> Mask:
    """(B, S, S) masks on the host, thinned out, so that a GPU does not wait long for the clicks."""
    middle = _CLICK_STRIDE // 2
    return masks[:, middle::_CLICK_STRIDE, middle::_CLICK_STRIDE].cpu().numpy()


class PromptedModule(pl.LightningModule):
    def __init__(self, network: PromptedNetwork, optimiser: OptimiserSettings) -> None:
        super().__init__()
        self.network, self.optimiser = network, optimiser
        if not optimiser.encoder_lr:
            network.pretrained().requires_grad_(False)

    def training_step(self, batch: tuple[Tensor, Tensor, Tensor]) -> Tensor:
        crops, prompts, targets = batch
        foreground, labelled = (targets.permute(3, 0, 1, 2).contiguous() / 255).unbind()
        in_bfloat16 = crops.is_cpu and self.network.gains_from_bfloat16 and has_native_bfloat16()
        with torch.autocast("cpu") if in_bfloat16 else nullcontext():
            features = self.network.encode(crops, prompts)
            prediction = self.network.decode(features, prompts)
            losses, ious = _losses(prediction, prompts, foreground, labelled)
            loss = losses.mean()
            self.log("iou", ious.mean())
            if self.network.takes_clicks:
                worst = ious.argsort()[: max(1, round(_CLICKED * len(ious)))]
                loss = loss + _CLICK_WEIGHT * self._loss_after_clicks(
                    features=[each[worst] for each in features],
                    prompts=prompts[worst],
                    logits=prediction.logits[worst],
                    foreground=foreground[worst],
                    labelled=labelled[worst],
                )
        self.log("loss", loss)
        return loss

    def _loss_after_clicks(
        self, features: Sequence[Tensor], prompts: Tensor, logits: Tensor, foreground: Tensor, labelled: Tensor
    ) -> Tensor:
        """Each click corrects the mask that the clicks before it gave. Only the last mask is learnt from."""
        rng = np.random.default_rng([self.global_step, self.global_rank])
        count = _CLICK_COUNTS[self.global_step % len(_CLICK_COUNTS)]
        true = _at_click_places(_in_box(foreground - labelled / 2, prompts))
        known = _at_click_places(labelled > 0.5)
        for number in range(1, count + 1):
            found = _at_click_places(_in_box(logits, prompts))
            clicks = prompts.new_tensor([next_click(*each, rng) for each in zip(found, true, known, strict=True)])
            clicks[:, :2] /= found.shape[1]
            prompts = torch.cat([prompts, clicks[:, None]], 1)
            with torch.set_grad_enabled(number == count):
                prediction = self.network.decode(features, prompts)
            logits = prediction.logits
        losses, ious = _losses(prediction, prompts, foreground, labelled)
        self.log("iou_after_clicks", ious.mean())
        return losses.mean()

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        return configure(
            self.parameters(),
            encoder=self.network.pretrained(),
            settings=self.optimiser,
            steps=self.trainer.max_steps,
            fused=self.trainer.precision == "32-true",  # Lightning clips no gradient for it in mixed precision
        )
