"""DeepLabv2 (Chen et al., 2016): a dilated ResNet and a sum of atrous classifiers. The paper's table 3."""

from typing import Any

import torch
from torch import Tensor, nn

from boxseg.models.networks.network import Network
from boxseg.models.pretrained import TimmEncoder
from boxseg.structures.recipe import NetworkSettings


class DeepLabV2(Network):
    multiple = 8

    def __init__(self, settings: NetworkSettings, classes: int, encoder_config: Any = None) -> None:
        super().__init__(settings, classes)
        source = TimmEncoder.of(settings, encoder_config)
        self.encoder_config = source.architecture
        encoder = source.create(features_only=True, output_stride=8, out_indices=[-1])
        self.encoder, (width,) = encoder, encoder.feature_info.channels()
        self.head = nn.ModuleList(nn.Conv2d(width, classes, 3, padding=r, dilation=r) for r in settings.rates)

    def forward(self, images: Tensor) -> Tensor:
        (features,) = self.encoder(images)
        return torch.stack([head(features) for head in self.head]).sum(0)
