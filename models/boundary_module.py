"""The LightningModule that learns boundaries from partitions of images into regions."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchmetrics import Metric
from torchmetrics.classification import BinaryStatScores

from boxseg.models.losses import Loss, custom_loss, mask_indices
from boxseg.models.networks.boundary_net import BoundaryNet, fitted
from boxseg.models.optimisation import Optimisation, OptimiserChoice
from boxseg.models.preprocessing import resize
from boxseg.models.restoring import require_network
from boxseg.models.task_module import Batch, TaskModule
from boxseg.structures.examples import IGNORE
from boxseg.structures.recipe import CUSTOM

_TRUNK = "mobilenetv3_large_100.ra_in1k"
_BOUNDARY_WEIGHT = 4.0  # boundary pixels are rare
_SIDE_WEIGHT = 0.15
_GROUPING_WEIGHT = 0.5
_GROUPING_POINTS = 192


def boundary_targets(partitions: Tensor) -> tuple[Tensor, Tensor]:
    """Partitions (B, A, H, W) by A annotators, negative where unknown, to two (B, 1, H, W) maps.

    They are the share of annotators who put a boundary beside the pixel, and whether that is known.
    """
    edge = torch.zeros_like(partitions, dtype=torch.bool)
    for axis in (2, 3):
        differs = partitions.diff(dim=axis) != 0
        for start in (0, 1):
            edge.narrow(axis, start, differs.shape[axis]).logical_or_(differs)
    unknown = F.max_pool2d((partitions < 0).any(1, keepdim=True).float(), 3, 1, 1)
    return edge.float().mean(1, keepdim=True), 1 - unknown


def _boundary_indices(partitions: Tensor) -> Tensor:
    """(B, H, W): 1 where most annotators put a boundary, 0 elsewhere, and 255 where that is not known."""
    return mask_indices(torch.cat(boundary_targets(partitions), 1))


class BoundaryModule(TaskModule):
    """Trains a network that maps normalised images (B, 3, H, W) to the logits (B, 1, H, W) of a boundary.

    A batch is a pair: such images, and partitions (B, A, H, W) into numbered regions by A annotators, negative where
    unknown. Validation logs the F1 of the boundary pixels, with no tolerance, as `val/box_f1` against labels made
    from boxes and `val/f1` against true partitions.

    Args:
        network: Your own network, or None for boxseg's. `label --boundaries` takes checkpoints of boxseg's only.
        encoder: The timm MobileNetV3 that boxseg's network starts from, or a folder that holds it.
        pretrained: Whether it does start from that.
        loss: Takes logits and (B, H, W) indices: 1 for a boundary, and 255 for ignore. The default is HED's
            class-balanced loss; for boxseg's network, with deep supervision and a loss that groups each region.
        optimiser: As for `SemanticModule`, like `lr` and `encoder_lr`.

    Example:
        >>> data = boxseg.BoundaryDataModule("BSDS500", labels="ground-truth")
        >>> Trainer(max_steps=3000).fit(boxseg.BoundaryModule(), data)
    """

    task = "boundary"

    def __init__(
        self,
        network: nn.Module | None = None,
        *,
        encoder: str = _TRUNK,
        pretrained: bool = True,
        loss: Loss | None = None,
        optimiser: OptimiserChoice = "adamw",
        lr: float | None = None,
        encoder_lr: float | None = None,
    ) -> None:
        if network is None:
            network = BoundaryNet()
            if pretrained:
                network.trunk.load_pretrained(encoder)
        is_ours = isinstance(network, BoundaryNet)
        super().__init__(network, loss, Optimisation.of(optimiser, lr, encoder_lr, pretrained and is_ours))
        if isinstance(network, BoundaryNet):
            network.to(memory_format=torch.channels_last)
            # Logit of "same region" from similarity, distance and 1. Distance has its own term so that
            # the embedding has no reason to encode position.
            self.grouping = nn.Parameter(torch.tensor([5.0, -4.0, 0.0]))
            for unused in (self.grouping, *network.side.parameters(), *network.embed.parameters()):
                unused.requires_grad_(loss is None)  # DDP would wait for their gradients
            self.train()
        self.save_arguments()

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if isinstance(self.network, BoundaryNet):
            self.network.trunk.eval()  # small batches would spoil ImageNet's statistics
        return self

    def pretrained_parameters(self) -> set[Tensor]:
        name = "trunk" if isinstance(self.network, BoundaryNet) else "encoder"
        return set(getattr(self.network, name, nn.Module()).parameters())

    def forward(self, images: Tensor) -> Tensor:
        """Logits (B, 1, H, W) for normalised images (B, 3, H, W) of any size."""
        inputs = resize(self.normalised(images), [fitted(side) for side in images.shape[2:]])
        if isinstance(self.network, BoundaryNet):
            return resize(self.network.from_normalised(inputs).logits, images.shape[2:])
        return resize(self.network(inputs.contiguous()), images.shape[2:])

    def training_step(self, batch: Batch, batch_idx: int = 0) -> Tensor:
        images, partitions = self.training_pair(batch)
        target, known = boundary_targets(partitions)

        def balanced(logits: Tensor) -> Tensor:
            weight = logits.new_tensor(_BOUNDARY_WEIGHT)
            total = F.binary_cross_entropy_with_logits(
                resize(logits, target.shape[2:]), target, known, reduction="sum", pos_weight=weight
            )
            return total / known.sum().clamp(min=1)

        if self.loss is not None:
            loss = custom_loss(self.loss, self(images), _boundary_indices(partitions))
        elif isinstance(self.network, BoundaryNet):
            out = self.network.from_normalised(self.normalised(images))
            boundary, grouping = balanced(out.logits), self._grouping_loss(out.embedding, partitions)
            loss = boundary + _SIDE_WEIGHT * sum(map(balanced, out.sides)) + _GROUPING_WEIGHT * grouping
            self.log_dict({"boundary_loss": boundary, "grouping_loss": grouping})
        else:
            loss = balanced(self(images))
        self.log_loss(loss)
        return loss

    def _grouping_loss(self, embedding: Tensor, partitions: Tensor) -> Tensor:
        height, width = embedding.shape[-2:]
        cells = torch.randperm(height * width, device=embedding.device)[:_GROUPING_POINTS]
        rows, columns = cells // width, cells % width
        vectors = F.normalize(embedding[:, :, rows, columns], dim=1)
        regions = F.interpolate(partitions.float(), (height, width), mode="nearest-exact")[:, :, rows, columns]
        same = (regions[..., None] == regions[..., None, :]).float().mean(1)
        known = (regions >= 0).all(1).float()
        places = torch.stack([rows / height, columns / width], 1)
        by_similarity, by_distance, bias = self.grouping
        logits = by_similarity * (vectors.mT @ vectors) + by_distance * torch.cdist(places, places) + bias
        return F.binary_cross_entropy_with_logits(logits, same, known[:, None] * known[..., None])

    def predict_step(self, batch: Batch | Tensor, batch_idx: int = 0, dataloader_idx: int = 0) -> Tensor:
        """(B, H, W): the probability of a boundary."""
        logits: Tensor = self(self.by_name(batch)["image"])
        return logits[:, 0].float().sigmoid()

    def new_metric(self) -> Metric:
        return BinaryStatScores(ignore_index=IGNORE)

    def score(self, batch: Mapping[str, Tensor]) -> None:
        probabilities = self.predict_step(batch)
        for name in (name for name in self.metrics if name in batch):
            self.metrics[name].update(probabilities, _boundary_indices(batch[name]))  # type: ignore[operator]

    def summarise(self, stage: str, results: Mapping[str, Tensor]) -> dict[str, float]:
        scores = {}
        for target, name in (("labels", "box_f1"), ("truth", "f1")):
            hits, false_alarms, _, misses, _ = results[target]
            scores[f"{stage}/{name}"] = float(2 * hits / (2 * hits + false_alarms + misses))
        return {name: score for name, score in scores.items() if not math.isnan(score)}

    def describe(self) -> dict[str, Any]:
        return {"task": self.task} | ({} if isinstance(self.network, BoundaryNet) else {"architecture": CUSTOM})

    @classmethod
    def saved_arguments(cls, path: Path, description: dict[str, Any], network: nn.Module | None) -> dict[str, Any]:
        require_network(path, description.get("architecture", "boundary"), network)
        return {"network": network, "pretrained": False}
