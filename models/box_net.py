"""The light DeepLab_BOX: frozen DINOv2 says what belongs together, and the boundary network says where it ends."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from boxseg.core.recipe import NetworkSettings
from boxseg.models.body import Body
from boxseg.models.boundary_net import EMBEDDING_WIDTH, SHIPPED_WEIGHTS, fitted, load_boundary_net
from boxseg.models.dinov2 import LAYERS, dino_encoder, patch_features
from boxseg.models.memo import recall
from boxseg.models.preprocessing import resize

_SHARPNESS = (8.0, 24.0)  # of the softmax over patches' cosines
_CUES = 3  # the box, its centre and the box's surroundings
_DETAIL = 32  # channels at a quarter of the resolution
_CARRIED = 16  # channels that go from the patches to the pixels


def _block(inputs: int, outputs: int, rate: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=rate, dilation=rate), nn.GroupNorm(4, outputs), nn.ReLU()
    )


def _places(like: Tensor) -> Tensor:
    """(B, 2, h, w): each cell's y and x, from −1 to 1."""
    y, x = ((2 * torch.arange(n, device=like.device, dtype=like.dtype) + 1) / n - 1 for n in like.shape[2:])
    return torch.stack(torch.meshgrid(y, x, indexing="ij")).expand(like.shape[0], -1, -1, -1)


class BoxNet(Body):
    """The pretrained encoders see the colours alone, so they stay whole; the box channel enters the new layers.

    Those mostly see how alike patches are, which carries over to objects of classes that training never showed.
    """

    takes_box = True

    def __init__(self, settings: NetworkSettings, classes: int, blueprint: Any = None) -> None:
        super().__init__(settings, classes)
        dino, self.blueprint = dino_encoder(settings, blueprint)
        self.encoder = nn.ModuleDict(
            {"dino": dino, "boundary": load_boundary_net(SHIPPED_WEIGHTS, torch.device("cpu"))}
        )
        self.multiple, self.features = dino.config.patch_size, len(LAYERS) * dino.config.hidden_size
        width, views = settings.width, len(LAYERS) * len(_SHARPNESS)
        self.narrow = nn.Sequential(nn.Dropout2d(settings.dropout), nn.Conv2d(self.features, width, 1))
        self.cues = nn.Conv2d(_CUES * (views + 1) + 2, width, 3, padding=1)
        self.atrous = nn.ModuleList(_block(width, width, rate) for rate in settings.rates)
        self.first_guess = nn.Conv2d(width, 1, 1)
        self.second_look = _block(width + 2 * views, width)
        self.carry = nn.Conv2d(width, _CARRIED, 1)
        self.reach = nn.Parameter(torch.tensor([1.0] * EMBEDDING_WIDTH + [0.3] * 3 + [1.5] * 2))
        self.detail = nn.Conv2d(2 * _CARRIED + 16 + 12 + 1, _DETAIL, 1)
        self.refine = nn.ModuleList(_block(_DETAIL, _DETAIL, rate) for rate in (1, 2, 1))
        self.head = nn.Sequential(nn.Conv2d(_DETAIL, 4 * classes, 1), nn.PixelShuffle(2))

    def _encode(self, images: Tensor) -> Tensor:
        """Both encoders' output in one row for each image."""
        encoder: Any = self.encoder
        outline = encoder.boundary.from_normalised(resize(images, [fitted(side) for side in images.shape[2:]]))
        fine = torch.cat([F.normalize(outline.embedding), F.pixel_unshuffle(outline.logits.sigmoid(), 4)], 1)
        return torch.cat([patch_features(encoder.dino, images).flatten(1), fine.permute(0, 2, 3, 1).flatten(1)], 1)

    def forward(self, images: Tensor) -> Tensor:
        colours, box = images[:, :3], images[:, 3:]
        grid, fine_grid = ([side // self.multiple for side in box.shape[2:]], [fitted(s) // 4 for s in box.shape[2:]])
        row, cut = recall(self.encoder, self._encode, colours), grid[0] * grid[1] * self.features
        patches = row[:, :cut].unflatten(1, (*grid, self.features))
        fine = row[:, cut:].unflatten(1, (*fine_grid, EMBEDDING_WIDTH + 16)).permute(0, 3, 1, 2)
        coarse = self._patches(patches, F.avg_pool2d(box, self.multiple))

        pixels = F.pixel_unshuffle(resize(colours, [2 * side for side in fine_grid]), 2)
        embedding, boundary = fine.split([EMBEDDING_WIDTH, 16], 1)
        look = torch.cat([embedding, pixels.unflatten(1, (3, 4)).mean(2), _places(fine)], 1)
        smooth = resize(coarse, fine_grid)
        guided = _spread(look * self.reach.exp()[:, None, None], smooth)
        detail = self.detail(torch.cat([smooth, guided, boundary, pixels / 2, resize(box, fine_grid)], 1))
        for block in self.refine:
            detail = detail + block(detail)
        scores: Tensor = self.head(detail)
        return scores

    def _patches(self, patches: Tensor, box: Tensor) -> Tensor:
        """(B, h, w, features) and the share (B, 1, h, w) of each patch that is in the box, to (B, _CARRIED, h, w)."""
        layers = patches.flatten(1, 2).unflatten(2, (len(LAYERS), -1)).transpose(1, 2)
        layers = F.normalize(layers - layers.mean(2, keepdim=True) / 2, dim=-1)
        cosines = layers @ layers.transpose(2, 3)
        likeness = torch.cat([(sharpness * cosines).softmax(-1) for sharpness in _SHARPNESS], 1)

        def among_the_like(maps: Tensor) -> Tensor:
            return (maps.flatten(2)[:, None] @ likeness.transpose(2, 3)).flatten(1, 2).unflatten(2, box.shape[2:])

        places = _places(box)
        cues = torch.cat(
            [box, box * (-4 * places.square().sum(1, keepdim=True)).exp(), 1 - F.max_pool2d(box, 3, 1, 1)], 1
        )
        state = self.narrow(patches.permute(0, 3, 1, 2) / 4) + self.cues(
            4 * torch.cat([cues, among_the_like(cues), places / 2], 1)
        )
        for block in self.atrous:
            state = state + block(state)
        guess = self.first_guess(state).sigmoid() * box
        support = 4 * among_the_like(torch.cat([guess, box - guess], 1))
        carried: Tensor = self.carry(state + self.second_look(torch.cat([state, support], 1)))
        return carried


def _spread(look: Tensor, values: Tensor) -> Tensor:
    """Joint bilateral filtering: each pixel takes the mean of the `values` of sample pixels that `look` like it."""
    queries = look.flatten(2).transpose(1, 2)
    keys, samples = (maps[:, :, 1::3, 1::3].flatten(2) for maps in (look, values))
    weights = (queries @ keys - keys.square().sum(1, keepdim=True) / 2).softmax(-1)
    return (weights @ samples.transpose(1, 2)).transpose(1, 2).unflatten(2, look.shape[2:])
