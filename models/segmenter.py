"""A segmentation network that takes images of any size, and the table of architectures."""

import math
from importlib import import_module
from typing import Any, Self

import torch
from torch import Tensor, nn

from boxseg.core.errors import BoxsegError
from boxseg.core.recipe import NetworkSettings
from boxseg.models.body import Body
from boxseg.models.preprocessing import Normalise, resize

ARCHITECTURES = {
    "deeplabv3+": "smp_deeplab.DeepLabV3Plus",
    "deeplabv3": "smp_deeplab.DeepLabV3",
    "deeplabv2": "deeplabv2.DeepLabV2",
    "largefov": "largefov.LargeFov",
    "dinov2": "dinov2.DinoDeepLab",
}


def _use_group_norm(module: nn.Module, spare: nn.Module | None) -> None:
    for name, child in module.named_children():
        if type(child) is nn.BatchNorm2d:
            setattr(
                module,
                name,
                nn.GroupNorm(math.gcd(child.num_features // 8 or 1, child.num_features), child.num_features),
            )
        elif child is not spare:
            _use_group_norm(child, spare)


class Segmenter(nn.Module):
    """RGB (B, H, W, 3) in 0..255 to class scores (B, classes, H, W).

    No layer mixes the images of a batch: pretrained BatchNorm is frozen and new layers use GroupNorm.
    So a recipe means the same on any number of devices, and a batch of one is fine.
    """

    def __init__(self, settings: NetworkSettings, classes: int, blueprint: Any = None) -> None:
        super().__init__()
        if settings.architecture not in ARCHITECTURES:
            raise BoxsegError(
                f"model.architecture must be one of {', '.join(ARCHITECTURES)}, not {settings.architecture!r}"
            )
        module, name = ARCHITECTURES[settings.architecture].split(".")
        self.settings, self.normalise = settings, Normalise()
        try:
            self.body: Body = getattr(import_module(f"boxseg.models.{module}"), name)(settings, classes, blueprint)
        except (AssertionError, RuntimeError, TypeError, ValueError) as error:  # how timm and smp refuse an encoder
            raise BoxsegError(f"{settings.architecture} cannot be built on {settings.encoder}: {error!r}") from error
        _use_group_norm(self.body, spare=self.body.encoder if settings.pretrained else None)
        parts = dict(getattr(self.body.encoder, "model", self.body.encoder).named_children())  # smp wraps timm's model
        for name in settings.frozen:
            if name not in parts:
                raise BoxsegError(f"model.frozen names {name}, but the encoder's parts are {', '.join(parts)}")
            parts[name].requires_grad_(False)
        self.to(memory_format=torch.channels_last)
        self.train()

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for module in self.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.eval()
        return self

    def coarse(self, images: Tensor) -> Tensor:
        """Scores on the network's own grid, which spans the whole image."""
        normalised, multiple = self.normalise(images), self.body.multiple
        scores: list[Tensor] = []
        for scale in self.settings.scales:
            size = [max(2, round(side * scale / multiple)) * multiple for side in normalised.shape[2:]]
            output = self.body(resize(normalised, size))
            scores.append(resize(output, scores[0].shape[2:]) if scores else output)
        return scores[0] if len(scores) == 1 else torch.stack(scores).amax(0)

    def forward(self, images: Tensor) -> Tensor:
        return resize(self.coarse(images), images.shape[1:3])
