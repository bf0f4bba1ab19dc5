"""SAM's prompt encoder and two-way transformer (Kirillov et al., 2023, appendix A), for one mask."""

import math

import torch
from torch import Tensor, nn

from boxseg.models.networks.attention import Attention, perceptron
from boxseg.models.networks.prompted import cell_centres

WIDTH = 256
QUALITY_TOKEN, MASK_TOKEN = 1, 2
_LEARNT_TOKENS = 7  # SAM's six output tokens and its padding; those that are not read serve as scratch space
_HEADS = 8


class _TwoWayBlock(nn.Module):
    """The tokens attend to each other and to the image, and then the image attends to them."""

    def __init__(self, first: bool) -> None:
        super().__init__()
        self.first = first
        self.among_tokens = Attention(WIDTH, WIDTH, _HEADS)
        self.to_image = Attention(WIDTH, WIDTH // 2, _HEADS)
        self.mlp = perceptron(WIDTH, 8 * WIDTH, WIDTH)
        self.to_tokens = Attention(WIDTH, WIDTH // 2, _HEADS)
        self.norms = nn.ModuleList(nn.LayerNorm(WIDTH) for _ in range(4))

    def forward(self, tokens: Tensor, cells: Tensor, token_codes: Tensor, cell_codes: Tensor) -> tuple[Tensor, Tensor]:
        if self.first:  # the tokens still are their codes
            tokens = self.among_tokens(tokens, tokens, tokens)
        else:
            placed = tokens + token_codes
            tokens = tokens + self.among_tokens(placed, placed, tokens)
        tokens = self.norms[0](tokens)
        placed_cells = cells + cell_codes
        tokens = self.norms[1](tokens + self.to_image(tokens + token_codes, placed_cells, cells))
        tokens = self.norms[2](tokens + self.mlp(tokens))
        cells = self.norms[3](cells + self.to_tokens(placed_cells, tokens + token_codes, tokens))
        return tokens, cells


class TwoWayTransformer(nn.Module):
    """A (B, H, W, WIDTH) grid and (B, N, 3) prompts to the tokens (B, tokens, WIDTH) and the grid that has met them."""

    frequencies: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("frequencies", torch.randn(2, WIDTH // 2))
        self.tokens = nn.Parameter(torch.randn(_LEARNT_TOKENS, WIDTH))
        self.kinds = nn.Embedding(4, WIDTH)
        self.blocks = nn.ModuleList([_TwoWayBlock(first=True), _TwoWayBlock(first=False)])
        self.to_image = Attention(WIDTH, WIDTH // 2, _HEADS)
        self.norm = nn.LayerNorm(WIDTH)

    def _position_codes(self, x: Tensor, y: Tensor) -> Tensor:
        """Random Fourier features of places from 0 to 1. Sums, unlike matrix products, stay in full precision."""
        cycles = (2 * x[..., None] - 1) * self.frequencies[0] + (2 * y[..., None] - 1) * self.frequencies[1]
        angles = 2 * math.pi * cycles
        return torch.cat([angles.sin(), angles.cos()], -1)

    def forward(self, grid: Tensor, prompts: Tensor) -> tuple[Tensor, Tensor]:
        centres = cell_centres(grid.shape[1], grid)
        cell_codes = self._position_codes(centres[None, :], centres[:, None]).flatten(0, 1)
        points = self._position_codes(prompts[..., 0], prompts[..., 1]) + self.kinds(prompts[..., 2].long())
        token_codes = torch.cat([self.tokens.expand(points.shape[0], -1, -1), points], 1)
        tokens, cells = token_codes, grid.flatten(1, 2)
        for block in self.blocks:
            tokens, cells = block(tokens, cells, token_codes, cell_codes)
        tokens = self.norm(tokens + self.to_image(tokens + token_codes, cells + cell_codes, cells))
        return tokens, cells.reshape(grid.shape)
