"""A package from outside boxseg, with its own generator, network, loss and callback."""

import numpy as np
import pytorch_lightning as pl
import torch.nn.functional as F
from torch import nn

import boxseg


class LikeTheCentre(boxseg.Generator):
    """The pixels whose colour is near that of the box's centre."""

    def __init__(self, threshold: float = 0.1):
        self.threshold = threshold

    def mask(self, scene, window):
        colours = scene.image[window.slices] / 255
        centre = colours[len(colours) // 2, colours.shape[1] // 2]
        return np.linalg.norm(colours - centre, axis=2) < self.threshold


class TinyNet(nn.Sequential):
    def __init__(self, classes: int):
        super().__init__(nn.Conv2d(3, 16, 1), nn.ReLU(), nn.Conv2d(16, classes, 1))


def focal_loss(logits, targets):
    entropy = F.cross_entropy(logits, targets, ignore_index=255, reduction="none")[targets != 255]
    return ((1 - (-entropy).exp()) * entropy).mean()


class TargetCounter(pl.Callback):
    """Counts the pixels of each index that each epoch trains on."""

    def __init__(self):
        self.epochs = []

    def on_train_epoch_start(self, trainer, module):
        self.epochs.append(np.zeros(256, int))

    def on_train_batch_start(self, trainer, module, batch, batch_idx):
        self.epochs[-1] += np.bincount(batch[1].flatten().cpu(), minlength=256)
