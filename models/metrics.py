"""The validation scores as torchmetrics, which add up over batches and devices."""

import torch
from torch import Tensor
from torchmetrics import Metric

from boxseg.metrics.semantic import class_counts, class_ious


class ClassIoU(Metric):
    """Each class's IoU from one confusion matrix over all images, as `evaluate` takes it; NaN for an absent class."""

    higher_is_better = True
    full_state_update = False
    counts: Tensor

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.add_state("counts", torch.zeros(3, classes, dtype=torch.int64), dist_reduce_fx="sum")

    def update(self, predicted: Tensor, true: Tensor) -> None:
        """Indices of the same shape. A true one that is no class is ignored."""
        counts = class_counts(predicted.cpu().numpy(), true.cpu().numpy(), classes=self.counts.shape[1])
        self.counts += torch.from_numpy(counts).to(self.counts.device)

    def compute(self) -> Tensor:
        return torch.from_numpy(class_ious(self.counts.cpu().numpy()))
