"""The LightningModule that segments the object in a box: DeepLab_BOX (Khoreva et al., section 5)."""

from collections.abc import Mapping
from typing import Any

import torch.nn.functional as F
from torch import Tensor

from boxseg.metrics.objects import mask_iou
from boxseg.models.losses import Loss, custom_loss, mask_entropy, mask_indices, mask_shares, soft_overlap
from boxseg.models.optimisation import OptimiserChoice
from boxseg.models.preprocessing import resize
from boxseg.models.segmenter_module import Classes, NetworkChoice, SegmenterModule
from boxseg.models.task_module import Batch
from boxseg.ops.box_crops import paste_one
from boxseg.structures.examples import IGNORE, ExampleSettings
from boxseg.structures.masks import BoxMask
from boxseg.structures.windows import Window

_CROP_SIZE = 224


class BoxToMaskModule(SegmenterModule):
    """Trains a network that maps crops round boxes (B, 4, S, S) to the logits (B, 1, S, S) of each box's object.

    A crop has three normalised colours, and a fourth channel that is 1 in the box and 0 round it. A batch is a
    pair: such crops, and (B, S, S) indices, which are 1 for the object, 0 for the rest and 255 for ignore.
    Validation logs the mean IoU over objects, as `val/box_miou` and `val/miou`.

    Args:
        network: Your own network with four input channels, an architecture's name, or the settings of a recipe's
            `model`. A network by name gets its fourth channel from boxseg.
        classes: The class names that `predict` gives a detector's boxes. The masks do not depend on them.
            boxseg's own data sets tell them themselves.
        encoder: As for `SemanticModule`, like `pretrained`, `optimiser`, `lr` and `encoder_lr`.
        image_size: Pixels across a crop; by default 224. boxseg's own data sets tell it themselves.
        loss: Takes logits and indices. The default is each object's cross-entropy plus its soft IoU loss.

    Example:
        >>> data = boxseg.BoxToMaskDataModule("boxes.csv", labels="labels")
        >>> Trainer(max_epochs=3).fit(boxseg.BoxToMaskModule("unet"), data)
    """

    task = "instance"

    def __init__(
        self,
        network: NetworkChoice,
        classes: Classes = ("object",),
        *,
        encoder: str | None = None,
        pretrained: bool | None = None,
        image_size: int | None = None,
        loss: Loss | None = None,
        optimiser: OptimiserChoice = "adamw",
        lr: float | None = None,
        encoder_lr: float | None = None,
    ) -> None:
        if image_size is None and not (isinstance(network, Mapping) and "image_size" in network):
            image_size = _CROP_SIZE
        overrides = {"encoder": encoder, "pretrained": pretrained, "image_size": image_size}
        super().__init__(
            network, classes, overrides=overrides, loss=loss, optimiser=optimiser, lr=lr, encoder_lr=encoder_lr
        )
        # The box's weights are new, so they train even where their layer is frozen.
        self._thawed = [layer for layer in self.network.widened if not layer.weight.requires_grad]
        for layer in self._thawed:
            layer.weight.requires_grad_(True)

    def pretrained_parameters(self) -> set[Tensor]:
        return super().pretrained_parameters() - {layer.weight for layer in getattr(self, "_thawed", ())}

    def optimizer_step(self, *args: Any, **kwargs: Any) -> None:
        """Step, and put back the colours' weights of a layer that trains for the box's sake alone."""
        colours = [layer.weight.detach()[:, :3].clone() for layer in self._thawed]
        super().optimizer_step(*args, **kwargs)
        for layer, before in zip(self._thawed, colours, strict=True):
            layer.weight.detach()[:, :3].copy_(before)

    def adopt(self, examples: ExampleSettings) -> None:
        super().adopt(examples)
        self.adopt_classes(examples.classes)

    def training_step(self, batch: Batch, batch_idx: int = 0) -> Tensor:
        """Every object weighs the same, as it does in the scores. Unsure pixels have no weight."""
        crops, targets = self.training_pair(batch)
        logits, shares = self.coarse_logits(crops).float(), mask_shares(targets)
        if self.loss is None:
            foreground, labelled = F.adaptive_avg_pool2d(shares, (logits.shape[2], logits.shape[3])).unbind(1)
            entropy = mask_entropy(logits[:, 0], foreground, labelled)
            shared, union = soft_overlap(logits[:, 0].sigmoid(), foreground, labelled)
            loss = (entropy + (union - shared) / union.clamp(min=1)).mean()
        else:
            loss = custom_loss(self.loss, logits, mask_indices(shares))
        self.log_loss(loss)
        return loss

    def predict_step(self, batch: Batch | Tensor, batch_idx: int = 0, dataloader_idx: int = 0) -> list[Tensor]:
        """Each object's boolean mask: on its crop, or on the whole image if the batch names a `box` and a `shape`."""
        parts = self.by_name(batch)
        logits = self.coarse_logits(parts["image"]).float()
        if "box" not in parts:
            return list(resize(logits, parts["image"].shape[2:])[:, 0] > 0)
        masks = []
        for coarse, box, shape in zip(logits, parts["box"], parts["shape"].tolist(), strict=True):
            window = Window.of(box.tolist(), shape)
            masks.append(logits.new_zeros(shape).bool())
            masks[-1][window.slices] = paste_one(coarse[0], box.float(), window) > 0
        return masks

    def score(self, batch: Mapping[str, Tensor]) -> None:
        masks = self.predict_step(batch)
        for name in (name for name in self.metrics if name in batch):
            targets = batch[name] if batch[name].ndim == 3 else mask_indices(mask_shares(batch[name]))
            for mask, target in zip(masks, targets.cpu().numpy(), strict=True):
                whole = Window(0, 0, *target.shape[::-1])
                if (target == 1).any():
                    iou = mask_iou(BoxMask(whole, mask.cpu().numpy()), BoxMask(whole, target == 1), target == IGNORE)
                    self.metrics[name].update(iou)  # type: ignore[operator]
