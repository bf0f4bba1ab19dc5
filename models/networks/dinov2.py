"""A DeepLab head on DINOv2 (Oquab et al., 2023), frozen or fine-tuned."""

import math
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import Dinov2Config, Dinov2Model

from boxseg.models.memo import recall
from boxseg.models.networks.network import Network
from boxseg.models.pretrained import model_folder, transformers_model
from boxseg.structures.recipe import NetworkSettings

LAYERS = (-4, -1)  # the last layer knows classes best, and an earlier one knows outlines better
_CONFIG_KEYS = (
    "hidden_size",
    "num_hidden_layers",
    "num_attention_heads",
    "mlp_ratio",
    "patch_size",
    "image_size",
    "use_swiglu_ffn",
)


def _positions(embeddings: Any, _: Tensor, height: int, width: int) -> Tensor:
    """As transformers' own, but with no branch on the size, which an export could not follow."""
    table, size = embeddings.position_embeddings, embeddings.config.patch_size
    grid = table[:, 1:].unflatten(1, (math.isqrt(table.shape[1] - 1), -1)).permute(0, 3, 1, 2)
    resized = F.interpolate(grid.float(), (height // size, width // size), mode="bicubic").to(table.dtype)
    return torch.cat([table[:, :1], resized.flatten(2).transpose(1, 2)], 1)


def dino_encoder(settings: NetworkSettings, encoder_config: Any) -> tuple[Any, dict[str, Any]]:
    """The encoder of a `Network`, and its `encoder_config`."""
    encoder: Any
    if encoder_config is not None:
        encoder = Dinov2Model(Dinov2Config(**{key: encoder_config[key] for key in _CONFIG_KEYS}))
    elif settings.pretrained:
        encoder = transformers_model(Dinov2Model, settings.encoder)
    else:
        encoder = Dinov2Model(Dinov2Config.from_json_file(model_folder(settings.encoder) / "config.json"))
    encoder.embeddings.interpolate_pos_encoding = partial(_positions, encoder.embeddings)
    encoder.embeddings.mask_token.requires_grad_(False)  # unused, and DDP waits for every gradient
    return encoder, {key: getattr(encoder.config, key) for key in _CONFIG_KEYS}


def patch_features(encoder: Any, images: Tensor) -> Tensor:
    """(B, h, w, features) of normalised images."""
    states, size = encoder(images, output_hidden_states=True).hidden_states, encoder.config.patch_size
    patches = torch.cat([encoder.layernorm(states[max(k, -len(states))][:, 1:]) for k in LAYERS], -1)
    return torch.unflatten(patches, 1, (images.shape[2] // size, images.shape[3] // size))


class DinoDeepLab(Network):
    """A linear classifier of patches, plus an atrous branch for context. Each patch gets 2×2 scores."""

    classifiers = ("linear", "detail")

    def __init__(self, settings: NetworkSettings, classes: int, encoder_config: Any = None) -> None:
        super().__init__(settings, classes)
        encoder, self.encoder_config = dino_encoder(settings, encoder_config)
        self.encoder, self.multiple = encoder, encoder.config.patch_size
        features, width = len(LAYERS) * encoder.config.hidden_size, settings.width
        self.dropout = nn.Dropout2d(settings.dropout)
        self.linear = nn.Conv2d(features, classes, 1)
        self.narrow = nn.Conv2d(features, width, 1)
        self.atrous = nn.ModuleList(
            nn.Conv2d(width, width, 3, padding=r, dilation=r, groups=width) for r in settings.rates
        )
        self.detail = nn.Sequential(nn.GELU(), nn.Conv2d(width, 4 * classes, 1), nn.PixelShuffle(2))
        self.upsample = nn.Upsample(scale_factor=2, mode="bilinear")

    def forward(self, images: Tensor) -> Tensor:
        patches = recall(self.encoder, partial(patch_features, self.encoder), images)
        features = self.dropout(patches.permute(0, 3, 1, 2)) / 4
        narrow = self.narrow(features)
        context = narrow + sum(branch(narrow) for branch in self.atrous)
        scores: Tensor = self.upsample(self.linear(features)) + self.detail(context)
        return scores
