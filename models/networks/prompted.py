"""What `box-sam` and `box-sam-fast` share: their interface, and the layers at both ends."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from boxseg.models.prompted_file import ARCHITECTURES, PromptedModel, dequantised
from boxseg.ops.normalise import Normalise
from boxseg.structures.errors import BoxsegError
from boxseg.structures.registry import import_object

BOX_CUES = 6
"""Channels of `box_cues`."""
_CONTRAST = 0.75  # the standard deviation that a flat crop is raised to; an average photo's is 1
_MOST_GAIN = 5.0
Layer = TypeVar("Layer", nn.Linear, nn.Conv2d)


class Prediction(NamedTuple):
    logits: Tensor
    """(B, S, S), for each pixel of the crop."""
    quality: Tensor
    """(B,): the network's estimate of its mask's IoU."""


class PromptedNetwork(nn.Module, ABC):
    """RGB crops (B, S, S, 3) in 0..255 and prompts (B, 2 + clicks, 3) to a `Prediction`. `CropFrame` makes both."""

    takes_clicks: bool
    gains_from_bfloat16: bool
    """Whether it trains faster in bfloat16 on a processor that has instructions for that."""
    encoder: nn.Module

    def __init__(self) -> None:
        super().__init__()
        self.normalise = Normalise()

    @abstractmethod
    def load_pretrained(self, name: str) -> None:
        """Start from the weights of the public model that the network is derived from."""

    @abstractmethod
    def pretrained(self) -> nn.Module:
        """The layers that `load_pretrained` fills, which train at `optimiser.encoder_lr`."""

    @abstractmethod
    def encode(self, crops: Tensor, prompts: Tensor) -> list[Tensor]:
        """The costly part, which reads the prompts' boxes but not their clicks."""

    @abstractmethod
    def decode(self, features: Sequence[Tensor], prompts: Tensor) -> Prediction:
        """The cheap part, which is run again after each click."""

    def forward(self, crops: Tensor, prompts: Tensor) -> Prediction:
        return self.decode(self.encode(crops, prompts), prompts)

    def colours(self, crops: Tensor) -> Tensor:
        """Normalised (B, 3, S, S). A dark or faint crop is brought towards the contrast of a photo."""
        images: Tensor = self.normalise(crops)
        mean = images.mean((2, 3), keepdim=True)
        spread = (images - mean).square().mean((1, 2, 3), keepdim=True).sqrt()
        gain = (_CONTRAST / (spread + 1e-3)).clamp(1.0, _MOST_GAIN)
        return images * gain + mean * (1 / gain - gain)


def new_network(architecture: str) -> PromptedNetwork:
    """With random weights."""
    network: PromptedNetwork = import_object(f"boxseg.models.networks.{ARCHITECTURES[architecture]}")()
    return network


def restore_network(model: PromptedModel) -> PromptedNetwork:
    network = new_network(model.card.architecture)
    try:
        network.load_state_dict({name: torch.tensor(values) for name, values in dequantised(model.weights).items()})
    except (KeyError, RuntimeError, ValueError) as error:
        raise BoxsegError(f"{model.path}: its description and its weights do not fit together: {error}") from error
    return network


def zeroed(layer: Layer) -> Layer:
    """A new layer that adds nothing to a pretrained network until it is trained."""
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def double(maps: Tensor) -> Tensor:
    """(B, C, H, W) maps interpolated to twice their resolution."""
    return F.interpolate(maps, scale_factor=2.0, mode="bilinear")


def cell_centres(cells: int, like: Tensor) -> Tensor:
    """(cells,) places across a crop that spans 0 to 1."""
    return (torch.arange(cells, device=like.device, dtype=torch.float32) + 0.5) / cells


def box_cues(prompts: Tensor, cells: int) -> Tensor:
    """(B, cells, cells, BOX_CUES): where each cell of a grid over the crop lies in the box."""
    near, far = prompts[:, 0, :2, None], prompts[:, 1, :2, None]
    places = (2 * cell_centres(cells, prompts) - near - far) / (far - near).clamp(min=1e-3)  # ±1 at the box's sides
    x, y = torch.broadcast_tensors(places[:, 0, None, :].clamp(-2, 2), places[:, 1, :, None].clamp(-2, 2))
    depth_x, depth_y = 1 - x.abs(), 1 - y.abs()
    cues = [x, y, 4 * depth_x, 4 * depth_y, 16 * torch.minimum(depth_x, depth_y), 2 * (1 - x * x - y * y)]
    return torch.stack(cues, -1).tanh()


class FineHead(nn.Module):
    """Logits for every pixel, from logits and features at a stride of 4.

    As in a guided filter, the features choose a linear function of the colours for each place. So the
    outline follows the image's edge between the cells, and parts that are thinner than a cell survive.
    """

    def __init__(self, features: int, width: int = 16) -> None:
        super().__init__()
        self.context = nn.Sequential(nn.Conv2d(features + 1, 2 * width, 3, padding=1), nn.ReLU())
        self.correction = zeroed(nn.Conv2d(2 * width, 1, 1))
        self.gain = nn.Conv2d(2 * width, width, 1)
        self.offset = nn.Conv2d(2 * width, width, 1)
        self.detail = nn.Conv2d(3, width, kernel_size=4, stride=2, padding=1)
        self.head = nn.Sequential(
            nn.ReLU(),
            nn.Conv2d(width, width, 3, padding=1),
            nn.ReLU(),
            zeroed(nn.Conv2d(width, 4, 1)),
            nn.PixelShuffle(2),
        )

    def forward(self, colours: Tensor, features: Tensor, coarse: Tensor) -> Tensor:
        """(B, 3, S, S), (B, features, S/4, S/4) and (B, 1, S/4, S/4) to (B, S, S)."""
        cues = torch.cat([features, 2 * (coarse / 4).tanh()], 1)
        context = self.context(cues.contiguous(memory_format=torch.channels_last))
        gain, offset = (double(layer(context)) for layer in (self.gain, self.offset))
        fine: Tensor = self.head(self.detail(colours) * (1 + gain) + offset)
        smooth = F.interpolate(coarse.float() + self.correction(context), scale_factor=4.0, mode="bilinear")
        return (smooth + 4 * fine)[:, 0]


class QualityHead(nn.Module):
    """The estimate of a mask's IoU, from a summary of the crop and from how sure the logits are."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.summary = nn.Linear(width, 32)
        self.doubt = nn.Linear(3, 32)
        self.head = nn.Sequential(nn.ReLU(), zeroed(nn.Linear(32, 1)))

    def forward(self, summary: Tensor, logits: Tensor) -> Tensor:
        logits = logits.detach()[:, ::2, ::2]
        area = (logits > 0).float().mean((1, 2)) + 1e-3
        # The pixels that are expected to be wrong, for each pixel of the mask, at two temperatures.
        errors = [(-logits.abs() / temperature).sigmoid().mean((1, 2)) / area + 1e-3 for temperature in (1, 2)]
        cues = torch.stack([*errors, area], 1).log()
        correction: Tensor = self.head(self.summary(summary) + self.doubt(cues + 2))[:, 0]
        return (correction.float() - cues[:, 0] - 0.5).sigmoid()
