"""The optimiser and the learning-rate schedule that all LightningModules share."""

from collections.abc import Iterable

import torch
from pytorch_lightning.utilities.types import OptimizerLRSchedulerConfig
from torch import nn

from boxseg.structures.recipe import OptimiserSettings


def configure(
    parameters: Iterable[nn.Parameter],
    encoder: nn.Module,
    settings: OptimiserSettings,
    steps: int,
    fused: bool = False,
    new: Iterable[torch.Tensor] = (),
) -> OptimizerLRSchedulerConfig:
    """The value of `configure_optimizers` for a run of `steps` steps. `new` weights count as not pretrained."""
    pretrained = set(encoder.parameters()) - set(new)
    trained = [p for p in parameters if p.requires_grad]
    groups = [
        {"params": [p for p in trained if p not in pretrained], "lr": settings.lr},
        {"params": [p for p in trained if p in pretrained], "lr": settings.encoder_lr},
    ]
    optimiser: torch.optim.Optimizer
    if settings.name == "sgd":
        optimiser = torch.optim.SGD(groups, momentum=0.9, weight_decay=settings.weight_decay)
    else:
        optimiser = torch.optim.AdamW(groups, weight_decay=settings.weight_decay, fused=fused or None)

    def factor(step: int) -> float:
        rise = (step + 1) / max(1.0, settings.warmup * steps)
        fall = 0.1 ** (step // settings.drop_every) if settings.drop_every else max(0.0, 1 - step / steps) ** 0.9
        return float(min(rise, fall))

    scheduler = torch.optim.lr_scheduler.LambdaLR(optimiser, factor)
    return {"optimizer": optimiser, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}
