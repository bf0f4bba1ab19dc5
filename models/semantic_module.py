"""The LightningModule that gives each pixel a class."""

import math
from collections.abc import Mapping, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor
from torchmetrics import Metric

from boxseg.models.losses import Loss, custom_loss
from boxseg.models.metrics import ClassIoU
from boxseg.models.optimisation import OptimiserChoice
from boxseg.models.segmenter_module import Classes, NetworkChoice, SegmenterModule
from boxseg.models.task_module import Batch
from boxseg.ops.decisions import best_classes
from boxseg.structures.errors import BoxsegError
from boxseg.structures.examples import IGNORE, ExampleSettings, as_class_map


def _require_indices(targets: Tensor) -> None:
    """torchvision's `ToTensor` gives (1, H, W) shares of 255, which would all be taken for background."""
    if targets.ndim != 3 or targets.is_floating_point():
        raise BoxsegError(
            "the targets must be class indices: integers of the shape (batch, height, width), "
            f"not {targets.dtype} of the shape {tuple(targets.shape)}"
        )


class SemanticModule(SegmenterModule):
    """Trains a network that maps normalised images (B, 3, H, W) to logits (B, classes, H, W).

    A batch is a pair: such images, and (B, H, W) class indices with 255 for ignore. With more than 254 classes,
    ignore is 65535; `ignore_index` says which it is. Validation logs `val/box_miou` against labels made from boxes,
    and `val/miou` against true masks or the targets of your own loader.

    Args:
        network: Your own network, an architecture's name such as `unet`, or the settings of a recipe's `model`.
        classes: The class names, such as a DataModule's `classes`; or their number, background included.
            With a number, boxseg's own data sets tell the names.
        encoder: For a network by name: a timm model, or a folder that holds one. The default is ResNet-18.
        pretrained: For a network by name: whether the encoder starts from its published weights. It does by default.
        image_size: Pixels. `boxseg.load` shrinks longer images to this. boxseg's own data sets tell it themselves.
        loss: Takes logits and indices. The default is cross-entropy, averaged over the labelled pixels.
        class_weights: A weight for each class in the default loss, such as a DataModule's `class_weights()`.
        optimiser: `adamw`, `sgd`, the settings of a recipe's `optimiser`, or a class or function that makes an
            optimiser from parameters.
        lr: The peak learning rate; by default 0.001, or your optimiser's own. It rises for the first 5% of the
            Trainer's steps, and then falls to 0.
        encoder_lr: The same for the network's `encoder`; 0 freezes it. By default it is `lr`, or a tenth of that
            where boxseg loads pretrained weights.

    Example:
        >>> data = boxseg.SemanticDataModule("boxes.csv", labels="labels")
        >>> model = boxseg.SemanticModule("unet", classes=data.classes)
        >>> Trainer(max_epochs=3).fit(model, data)
    """

    task = "semantic"
    class_weights: Tensor

    def __init__(
        self,
        network: NetworkChoice,
        classes: Classes,
        *,
        encoder: str | None = None,
        pretrained: bool | None = None,
        image_size: int | None = None,
        loss: Loss | None = None,
        class_weights: Sequence[float] | Tensor | None = None,
        optimiser: OptimiserChoice = "adamw",
        lr: float | None = None,
        encoder_lr: float | None = None,
    ) -> None:
        if class_weights is not None:  # Lightning compares the arguments, which an array does not allow
            class_weights = torch.as_tensor(class_weights, dtype=torch.float32)
        overrides = {"encoder": encoder, "pretrained": pretrained, "image_size": image_size}
        super().__init__(
            network, classes, overrides=overrides, loss=loss, optimiser=optimiser, lr=lr, encoder_lr=encoder_lr
        )
        count = len(self.class_map)
        weights = torch.ones(count) if class_weights is None else class_weights
        if weights.shape != (count,):
            raise BoxsegError(f"class_weights needs {count} numbers, background first, not {tuple(weights.shape)}")
        if self.ignore_index != IGNORE and getattr(loss, "ignore_index", None) == IGNORE:
            raise BoxsegError(f"with {count} classes, 255 is a class; give the loss ignore_index={self.ignore_index}")
        self.register_buffer("class_weights", weights, persistent=False)
        self.save_arguments(class_weights=None if class_weights is None else weights.tolist())

    @property
    def ignore_index(self) -> int:
        return self.class_map.ignore_index

    @property
    def _has_names(self) -> bool:
        """Whether the classes were given by name, and not by their number."""
        return self.class_map != as_class_map(len(self.class_map))

    def adopt(self, examples: ExampleSettings) -> None:
        super().adopt(examples)
        if not self._has_names:
            self.adopt_classes(examples.classes)

    def require_suitable(self, examples: ExampleSettings) -> None:
        ours, theirs = self.class_map, examples.classes
        names_agree = ours.indices_in(theirs)[: len(ours)].tolist() == list(range(len(ours)))
        if len(ours) != len(theirs) or (self._has_names and not names_agree):
            raise BoxsegError(
                f"the module's classes are {ours.in_words}, but the data's are {theirs.in_words}; "
                "pass classes=data.classes"
            )

    def training_step(self, batch: Batch, batch_idx: int = 0) -> Tensor:
        images, targets = self.training_pair(batch)
        _require_indices(targets)
        logits = self.coarse_logits(images)
        if self.loss is None:
            loss = self._cross_entropy(logits, targets)
        else:
            loss = custom_loss(self.loss, logits, targets.long(), self.ignore_index)
        self.log_loss(loss)
        return loss

    def _cross_entropy(self, logits: Tensor, targets: Tensor) -> Tensor:
        """The weighted mean over the labelled pixels of all devices."""
        # As in DeepLab, the labels come down to the network's grid.
        coarse = F.interpolate(targets[:, None].float(), logits.shape[2:], mode="nearest-exact")[:, 0].long()
        weights, is_labelled = self.class_weights.float(), coarse != self.ignore_index
        total = F.cross_entropy(logits.float(), coarse, weights, ignore_index=self.ignore_index, reduction="sum")
        labelled = (weights[coarse * is_labelled] * is_labelled).sum()
        if self._trainer:  # DDP averages gradients, so the divisor is the ranks' mean
            labelled = self.trainer.strategy.reduce(labelled, reduce_op="mean")
        return total / labelled.clamp(min=1e-3)

    def predict_step(self, batch: Batch | Tensor, batch_idx: int = 0, dataloader_idx: int = 0) -> Tensor:
        """(B, H, W) class indices, at the size of the images, or at the `shape` that the batch names."""
        parts = self.by_name(batch)
        shape = parts["shape"][0].tolist() if "shape" in parts else parts["image"].shape[2:]
        return torch.stack([best_classes(each, shape) for each in self.coarse_logits(parts["image"]).float()]).long()

    def new_metric(self) -> Metric:
        return ClassIoU(len(self.class_map))

    def score(self, batch: Mapping[str, Tensor]) -> None:
        targets = {name: batch[name] for name in self.metrics if name in batch}
        for indices in targets.values():
            _require_indices(indices)
        shape = next(iter(targets.values())).shape[1:]
        for index, logits in enumerate(self.coarse_logits(batch["image"]).float()):
            predicted = best_classes(logits, shape)
            for name, indices in targets.items():
                self.metrics[name].update(predicted, indices[index])  # type: ignore[operator]

    def summarise(self, stage: str, results: Mapping[str, Tensor]) -> dict[str, float]:
        """The mean IoUs, and each class's IoU: against true masks where there are any."""
        scores = super().summarise(stage, results)
        target, group = ("truth", "iou") if f"{stage}/miou" in scores else ("labels", "box_iou")
        group = group if stage == "val" else f"{stage}_{group}"
        ious = zip(self.classes, results[target].tolist(), strict=True)
        return scores | {f"{group}/{name}": iou for name, iou in ious if not math.isnan(iou)}
