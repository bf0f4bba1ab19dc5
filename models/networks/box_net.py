"""The light DeepLab_BOX: frozen DINOv2 says what belongs together, and the boundary network says where it ends."""

from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from boxseg.models.memo import recall
from boxseg.models.networks.boundary_net import SHIPPED_WEIGHTS, fitted, load_boundary_net
from boxseg.models.networks.dinov2 import LAYERS, dino_encoder, patch_features
from boxseg.models.networks.network import Network
from boxseg.models.preprocessing import resize
from boxseg.ops.domain_transform import smooth_within_contours
from boxseg.structures.recipe import NetworkSettings

_SHARPNESS = (8.0, 24.0)  # of the softmax over the patches' cosines
_BAND_SHARPNESS = (4.0, 10.0)
_CUES, _BANDS = 3, 6
_CELLS = 4  # scores across a patch
_SURE = 4.0  # the highest score that a pixel brings to the smoothing


def _block(inputs: int, outputs: int, rate: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=rate, dilation=rate), nn.GroupNorm(4, outputs), nn.ReLU()
    )


def _places(like: Tensor) -> Tensor:
    """(B, 2, h, w): each cell's y and x, from −1 to 1."""
    y, x = ((2 * torch.arange(n, device=like.device, dtype=like.dtype) + 1) / n - 1 for n in like.shape[2:])
    return torch.stack(torch.meshgrid(y, x, indexing="ij")).expand(like.shape[0], -1, -1, -1)


def _likeness_to_bands(cosines: Tensor, box: Tensor) -> Tensor:
    """How much each patch is like some patch along each side of the box, in it and beyond it.

    A box is tight, so its object shows on all four sides, and what stands in front of it mostly does not.
    """
    (height, width), padded = box.shape[2:], F.pad(box, (2, 2, 2, 2))
    sides = [(box - padded[:, :, y : y + height, x : x + width]).relu() for y, x in ((0, 2), (4, 2), (2, 0), (2, 4))]
    bands = F.normalize(torch.cat([*sides, box, 1 - box], 1).flatten(2), 1, -1, 1e-3)[:, None]
    soft_maxima = [(bands @ (k * (cosines - 1)).exp() + 1e-4).log() / k + 0.6 for k in _BAND_SHARPNESS]
    return torch.unflatten(torch.cat(soft_maxima, 1).flatten(1, 2), 2, (height, width))


class BoxNet(Network):
    """The pretrained encoders see the colours alone, so they stay whole; the box channel enters the new layers.

    Those mostly see how alike patches are, which carries over to classes that training never showed. They are too
    coarse to learn the labels' ragged outlines; at inference, the boundary network's contours draw the outline.
    """

    takes_box = True

    def __init__(self, settings: NetworkSettings, classes: int, encoder_config: Any = None) -> None:
        super().__init__(settings, classes)
        dino, self.encoder_config = dino_encoder(settings, encoder_config)
        self.encoder = nn.ModuleDict(
            {"dino": dino, "boundary": load_boundary_net(SHIPPED_WEIGHTS, torch.device("cpu"))}
        )
        self.multiple, features = dino.config.patch_size, len(LAYERS) * dino.config.hidden_size
        width, views = settings.width, len(LAYERS) * len(_SHARPNESS)
        self.narrow = nn.Sequential(nn.Dropout2d(settings.dropout), nn.Conv2d(features, width + _CELLS**2, 1))
        self.cues = nn.Conv2d(_CUES * (views + 1) + 2, width, 3, padding=1)
        self.bands = nn.Sequential(nn.Conv2d(_BANDS * views, width, 1), nn.ReLU(), nn.Conv2d(width, width, 1))
        self.atrous = nn.ModuleList(_block(width, width, rate) for rate in settings.rates)
        self.first_guess = nn.Conv2d(width, 1, 1)
        self.second_look = _block(width + 2 * views, width)
        self.head = nn.Conv2d(width, _CELLS**2, 1)

    def forward(self, images: Tensor) -> Tensor:
        encoder: Any = self.encoder
        colours, box = images[:, :3], images[:, 3:]
        patches = recall(encoder.dino, partial(patch_features, encoder.dino), colours)
        grid = [fitted(side) // 2 for side in box.shape[2:]]
        scores = resize(self._score(patches, F.avg_pool2d(box, self.multiple)), grid)
        if self.training:
            return scores
        contours = (
            encoder.boundary.from_normalised(resize(colours, [2 * side for side in grid])).logits.float().sigmoid()
        )
        inside = resize(box, grid)
        evidence = scores.float().clamp(-_SURE, _SURE) * inside - _SURE * (1 - inside)
        return 2 * smooth_within_contours(evidence[:, 0], F.avg_pool2d(contours, 2)[:, 0])[:, None]

    def _score(self, patches: Tensor, box: Tensor) -> Tensor:
        """(B, h, w, features) and the share (B, 1, h, w) of each patch that is in the box, to (B, 1, 4h, 4w)."""
        layers = patches.flatten(1, 2).unflatten(2, (len(LAYERS), -1)).transpose(1, 2)
        layers = F.normalize(layers - layers.mean(2, keepdim=True) / 2, dim=-1)
        cosines = layers @ layers.transpose(2, 3)
        likeness = torch.cat([(sharpness * cosines).softmax(-1) for sharpness in _SHARPNESS], 1).transpose(2, 3)

        def among_the_like(maps: Tensor) -> Tensor:
            return torch.unflatten((maps.flatten(2)[:, None] @ likeness).flatten(1, 2), 2, box.shape[2:])

        places = _places(box)
        centre, surroundings = box * (-4 * places.square().sum(1, keepdim=True)).exp(), 1 - F.max_pool2d(box, 3, 1, 1)
        cues, own = torch.cat([box, centre, surroundings], 1), self.narrow(patches.permute(0, 3, 1, 2) / 4)
        state = own[:, _CELLS**2 :] + self.cues(4 * torch.cat([cues, among_the_like(cues), places / 2], 1))
        state = state + self.bands(4 * _likeness_to_bands(cosines, box))
        for block in self.atrous:
            state = state + block(state)
        guess = self.first_guess(state).sigmoid() * box
        state = state + self.second_look(torch.cat([state, 4 * among_the_like(torch.cat([guess, box - guess], 1))], 1))
        return F.pixel_shuffle(self.head(state) + own[:, : _CELLS**2], _CELLS)
