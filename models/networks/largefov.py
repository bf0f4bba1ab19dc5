"""DeepLab on VGG16: LargeFOV (Chen et al., 2015) of the paper's tables 1 and 2, and v2 (2016) of its table 4."""

from typing import Any

import torch
from torch import Tensor, nn

from boxseg.models.networks.network import Network
from boxseg.models.networks.vgg import Vgg
from boxseg.structures.recipe import NetworkSettings


class LargeFov(Network):
    multiple = 8

    def __init__(self, settings: NetworkSettings, classes: int, encoder_config: Any = None) -> None:
        super().__init__(settings, classes)
        vgg = Vgg(settings, encoder_config)
        self.encoder_config = vgg.encoder_config
        self.encoder = nn.Sequential(*vgg.dilated(), nn.AvgPool2d(3, 1, 1), *vgg.fully_connected(settings.rates[0]))
        self.head = nn.Conv2d(settings.width, classes, 1)

    def forward(self, images: Tensor) -> Tensor:
        scores: Tensor = self.head(self.encoder(images))
        return scores


class DeepLabV2Vgg(Network):
    """One copy of fc6 to fc8 for each rate; their scores are summed."""

    multiple = 8

    def __init__(self, settings: NetworkSettings, classes: int, encoder_config: Any = None) -> None:
        super().__init__(settings, classes)
        vgg = Vgg(settings, encoder_config)
        self.encoder_config = vgg.encoder_config
        branches = nn.ModuleList(nn.Sequential(*vgg.fully_connected(rate)) for rate in settings.rates)
        self.encoder = nn.ModuleDict({"trunk": nn.Sequential(*vgg.dilated()), "branches": branches})
        self.head = nn.ModuleList(nn.Conv2d(settings.width, classes, 1) for _ in settings.rates)

    def forward(self, images: Tensor) -> Tensor:
        encoder: Any = self.encoder
        features = encoder.trunk(images)
        scores = [head(branch(features)) for branch, head in zip(encoder.branches, self.head, strict=True)]
        return torch.stack(scores).sum(0)
