"""The LightningModule that trains `box-sam` and `box-sam-fast`, with simulated clicks."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from boxseg.models.losses import Loss, custom_loss, mask_entropy, mask_indices, mask_shares, soft_overlap
from boxseg.models.networks.prompted import Prediction, PromptedNetwork, cell_centres, new_network, restore_network
from boxseg.models.optimisation import Optimisation, OptimiserChoice
from boxseg.models.prompted_file import ARCHITECTURES, PromptedCard, PromptedModel, shipped_path
from boxseg.models.restoring import require_network
from boxseg.models.task_module import TaskModule
from boxseg.ops.clicks import next_click
from boxseg.ops.devices import has_native_bfloat16
from boxseg.structures.errors import BoxsegError
from boxseg.structures.examples import ExampleSettings
from boxseg.structures.recipe import CUSTOM
from boxseg.structures.windows import Mask

_CLICKED = 3 / 8  # the share of a batch, worst masks first, that is done again with clicks
_CLICK_COUNTS = (1, 2, 1, 3, 1, 2, 3, 5)  # by step, in turn
_CLICK_WEIGHT = 0.5
_CLICK_STRIDE = 4  # pixels between the places where a simulated click may fall


def _iou(found: Tensor, foreground: Tensor, labelled: Tensor) -> Tensor:
    """(B,) for (B, S, S) shares of pixels. Two empty masks agree."""
    shared, union = soft_overlap(found, foreground, labelled)
    return (shared + 1) / (union + 1)


def _in_box(logits: Tensor, prompts: Tensor) -> Tensor:
    """The mask as a label has it: without what lies beyond the box."""
    centres = cell_centres(logits.shape[1], logits)
    within = (centres >= prompts[:, 0, :2, None]) & (centres < prompts[:, 1, :2, None])
    return (logits > 0) & within[:, 0, None, :] & within[:, 1, :, None]


def _label_iou(logits: Tensor, prompts: Tensor, foreground: Tensor, labelled: Tensor) -> Tensor:
    """(B,): the IoU of the mask that the logits would give as a label."""
    is_object = foreground / labelled.clamp(min=1e-3) > 0.5
    return _iou(_in_box(logits, prompts).float(), is_object * labelled, labelled)


def _shares(targets: Tensor) -> tuple[Tensor, ...]:
    """(B, S, S, 2) targets as their foreground and their labelled part."""
    return mask_shares(targets.permute(0, 3, 1, 2).contiguous()).unbind(1)


def _at_click_places(masks: Tensor) -> Mask:
    """(B, S, S) masks on the host, thinned out, so that a GPU does not wait long for the clicks."""
    middle = _CLICK_STRIDE // 2
    return masks[:, middle::_CLICK_STRIDE, middle::_CLICK_STRIDE].cpu().numpy()


class PromptedModule(TaskModule):
    """Fine-tunes `box-sam` or `box-sam-fast`, which give the mask for a box and an estimate of that mask's IoU.

    A batch has RGB crops (B, S, S, 3) in 0..255, prompts (B, 2, 3) with the boxes' corners, and targets (B, S, S, 2)
    in 0..255: the share of each pixel that is the object, and the share that is labelled. Validation logs the mean
    IoU over objects, on their crops, as `val/box_miou` and `val/miou`.

    Args:
        network: `box-sam`, `box-sam-fast`, or your own `PromptedNetwork`.
        pretrained: For a network by name: whether it starts from the weights that come with boxseg.
        image_size: Pixels across the largest crop. boxseg's own data sets tell it themselves.
        loss: Takes logits (B, 1, S, S) and (B, S, S) indices, with 255 for ignore. The default is cross-entropy plus
            soft IoU. The error of the estimated IoU is added to either.
        optimiser: As for `SemanticModule`, like `lr` and `encoder_lr`.

    Example:
        >>> data = boxseg.PromptedDataModule("instances.json", labels="ground-truth")
        >>> Trainer(max_epochs=4).fit(boxseg.PromptedModule("box-sam"), data)
    """

    task = "prompted"
    batch_parts = ("image", "prompt", "truth")
    network: PromptedNetwork

    def __init__(
        self,
        network: str | PromptedNetwork = "box-sam",
        *,
        pretrained: bool = True,
        image_size: int = 256,
        loss: Loss | None = None,
        optimiser: OptimiserChoice = "adamw",
        lr: float | None = None,
        encoder_lr: float | None = None,
    ) -> None:
        optimisation = Optimisation.of(optimiser, lr, encoder_lr, pretrained and isinstance(network, str))
        if isinstance(network, str):
            name = PromptedCard(network, image_size).architecture
            network = restore_network(PromptedModel.read(shipped_path(name))) if pretrained else new_network(name)
        if not isinstance(network, PromptedNetwork):
            raise BoxsegError(f"network must be {', '.join(ARCHITECTURES)} or a PromptedNetwork, not {type(network)}")
        super().__init__(network, loss, optimisation)
        class_path = f"{type(network).__module__}.{type(network).__name__}"
        names = (name for name, path in ARCHITECTURES.items() if class_path.endswith(path))
        self.save_arguments(network=next(names, CUSTOM), image_size=image_size)

    def pretrained_parameters(self) -> set[Tensor]:
        return set(self.network.pretrained().parameters())

    def fuses_optimiser(self) -> bool:
        return self.trainer.precision == "32-true"  # Lightning clips no gradient for it in mixed precision

    def adopt(self, examples: ExampleSettings) -> None:
        super().adopt(examples)
        if self.hparams["network"] not in (CUSTOM, examples.model.architecture):
            raise BoxsegError(
                f"the data's crops are made for {examples.model.architecture}; "
                f"give the DataModule settings={{'model.architecture': {self.hparams['network']!r}}}"
            )
        self.hparams["image_size"] = examples.model.image_size

    def describe(self) -> dict[str, Any]:
        return {"task": self.task, "architecture": self.hparams["network"], "image_size": self.hparams["image_size"]}

    @classmethod
    def saved_arguments(cls, path: Path, description: dict[str, Any], network: nn.Module | None) -> dict[str, Any]:
        name = description["architecture"]
        require_network(path, name, network)
        return {"network": network or name, "pretrained": False, "image_size": description["image_size"]}

    def forward(self, crops: Tensor, prompts: Tensor) -> Prediction:
        """The `logits` (B, S, S) and the estimated IoU, `quality` (B,)."""
        prediction: Prediction = self.network(crops, prompts)
        return prediction

    def predict_step(self, batch: Any, batch_idx: int = 0, dataloader_idx: int = 0) -> Tensor:
        """(B, S, S): each object's boolean mask on its crop."""
        parts = self.by_name(batch)
        return _in_box(self(parts["image"], parts["prompt"]).logits, parts["prompt"])

    def score(self, batch: Mapping[str, Tensor]) -> None:
        logits = self(batch["image"], batch["prompt"]).logits
        for name in (name for name in self.metrics if name in batch):
            self.metrics[name].update(_label_iou(logits, batch["prompt"], *_shares(batch[name])))  # type: ignore[operator]

    def _losses(
        self, prediction: Prediction, prompts: Tensor, foreground: Tensor, labelled: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Each object's loss and IoU. The loss is that of the mask, and the error of the estimated IoU."""
        logits = prediction.logits.float()
        if self.loss is None:
            losses = 2 * mask_entropy(logits, foreground, labelled) + (1 - _iou(logits.sigmoid(), foreground, labelled))
        else:
            losses = custom_loss(self.loss, logits[:, None], mask_indices(torch.stack([foreground, labelled], 1)))
        iou = _label_iou(logits, prompts, foreground, labelled)
        misjudged = F.smooth_l1_loss(prediction.quality, iou, reduction="none", beta=0.05)
        return losses + misjudged / 2, iou

    def training_step(self, batch: tuple[Tensor, Tensor, Tensor], batch_idx: int = 0) -> Tensor:
        crops, prompts, targets = batch
        foreground, labelled = _shares(targets)
        in_bfloat16 = crops.is_cpu and self.network.gains_from_bfloat16 and has_native_bfloat16()
        with torch.autocast("cpu") if in_bfloat16 else nullcontext():
            features = self.network.encode(crops, prompts)
            prediction = self.network.decode(features, prompts)
            losses, ious = self._losses(prediction, prompts, foreground, labelled)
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
        self.log_loss(loss)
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
        losses, ious = self._losses(prediction, prompts, foreground, labelled)
        self.log("iou_after_clicks", ious.mean())
        return losses.mean()
