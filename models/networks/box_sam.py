"""`box-sam`'s network: SAM 2.1 tiny (Ravi et al., 2024), cut down to look at the crop of one box."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from boxseg.models.networks.attention import perceptron
from boxseg.models.networks.hiera import WIDTHS, HieraTrunk, halve
from boxseg.models.networks.prompted import (
    BOX_CUES,
    FineHead,
    Prediction,
    PromptedNetwork,
    QualityHead,
    box_cues,
    cell_centres,
    zeroed,
)
from boxseg.models.networks.sam_decoder import MASK_TOKEN, QUALITY_TOKEN, WIDTH, TwoWayTransformer
from boxseg.ops.crop_frame import NEGATIVE, POSITIVE

_MIDDLE, _FINE = 64, 32  # the decoder's channels at strides 8 and 4
_CLICK_RADII = (0.03, 0.1)  # of the crop
_CLICK_CUES = 2 * len(_CLICK_RADII)


def _unfold(grid: Tensor) -> Tensor:
    """(B, H, W, 4C) to (B, 2H, 2W, C): each cell's channels are dealt to its four quarters."""
    batch, height, width, _ = grid.shape
    return grid.reshape(batch, height, width, 2, -1).transpose(2, 3).reshape(batch, 2 * height, 2 * width, -1)


def _click_cues(prompts: Tensor, cells: int) -> Tensor:
    """(B, cells, cells, _CLICK_CUES): a narrow and a wide bump round each click, apart for the two kinds."""
    distances = (cell_centres(cells, prompts) - prompts[..., :2, None]).square()
    maps = []
    for radius in _CLICK_RADII:
        along_x, along_y = (-distances / (2 * radius**2)).exp().unbind(2)
        for kind in (NEGATIVE, POSITIVE):
            maps.append((along_y * (prompts[..., 2:] == kind)).transpose(1, 2) @ along_x)
    return 4 * torch.stack(maps, -1).tanh()


class _Neck(nn.Module):
    """The trunk's grids in the decoder's widths. Of Hiera's last stage only the shortcut is kept."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Linear(WIDTHS[0], _FINE)
        self.middle = nn.Linear(WIDTHS[1], _MIDDLE)
        self.coarse = nn.Linear(WIDTHS[2], WIDTH)
        self.shortcut = nn.Sequential(nn.LayerNorm(WIDTHS[2], eps=1e-6), nn.Linear(WIDTHS[2], 2 * WIDTHS[2]))
        self.coarsest = nn.Linear(2 * WIDTHS[2], WIDTH)

    def forward(self, fine: Tensor, middle: Tensor, coarse: Tensor) -> list[Tensor]:
        coarsest = self.coarsest(halve(self.shortcut(coarse)))
        return [self.fine(fine), self.middle(middle), self.coarse(coarse) + _unfold(coarsest.repeat(1, 1, 1, 4))]


class _Upscaler(nn.Module):
    """The grid at stride 16 to stride 4, with the trunk's finer grids added on the way."""

    def __init__(self) -> None:
        super().__init__()
        self.to_middle = nn.Linear(WIDTH, 4 * _MIDDLE)
        self.norm = nn.LayerNorm(_MIDDLE, eps=1e-6)
        self.to_fine = nn.Linear(_MIDDLE, 4 * _FINE)

    def forward(self, fine: Tensor, middle: Tensor, coarse: Tensor) -> Tensor:
        middle = F.gelu(self.norm(_unfold(self.to_middle(coarse)) + middle))
        return F.gelu(_unfold(self.to_fine(middle)) + fine)


class BoxSamNetwork(PromptedNetwork):
    """Beside SAM's own tokens, the box and the clicks enter as maps, and a `FineHead` draws the outline."""

    takes_clicks = True
    gains_from_bfloat16 = True

    def __init__(self) -> None:
        super().__init__()
        self.encoder = HieraTrunk()
        self.neck = _Neck()
        self.transformer = TwoWayTransformer()
        self.upscaler = _Upscaler()
        self.mask_weights = perceptron(WIDTH, WIDTH, WIDTH, _FINE)
        self.box_hint = zeroed(nn.Linear(BOX_CUES, WIDTHS[2]))
        self.click_hint = zeroed(nn.Linear(_CLICK_CUES, WIDTH, bias=False))
        self.fine_head = FineHead(_FINE + BOX_CUES + _CLICK_CUES)
        self.quality_head = QualityHead(WIDTH)

    def load_pretrained(self, name: str) -> None:
        from boxseg.models.networks.sam_weights import load_sam

        load_sam(self, name)

    def pretrained(self) -> nn.Module:
        return nn.ModuleList([self.encoder, self.neck, self.transformer, self.upscaler, self.mask_weights])

    def encode(self, crops: Tensor, prompts: Tensor) -> list[Tensor]:
        colours = self.colours(crops)
        hint = self.box_hint(box_cues(prompts, crops.shape[1] // 16))
        return [colours, *self.neck(*self.encoder(colours, hint))]

    def decode(self, features: Sequence[Tensor], prompts: Tensor) -> Prediction:
        colours, fine, middle, coarse = features
        tokens, coarse = self.transformer(coarse + self.click_hint(_click_cues(prompts, coarse.shape[1])), prompts)
        votes = self.upscaler(fine, middle, coarse) * self.mask_weights(tokens[:, MASK_TOKEN])[:, None, None]
        cells = fine.shape[1]
        cues = [votes, box_cues(prompts, cells), _click_cues(prompts, cells)]
        logits = self.fine_head(
            colours,
            features=torch.cat([each.to(votes.dtype) for each in cues], -1).permute(0, 3, 1, 2),
            coarse=votes.sum(-1)[:, None],
        )
        return Prediction(logits, self.quality_head(tokens[:, QUALITY_TOKEN], logits))
