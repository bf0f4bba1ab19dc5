"""The architectures of segmentation-models-pytorch, on timm's encoders."""

from typing import Any, ClassVar

import segmentation_models_pytorch as smp
import torch
from torch import Tensor, nn

from boxseg.models.networks.network import Network
from boxseg.models.pretrained import TimmEncoder
from boxseg.structures.recipe import NetworkSettings


class GridPool(nn.Module):
    """`AdaptiveAvgPool2d` to a square grid, as two matrix products, which export to ONNX for inputs of any size."""

    def __init__(self, cells: int) -> None:
        super().__init__()
        self.cells = cells

    def forward(self, maps: Tensor) -> Tensor:
        rows, columns = (self._weights(length, maps) for length in maps.shape[2:])
        return rows @ maps @ columns.T

    def _weights(self, length: int, like: Tensor) -> Tensor:
        """(cells, length): each cell takes the mean of the pixels that it overlaps."""
        cells, pixels = torch.arange(self.cells, device=like.device)[:, None], torch.arange(length, device=like.device)
        overlaps = ((pixels + 1) * self.cells > cells * length) & (pixels * self.cells < (cells + 1) * length)
        shares = overlaps.to(like.dtype)
        return shares / shares.sum(1, keepdim=True)


def _use_grid_pools(decoder: nn.Module) -> None:
    """Replace the pools of PSPNet's and UPerNet's pyramids."""
    for parent in list(decoder.modules()):
        for name, child in parent.named_children():
            if isinstance(child, nn.AdaptiveAvgPool2d):
                size: Any = child.output_size
                cells = size if isinstance(size, int) else size[0]
                if cells > 1:
                    setattr(parent, name, GridPool(cells))


class SmpNetwork(Network):
    """One of smp's models, with smp's own defaults for its decoder unless `decoder_arguments` gives others."""

    model: ClassVar[Any]
    multiple = 32

    def __init__(self, settings: NetworkSettings, classes: int, encoder_config: Any = None) -> None:
        super().__init__(settings, classes)
        source = TimmEncoder.of(settings, encoder_config)
        self.encoder_config = source.architecture
        model = self.model(
            f"tu-{source.architecture}",
            encoder_weights=source.pretrained or None,
            classes=classes,
            **self.decoder_arguments(settings),
            **source.source,
        )
        self.encoder, self.decoder, self.head = model.encoder, model.decoder, model.segmentation_head
        _use_grid_pools(self.decoder)
        convolutions = [name for name, layer in self.head.named_modules(prefix="head") if isinstance(layer, nn.Conv2d)]
        self.classifiers = (convolutions[-1],)

    def decoder_arguments(self, settings: NetworkSettings) -> dict[str, Any]:
        return {}

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.head(self.decoder(self.encoder(images)))
        return logits


class DeepLabV3Plus(SmpNetwork):
    model = smp.DeepLabV3Plus
    multiple = 16

    def decoder_arguments(self, settings: NetworkSettings) -> dict[str, Any]:
        return {
            "encoder_output_stride": self.multiple,
            "decoder_channels": settings.width,
            "decoder_atrous_rates": settings.rates,
            "decoder_aspp_dropout": settings.dropout,
            "upsampling": 1,
        }


class DeepLabV3(DeepLabV3Plus):
    model = smp.DeepLabV3
    multiple = 8


class Unet(SmpNetwork):
    model = smp.Unet


class UnetPlusPlus(SmpNetwork):
    model = smp.UnetPlusPlus


class MAnet(SmpNetwork):
    model = smp.MAnet


class Linknet(SmpNetwork):
    model = smp.Linknet


class Fpn(SmpNetwork):
    model = smp.FPN

    def decoder_arguments(self, settings: NetworkSettings) -> dict[str, Any]:
        return {"decoder_pyramid_channels": settings.width, "decoder_dropout": settings.dropout, "upsampling": 1}


class PspNet(SmpNetwork):
    model = smp.PSPNet
    multiple = 8

    def decoder_arguments(self, settings: NetworkSettings) -> dict[str, Any]:
        return {"psp_out_channels": settings.width, "psp_dropout": settings.dropout, "upsampling": 1}


class Pan(SmpNetwork):
    model = smp.PAN
    multiple = 16
    smallest = 8  # its attention module halves the last features three times

    def decoder_arguments(self, settings: NetworkSettings) -> dict[str, Any]:
        return {"upsampling": 1}


class UperNet(SmpNetwork):
    model = smp.UPerNet

    def decoder_arguments(self, settings: NetworkSettings) -> dict[str, Any]:
        return {"decoder_channels": settings.width, "upsampling": 1}


class Segformer(SmpNetwork):
    model = smp.Segformer

    def decoder_arguments(self, settings: NetworkSettings) -> dict[str, Any]:
        return {"decoder_segmentation_channels": settings.width, "upsampling": 1}


class Dpt(SmpNetwork):
    """Its encoder is a vision transformer."""

    model = smp.DPT

    def __init__(self, settings: NetworkSettings, classes: int, encoder_config: Any = None) -> None:
        super().__init__(settings, classes, encoder_config)
        encoder: Any = self.encoder
        self.multiple = 2 * max(encoder.output_strides)  # the decoder halves the grid of patches once
        # These layers are never run, and DDP would wait for their gradients.
        for unused in (encoder.model.norm, encoder.model.head, self.decoder.fusion_blocks[0].residual_conv_block1):
            unused.requires_grad_(False)

    def decoder_arguments(self, settings: NetworkSettings) -> dict[str, Any]:
        widths = [settings.width * factor for factor in (1, 2, 4, 4)]
        return {
            "decoder_intermediate_channels": widths,
            "decoder_fusion_channels": settings.width,
            "dynamic_img_size": True,
        }

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.head(self.decoder(*self.encoder(images)))
        return logits
