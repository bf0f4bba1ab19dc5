"""A segmentation network that takes images of any size, and the table of architectures."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from boxseg.models.networks.network import Network
from boxseg.models.preprocessing import opaque, resize
from boxseg.ops.normalise import Normalise
from boxseg.structures.errors import BoxsegError
from boxseg.structures.recipe import CUSTOM, NetworkSettings
from boxseg.structures.registry import Registry
from boxseg.structures.sizes import scaled

_BUILT_IN = {
    "deeplabv3+": "smp.DeepLabV3Plus",
    "deeplabv3": "smp.DeepLabV3",
    "unet": "smp.Unet",
    "unet++": "smp.UnetPlusPlus",
    "manet": "smp.MAnet",
    "linknet": "smp.Linknet",
    "fpn": "smp.Fpn",
    "pspnet": "smp.PspNet",
    "pan": "smp.Pan",
    "upernet": "smp.UperNet",
    "segformer": "smp.Segformer",
    "dpt": "smp.Dpt",
    "deeplabv2": "deeplabv2.DeepLabV2",
    "largefov": "largefov.LargeFov",
    "deeplabv2-vgg": "largefov.DeepLabV2Vgg",
    "dinov2": "dinov2.DinoDeepLab",
    "box-net": "box_net.BoxNet",
    "deepmask": "deepmask.DeepMask",
}
_SMP_SPELLINGS = {"deeplabv3plus": "deeplabv3+", "unetplusplus": "unet++"}
ARCHITECTURES = Registry("architecture", {name: f"boxseg.models.networks.{path}" for name, path in _BUILT_IN.items()})
_USUAL_STRIDE = 32


def _use_group_norm(module: nn.Module, spare: nn.Module | None) -> None:
    for name, child in module.named_children():
        if type(child) is nn.BatchNorm2d and child.num_features == 1:
            setattr(module, name, nn.Identity())  # PAN has these on maps of one pixel, which nothing would be left of
        elif type(child) is nn.BatchNorm2d:
            groups = math.gcd(child.num_features // 8 or 1, child.num_features)
            setattr(module, name, nn.GroupNorm(groups, child.num_features))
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
    """Stop the named children of the encoder from training: the recipe's `model.frozen`."""
    parts = dict(encoder.named_children())
    for name in names:
        if name not in parts:
            raise BoxsegError(f"model.frozen names {name}, but the encoder's parts are {', '.join(parts) or 'none'}")
        parts[name].requires_grad_(False)


