"""VGG's layers, as DeepLab and DeepMask reuse them."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import nn

from boxseg.models.pretrained import TimmEncoder
from boxseg.structures.errors import BoxsegError
from boxseg.structures.recipe import NetworkSettings


def _initialise(layers: Iterable[nn.Module]) -> None:
    for layer in layers:
        if isinstance(layer, nn.Conv2d | nn.BatchNorm2d):
            layer.reset_parameters()
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight)


class Vgg:
    def __init__(self, settings: NetworkSettings, encoder_config: Any) -> None:
        source = TimmEncoder.of(settings, encoder_config)
        self.settings, self.encoder_config, self.loaded = settings, source.architecture, source.pretrained
        if not self.encoder_config.startswith("vgg"):
            raise BoxsegError(f"{settings.architecture} needs a VGG encoder, not {settings.encoder}")
        # VGG's own fc6 has 100 million weights, so it is made only to be copied from.
        with torch.device("cpu" if self.loaded else "meta"):
            self._vgg: Any = source.create()
        self.convolutions = list(self._vgg.features if self.loaded else self._vgg.features.to_empty(device="cpu"))
        if not self.loaded:
            _initialise(self.convolutions)

    def dilated(self) -> list[nn.Module]:
        """The convolutions at stride 8: 3×3 pools, of which the last two keep the size, and conv5 dilated."""
        layers, pools = [], 0
        for layer in self.convolutions:
            if isinstance(layer, nn.MaxPool2d):
                pools += 1
                layer = nn.MaxPool2d(3, 2 if pools <= 3 else 1, 1)
            elif isinstance(layer, nn.Conv2d) and pools == 4:
                layer.dilation = layer.padding = (2, 2)
            layers.append(layer)
        return layers

    def fully_connected(self, rate: int) -> list[nn.Module]:
        """fc6 and fc7 as convolutions. DeepLab decimates VGG's 7×7×4096 layer."""
        width, dropout = self.settings.width, self.settings.dropout
        fc6, fc7 = nn.Conv2d(512, width, 3, padding=rate, dilation=rate), nn.Conv2d(width, width, 1)
        if self.loaded:
            kept = torch.arange(width) * (4096 // width)
            first, second = self._vgg.pre_logits.fc1, self._vgg.pre_logits.fc2
            fc6.load_state_dict({"weight": first.weight[kept, :, ::3, ::3], "bias": first.bias[kept]})
            fc7.load_state_dict({"weight": second.weight[kept][:, kept], "bias": second.bias[kept]})
        else:
            _initialise([fc6, fc7])
        return [fc6, nn.ReLU(True), nn.Dropout(dropout), fc7, nn.ReLU(True), nn.Dropout(dropout)]
