"""The first three stages of Hiera-T (Ryali et al., 2023), which is SAM 2.1 tiny's image encoder."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from boxseg.models.networks.attention import attend, perceptron

WIDTHS = (96, 192, 384)
"""Channels at strides 4, 8 and 16."""
POSITION_CELLS = 14
"""Across the table of position codes, which is stretched over the crop."""


def halve(grid: Tensor) -> Tensor:
    """The maximum over each 2×2 cells of a (B, H, W, C) grid."""
    return F.max_pool2d(grid.permute(0, 3, 1, 2), 2).permute(0, 2, 3, 1)


def _into_windows(grid: Tensor, window: int) -> Tensor:
    """(B, H, W, C) to (B × windows, window, window, C)."""
    _, height, width, channels = grid.shape
    tiles = grid.reshape(-1, height // window, window, width // window, window, channels)
    return tiles.transpose(2, 3).reshape(-1, window, window, channels)


def _out_of_windows(windows: Tensor, like: Tensor) -> Tensor:
    _, height, width, channels = like.shape
    window = windows.shape[1]
    tiles = windows.reshape(-1, height // window, width // window, window, window, channels)
    return tiles.transpose(2, 3).reshape(like.shape)


class HieraBlock(nn.Module):
    """A transformer block on a (B, H, W, C) grid. One that widens the channels also halves the grid.

    Cells attend within squares of `window` cells; with None, to the whole grid.
    """

    def __init__(self, inputs: int, width: int, heads: int, window: int | None = None, expansion: int = 4) -> None:
        super().__init__()
        self.heads, self.window = heads, window
        self.attention_norm = nn.LayerNorm(inputs, eps=1e-6)
        self.query, self.key, self.value = (nn.Linear(inputs, width) for _ in range(3))
        self.out = nn.Linear(width, width)
        self.shortcut = nn.Linear(inputs, width) if inputs != width else None
        self.mlp_norm = nn.LayerNorm(width, eps=1e-6)
        self.mlp = perceptron(width, expansion * width, width, activation=nn.GELU)

    def forward(self, grid: Tensor) -> Tensor:
        normed = self.attention_norm(grid)
        cells = _into_windows(normed, self.window) if self.window else normed
        queries = self.query(cells)
        if self.shortcut:
            grid, queries = halve(self.shortcut(normed)), halve(queries)
        tokens = (each.flatten(1, 2) for each in (queries, self.key(cells), self.value(cells)))
        mixed = self.out(attend(*tokens, heads=self.heads)).reshape(queries.shape)  # type: ignore[misc]
        grid = grid + (_out_of_windows(mixed, grid) if self.window else mixed)
        out: Tensor = grid + self.mlp(self.mlp_norm(grid))
        return out


class _Stem(nn.Module):
    """Patches at a stride of 4, with codes for their place in the crop and in their window."""

    def __init__(self) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, WIDTHS[0], kernel_size=7, stride=4, padding=3)
        self.crop_positions = nn.Parameter(torch.zeros(1, WIDTHS[0], POSITION_CELLS, POSITION_CELLS))
        self.window_positions = nn.Parameter(torch.zeros(1, WIDTHS[0], 8, 8))

    def forward(self, images: Tensor) -> Tensor:
        patches: Tensor = self.patches(images)
        height, width = patches.shape[2:]
        in_crop = F.interpolate(self.crop_positions, (height, width), mode="bilinear")
        in_window = self.window_positions.repeat(1, 1, height // 8, width // 8)
        return (patches + (in_crop + in_window).to(patches.dtype)).permute(0, 2, 3, 1)


class HieraTrunk(nn.Module):
    """Normalised crops (B, 3, S, S) to channels-last grids at strides 4, 8 and 16. S is a multiple of 32.

    SAM's windows at stride 16 are as large as a crop, so attention there is global.
    """

    def __init__(self) -> None:
        super().__init__()
        fine, middle, coarse = WIDTHS
        self.stem = _Stem()
        self.stage1 = HieraBlock(fine, fine, heads=1, window=8)
        self.down1 = HieraBlock(fine, middle, heads=2, window=8)
        self.stage2 = HieraBlock(middle, middle, heads=2, window=4)
        self.down2 = HieraBlock(middle, coarse, heads=4, window=4)
        self.stage3 = nn.Sequential(*(HieraBlock(coarse, coarse, heads=4) for _ in range(6)))

    def forward(self, images: Tensor, hint: Tensor) -> list[Tensor]:
        """`hint` is added to the grid at stride 16, before the blocks that attend globally."""
        fine = self.stage1(self.stem(images))
        middle = self.stage2(self.down1(fine))
        return [fine, middle, self.stage3(self.down2(middle) + hint)]
