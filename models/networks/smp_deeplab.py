"""DeepLabV3 and V3+ from segmentation-models-pytorch, on any timm encoder that can be dilated."""

from typing import Any

import segmentation_models_pytorch as smp
from torch import Tensor

from boxseg.models.networks.body import Body
from boxseg.models.pretrained import TimmEncoder
from boxseg.structures.recipe import NetworkSettings


class DeepLabV3Plus(Body):
    multiple = 16
    network = smp.DeepLabV3Plus

    def __init__(self, settings: NetworkSettings, classes: int, blueprint: Any = None) -> None:
        super().__init__(settings, classes)
        source = TimmEncoder.of(settings, blueprint)
        self.blueprint = source.architecture
        network = self.network(
            f"tu-{self.blueprint}",
            encoder_weights=source.pretrained or None,
            encoder_output_stride=self.multiple,
            decoder_channels=settings.width,
            decoder_atrous_rates=settings.rates,
            decoder_aspp_dropout=settings.dropout,
            classes=classes,
            upsampling=1,
            **source.source,
        )
        self.encoder, self.decoder, self.head = network.encoder, network.decoder, network.segmentation_head

    def forward(self, images: Tensor) -> Tensor:
        scores: Tensor = self.head(self.decoder(self.encoder(images)))
        return scores


class DeepLabV3(DeepLabV3Plus):
    multiple = 8
    network = smp.DeepLabV3
