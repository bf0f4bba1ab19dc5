"""The optimiser and the learning-rate schedule that all LightningModules share."""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from pytorch_lightning.utilities.types import OptimizerLRSchedulerConfig
from torch import nn


@dataclass(frozen=True)
class OptimiserSettings:
    """AdamW with a linear warm-up and a polynomial decay.

    Args:
        lr: Peak learning rate of the new layers.
        encoder_lr: Peak learning rate of the pretrained layers; 0 freezes them.
        weight_decay: Decoupled weight decay.
        warmup: Share of the steps in which the rate rises.
    """

    lr: float = 1e-3
    encoder_lr: float = 1e-4
    weight_decay: float = 1e-2
    warmup: float = 0.05


def configure(
    parameters: Iterable[nn.Parameter], encoder: nn.Module, settings: OptimiserSettings, steps: int
) -> OptimizerLRSchedulerConfig:
    """The value of `configure_optimizers` for a run of `steps` steps."""
    pretrained = set(encoder.parameters())
    groups = [
        {"params": [p for p in parameters if p not in pretrained], "lr": settings.lr},
        {"params": list(encoder.parameters()), "lr": settings.encoder_lr},
    ]
    optimiser = torch.optim.AdamW(groups, weight_decay=settings.weight_decay, fused=True)

    def factor(step: int) -> float:
        rise = (step + 1) / max(1.0, settings.warmup * steps)
        return float(min(rise, max(0.0, 1 - step / steps) ** 0.9))

    scheduler = torch.optim.lr_scheduler.LambdaLR(optimiser, factor)
    return {"optimizer": optimiser, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}
