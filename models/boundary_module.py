"""Training of the boundary network from partitions of images into regions."""

from typing import Self

import pytorch_lightning as pl
import torch
import torch.nn.functional as F
from pytorch_lightning.utilities.types import OptimizerLRSchedulerConfig
from torch import Tensor, nn

from boxseg.models.networks.boundary_net import BoundaryNet
from boxseg.models.optimisation import configure
from boxseg.models.preprocessing import resize
from boxseg.structures.recipe import OptimiserSettings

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


class BoundaryModule(pl.LightningModule):
    """HED's class-balanced, deeply supervised loss, and a loss that groups each region's embeddings."""

    def __init__(self, network: BoundaryNet, optimiser: OptimiserSettings) -> None:
        super().__init__()
        self.network = network.to(memory_format=torch.channels_last)
        self.network.trunk.requires_grad_(optimiser.encoder_lr > 0)
        self.optimiser = optimiser
        # Logit of "same region" from similarity, distance and 1. Distance has its own term so that
        # the embedding has no reason to encode position.
        self.grouping = nn.Parameter(torch.tensor([5.0, -4.0, 0.0]))
        self.train()

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.network.trunk.eval()  # small batches would spoil ImageNet's statistics
        return self

    def training_step(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        images, partitions = batch
        out = self.network(images)
        target, known = boundary_targets(partitions)
        weight = out.logits.new_tensor(_BOUNDARY_WEIGHT)

        def balanced(logits: Tensor) -> Tensor:
            total = F.binary_cross_entropy_with_logits(
                resize(logits, target.shape[2:]), target, known, reduction="sum", pos_weight=weight
            )
            return total / known.sum().clamp(min=1)

        boundary, grouping = balanced(out.logits), self._grouping_loss(out.embedding, partitions)
        loss = boundary + _SIDE_WEIGHT * sum(map(balanced, out.sides)) + _GROUPING_WEIGHT * grouping
        self.log_dict({"loss": loss, "boundary_loss": boundary, "grouping_loss": grouping})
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

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        return configure(self.parameters(), self.network.trunk, self.optimiser, self.trainer.max_steps)
