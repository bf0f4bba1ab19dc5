"""What a user might bring: a generator, a network, a loss and a callback, which recipes name by class path."""

from pathlib import Path

import pytorch_lightning as pl
import torch.nn.functional as F
from torch import nn

import boxseg
from boxseg.structures.masks import inscribed_ellipse

QUIET = {"accelerator": "cpu", "logger": False, "enable_progress_bar": False, "enable_model_summary": False}
"""Arguments of a Trainer that writes nothing but its checkpoints."""


class Ellipse(boxseg.Generator):
    def __init__(self, quality: float = 1.0):
        self.quality = quality

    def mask(self, scene, window):
        return boxseg.BoxMask(window, inscribed_ellipse(window.shape), quality=self.quality)


class Net(nn.Sequential):
    def __init__(self, classes: int = 3, channels: int = 3):
        super().__init__(nn.Conv2d(channels, 8, 3, padding=1), nn.ReLU(), nn.Conv2d(8, classes, 1))


class ScaledLoss(nn.Module):
    def __init__(self, scale: float = 1.0):
        super().__init__()
        self.scale = scale

    def forward(self, logits, targets):
        return self.scale * F.cross_entropy(logits, targets, ignore_index=255)


class Recorder(pl.Callback):
    """Keeps each optimiser step's learning rate. With a `folder`, each rank says there what it trained with."""

    def __init__(self, folder=None):
        self.folder, self.rates = folder, []

    def on_before_optimizer_step(self, trainer, module, optimizer):
        self.rates.append(optimizer.param_groups[0]["lr"])

    def on_train_end(self, trainer, module):
        if self.folder:
            parts = (trainer.strategy, trainer.optimizers[0], module.loss, module.network.body)
            Path(self.folder, f"rank-{trainer.global_rank}").write_text(" ".join(type(x).__name__ for x in parts))
