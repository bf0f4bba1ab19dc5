"""`box-sam-fast`'s network: MobileNetV3-Large with a narrow U-shaped decoder."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from boxseg.models.networks.hiera import HieraBlock
from boxseg.models.networks.mobilenet import WIDTHS, ConvNorm, MobileNetTrunk
from boxseg.models.networks.prompted import (
    BOX_CUES,
    FineHead,
    Prediction,
    PromptedNetwork,
    QualityHead,
    box_cues,
    double,
    zeroed,
)

_COARSE, _MIDDLE, _FINE = 128, 48, 24  # the decoder's channels at strides 16, 8 and 4


def _box_maps(prompts: Tensor, like: Tensor) -> Tensor:
    return box_cues(prompts, like.shape[2]).permute(0, 3, 1, 2).to(like.dtype)


class _Up(nn.Module):
    """One step of the decoder: twice the resolution, with the trunk's maps of that resolution added."""

    def __init__(self, inputs: int, skipped: int, width: int) -> None:
        super().__init__()
        self.narrow = ConvNorm(inputs, width)
        self.skip = ConvNorm(skipped, width)
        self.mix = ConvNorm(width, width, kernel=3, activation=nn.ReLU)

    def forward(self, maps: Tensor, skipped: Tensor) -> Tensor:
        out: Tensor = self.mix(F.relu(double(self.narrow(maps)) + self.skip(skipped)))
        return out


class BoxSamFastNetwork(PromptedNetwork):
    """The trunk is told each cell's place in the box. Two attention blocks let distant parts of an object agree."""

    takes_clicks = False
    gains_from_bfloat16 = False

    def __init__(self) -> None:
        super().__init__()
        self.encoder = MobileNetTrunk()
        self.box_hints = nn.ModuleList(zeroed(nn.Conv2d(BOX_CUES, width, 1)) for width in WIDTHS[1:4])
        self.coarsest = ConvNorm(WIDTHS[4], _COARSE)
        self.coarse = ConvNorm(WIDTHS[3] + BOX_CUES, _COARSE)
        self.local = ConvNorm(_COARSE, _COARSE, kernel=3, groups=_COARSE)
        self.attention = nn.Sequential(*(HieraBlock(_COARSE, _COARSE, heads=4, expansion=2) for _ in range(2)))
        self.to_middle = _Up(_COARSE, WIDTHS[2], _MIDDLE)
        self.to_fine = _Up(_MIDDLE, WIDTHS[1], _FINE)
        self.head = nn.Conv2d(_FINE, 1, 1)
        self.fine_head = FineHead(_FINE, width=8)
        self.quality_head = QualityHead(_COARSE)
        self.to(memory_format=torch.channels_last)

    def load_pretrained(self, name: str) -> None:
        self.encoder.load_pretrained(name)  # type: ignore[operator]

    def pretrained(self) -> nn.Module:
        return self.encoder

    def encode(self, crops: Tensor, prompts: Tensor) -> list[Tensor]:
        colours = self.colours(crops)
        trunk: MobileNetTrunk = self.encoder  # type: ignore[assignment]
        features = [colours]
        maps = trunk.stages[0](trunk.stem(colours))
        for level, hint in enumerate(self.box_hints, 1):
            maps = trunk.stages[level](maps)
            maps = maps + hint(_box_maps(prompts, like=maps))
            features.append(maps)
        return [*features, trunk.stages[4](maps)]

    def decode(self, features: Sequence[Tensor], prompts: Tensor) -> Prediction:
        colours, fine, middle, coarse, coarsest = features
        cues = _box_maps(prompts, like=coarse)
        maps = self.coarse(torch.cat([coarse, cues], 1)) + double(self.coarsest(coarsest))
        maps = self.attention((maps + self.local(maps)).permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
        decoded = self.to_fine(self.to_middle(maps, middle), fine)
        logits = self.fine_head(colours, features=decoded, coarse=3 * self.head(decoded))
        return Prediction(logits, self.quality_head(maps.mean((2, 3)), logits))