class Segmenter(nn.Module):
    """A network with the steps round it that training, prediction and export share: normalising and resizing.

    It maps RGB (B, H, W, 3) in 0..255 to logits (B, classes, H, W). If `boxed`, a fourth channel is 255 in a box.

    In a network that boxseg builds, no layer mixes the images of a batch: pretrained BatchNorm is frozen and new
    layers use GroupNorm. So a recipe means the same on any number of devices, and a batch of one is fine.

    Args:
        settings: The architecture, the encoder and the size of the images.
        classes: The number of output channels.
        encoder_config: That of a saved model, whose weights will be loaded.
        boxed: Whether the input has the box's channel.
        custom: The user's own network, which is used as it is, in place of `settings.architecture`.
    """

    body: nn.Module
    """The network itself. Model files name its weights after this attribute."""

    def __init__(
        self,
        settings: NetworkSettings,
        classes: int,
        encoder_config: Any = None,
        boxed: bool = False,
        custom: nn.Module | None = None,
    ) -> None:
        super().__init__()
        self.classes = classes
        self.normalise = Normalise()
        self.widened: list[nn.Conv2d] = []
        """The pretrained layer that was given a channel for the box, if one was."""
        if custom is None:
            self.settings = settings
            self._build(encoder_config, boxed)
        elif isinstance(custom, nn.Module):
            self.settings = replace(settings, architecture=CUSTOM, encoder="", pretrained=False)
            self.body = custom
        else:
            raise BoxsegError(f"a network must be a torch.nn.Module, not {custom!r}")
        freeze_parts(getattr(self.encoder, "model", self.encoder), settings.frozen)  # smp wraps timm's model
        if not self.is_custom:
            self.to(memory_format=torch.channels_last)
            self.train()

    def _build(self, encoder_config: Any, boxed: bool) -> None:
        settings = self.settings
        name = settings.architecture.lower()
        kind = ARCHITECTURES.named(_SMP_SPELLINGS.get(name, name))
        if kind.takes_box and not boxed:
            raise BoxsegError(f"{settings.architecture} segments the object in a box, so it needs `task: instance`")
        try:
            self.body = kind(settings, self.classes, encoder_config)
        except (AssertionError, AttributeError, RuntimeError, TypeError, ValueError) as error:  # from timm and smp
            raise BoxsegError(f"{settings.architecture} cannot be built on {settings.encoder}: {error!r}") from error
        if boxed and not kind.takes_box:
            self.widened.append(_add_box_channel(self.encoder))
        _use_group_norm(self.body, spare=self.encoder if settings.pretrained else None)

    @classmethod
    def for_task(
        cls,
        task: str,
        settings: NetworkSettings,
        classes: int,
        encoder_config: Any = None,
        custom: nn.Module | None = None,
    ) -> Self:
        """For instances there is one logit, that of the box's object, whatever its class."""
        boxed = task == "instance"
        return cls(settings, 1 if boxed else classes, encoder_config, boxed, custom)

    @property
    def is_custom(self) -> bool:
        return self.settings.architecture == CUSTOM

    @property
    def encoder(self) -> nn.Module:
        """The part that trains at `encoder_lr`. It is empty for a network that has no attribute `encoder`."""
        encoder = getattr(self.body, "encoder", None)
        return encoder if isinstance(encoder, nn.Module) else nn.Module()

    @property
    def encoder_config(self) -> Any:
        return None if self.is_custom else self.body.encoder_config

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for module in self.modules():
            if isinstance(module, nn.BatchNorm2d) and not self.is_custom:
                module.eval()
        return self

    def working_sizes(self, shape: Sequence[int]) -> list[list[int]]:
        """The height and width that the network gets for an image of that `shape`, at each of its scales."""
        unit = getattr(self.body, "multiple", _USUAL_STRIDE)
        least = self.body.smallest if isinstance(self.body, Network) else Network.smallest
        return [
            [opaque(scaled(side, scale, unit, least), least, unit) for side in shape[:2]]
            for scale in self.settings.scales
        ]

    def logits(self, batches: Sequence[Tensor]) -> Tensor:
        """Logits on the network's own grid, which spans the whole image, for normalised (B, C, H, W) batches.

        The batches may differ in size if they have the same `working_sizes`.
        """
        scores: list[Tensor] = []
        for size in self.working_sizes(batches[0].shape[2:]):
            resized = [resize(batch, size) for batch in batches]
            inputs = torch.cat(resized) if len(resized) > 1 else resized[0]
            output = self._run_custom(inputs) if self.is_custom else self.body(inputs)
            scores.append(resize(output, scores[0].shape[2:]) if scores else output)
        return scores[0] if len(scores) == 1 else torch.stack(scores).amax(0)

    def _run_custom(self, inputs: Tensor) -> Tensor:
        output = self.body(inputs.contiguous())  # code that calls `view` fails on channels-last tensors
        if not isinstance(output, Tensor) or output.ndim != 4 or output.shape[1] != self.classes:
            found = tuple(output.shape) if isinstance(output, Tensor) else f"a {type(output).__name__}"
            raise BoxsegError(
                f"{type(self.body).__name__} must give logits of the shape (batch, {self.classes}, height, width), "
                f"but it gave {found}. A semantic network has a channel for each class, background included"
            )
        return output

    def coarse(self, images: Tensor | list[Tensor]) -> Tensor:
        """`logits` for RGB (B, H, W, C) in 0..255."""
        return self.logits([self.normalise(batch) for batch in (images if isinstance(images, list) else [images])])

    def averaged(self, images: Tensor | list[Tensor], flip: bool) -> Tensor:
        """`coarse`, and with `flip` its mean with that of the mirrored images."""
        if not flip:
            return self.coarse(images)
        mirrored = [batch.flip(2) for batch in images] if isinstance(images, list) else images.flip(2)
        return (self.coarse(images) + self.coarse(mirrored).flip(3)) / 2

    def forward(self, images: Tensor) -> Tensor:
        return resize(self.coarse(images), images.shape[1:3])
