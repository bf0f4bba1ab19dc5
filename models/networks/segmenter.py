"""A segmentation network that takes images of any size, and the table of architectures."""

import math
from collections.abc import Sequence
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from boxseg.models.networks.body import Body
from boxseg.models.preprocessing import Normalise, opaque, resize
from boxseg.structures.errors import BoxsegError
from boxseg.structures.plugins import load_class
from boxseg.structures.recipe import NetworkSettings
from boxseg.structures.sizes import scaled

ARCHITECTURES = {
    "deeplabv3+": "smp_deeplab.DeepLabV3Plus",
    "deeplabv3": "smp_deeplab.DeepLabV3",
    "deeplabv2": "deeplabv2.DeepLabV2",
    "largefov": "largefov.LargeFov",
    "deeplabv2-vgg": "largefov.DeepLabV2Vgg",
    "dinov2": "dinov2.DinoDeepLab",
    "box-net": "box_net.BoxNet",
    "deepmask": "deepmask.DeepMask",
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


def _add_box_channel(encoder: nn.Module) -> nn.Conv2d:
    """DeepLab_BOX (Khoreva et al., section 6). The colours keep their weights, and the box's start at zero."""
    first = next(module for module in encoder.modules() if isinstance(module, nn.Conv2d))
    first.weight, first.in_channels = nn.Parameter(F.pad(first.weight.detach(), (0, 0, 0, 0, 0, 1))), 4
    for module in encoder.modules():
        if getattr(module, "num_channels", None) == 3:  # transformers checks its input against this
            module.num_channels = 4  # type: ignore[assignment]
    return first


def freeze_parts(encoder: nn.Module, names: Sequence[str]) -> None:
    """The recipe's `model.frozen`."""
    parts = dict(encoder.named_children())
    for name in names:
        if name not in parts:
            raise BoxsegError(f"model.frozen names {name}, but the encoder's parts are {', '.join(parts)}")
        parts[name].requires_grad_(False)


class Segmenter(nn.Module):
    """RGB (B, H, W, 3) in 0..255 to class scores (B, classes, H, W). If `boxed`, a fourth channel is 255 in a box.

    No layer mixes the images of a batch: pretrained BatchNorm is frozen and new layers use GroupNorm.
    So a recipe means the same on any number of devices, and a batch of one is fine.
    """

    def __init__(self, settings: NetworkSettings, classes: int, blueprint: Any = None, boxed: bool = False) -> None:
        super().__init__()
        if settings.architecture not in ARCHITECTURES:
            raise BoxsegError(
                f"model.architecture must be one of {', '.join(ARCHITECTURES)}, not {settings.architecture!r}"
            )
        kind = load_class("boxseg.models.networks", ARCHITECTURES[settings.architecture])
        if kind.takes_box and not boxed:
            raise BoxsegError(f"{settings.architecture} segments the object in a box, so it needs `task: instance`")
        self.settings, self.normalise = settings, Normalise()
        try:
            self.body: Body = kind(settings, classes, blueprint)
        except (AssertionError, RuntimeError, TypeError, ValueError) as error:  # how timm and smp refuse an encoder
            raise BoxsegError(f"{settings.architecture} cannot be built on {settings.encoder}: {error!r}") from error
        self.widened = [_add_box_channel(self.body.encoder)] if boxed and not kind.takes_box else []
        """The pretrained layer that was given a channel for the box, if one was."""
        _use_group_norm(self.body, spare=self.body.encoder if settings.pretrained else None)
        freeze_parts(getattr(self.body.encoder, "model", self.body.encoder), settings.frozen)  # smp wraps timm's model
        self.to(memory_format=torch.channels_last)
        self.train()

    @classmethod
    def for_task(cls, task: str, settings: NetworkSettings, classes: int, blueprint: Any = None) -> "Segmenter":
        """For instances there is one score, that of the box's object, whatever its class."""
        return cls(settings, 1, blueprint, boxed=True) if task == "instance" else cls(settings, classes, blueprint)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for module in self.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.eval()
        return self

    def working_sizes(self, shape: Sequence[int]) -> list[list[int]]:
        """The height and width that the body gets for an image of that `shape`, at each of its scales."""
        unit = self.body.multiple
        return [[opaque(scaled(side, scale, unit, 2), 2, unit) for side in shape[:2]] for scale in self.settings.scales]

    def coarse(self, images: Tensor | list[Tensor]) -> Tensor:
        """Scores on the network's own grid, which spans the whole image.

        A list holds batches of different sizes that have the same `working_sizes`.
        """
        batches = [self.normalise(batch) for batch in (images if isinstance(images, list) else [images])]
        scores: list[Tensor] = []
        for size in self.working_sizes(batches[0].shape[2:]):
            resized = [resize(batch, size) for batch in batches]
            output = self.body(torch.cat(resized) if len(resized) > 1 else resized[0])
            scores.append(resize(output, scores[0].shape[2:]) if scores else output)
        return scores[0] if len(scores) == 1 else torch.stack(scores).amax(0)

    def averaged(self, images: Tensor | list[Tensor], flip: bool) -> Tensor:
        """`coarse`, and with `flip` its mean with that of the mirrored images."""
        if not flip:
            return self.coarse(images)
        mirrored = [batch.flip(2) for batch in images] if isinstance(images, list) else images.flip(2)
        return (self.coarse(images) + self.coarse(mirrored).flip(3)) / 2

    def forward(self, images: Tensor) -> Tensor:
        return resize(self.coarse(images), images.shape[1:3])
