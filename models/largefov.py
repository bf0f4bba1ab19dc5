"""DeepLab-LargeFOV on VGG16 (Chen et al., 2015), the network of the paper's tables 1 and 2."""

from typing import Any

import torch
from torch import Tensor, nn

from boxseg.core.errors import BoxsegError
from boxseg.core.recipe import NetworkSettings
from boxseg.models.body import Body
from boxseg.models.pretrained import timm_model, timm_source


class LargeFov(Body):
    multiple = 8

    def __init__(self, settings: NetworkSettings, classes: int, blueprint: Any = None) -> None:
        super().__init__(settings, classes)
        load = settings.pretrained and blueprint is None
        self.blueprint, _ = timm_source(blueprint or settings.encoder, load)
        if not self.blueprint.startswith("vgg"):
            raise BoxsegError(f"largefov needs a VGG encoder, not {settings.encoder}")
        # VGG's own fc6 has 100 million weights, so it is made only to be copied from.
        with torch.device("cpu" if load else "meta"):
            vgg: Any = timm_model(settings.encoder if load else self.blueprint, load)
        self.encoder = layers = nn.Sequential()
        pools = 0
        for layer in vgg.features if load else vgg.features.to_empty(device="cpu"):
            if isinstance(layer, nn.MaxPool2d):
                pools += 1
                layer = nn.MaxPool2d(3, 2 if pools <= 3 else 1, 1)
            elif isinstance(layer, nn.Conv2d) and pools == 4:
                layer.dilation = layer.padding = (2, 2)
            layers.append(layer)
        width, rate = settings.width, settings.rates[0]
        fc6, fc7 = nn.Conv2d(512, width, 3, padding=rate, dilation=rate), nn.Conv2d(width, width, 1)
        layers.extend([nn.AvgPool2d(3, 1, 1), fc6, nn.ReLU(True), nn.Dropout(settings.dropout)])
        layers.extend([fc7, nn.ReLU(True), nn.Dropout(settings.dropout)])
        self.head = nn.Conv2d(width, classes, 1)
        if load:  # DeepLab decimates VGG's 7×7×4096 layer
            kept, first, second = (
                torch.arange(width) * (4096 // width),
                vgg.pre_logits.fc1,
                vgg.pre_logits.fc2,
            )
            fc6.load_state_dict({"weight": first.weight[kept, :, ::3, ::3], "bias": first.bias[kept]})
            fc7.load_state_dict({"weight": second.weight[kept][:, kept], "bias": second.bias[kept]})
        else:
            for layer in layers:
                if isinstance(layer, nn.Conv2d | nn.BatchNorm2d):
                    layer.reset_parameters()
                if isinstance(layer, nn.Conv2d):
                    nn.init.kaiming_normal_(layer.weight)

    def forward(self, images: Tensor) -> Tensor:
        scores: Tensor = self.head(self.encoder(images))
        return scores
