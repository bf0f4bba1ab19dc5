"""The transformer layers that `box-sam`'s encoder and decoder share. Channels come last."""

from itertools import pairwise

import torch.nn.functional as F
from torch import Tensor, nn


def attend(queries: Tensor, keys: Tensor, values: Tensor, heads: int) -> Tensor:
    """Multi-head attention of (B, N, C) queries to (B, M, C) keys and values."""
    queries, keys, values = (each.unflatten(2, (heads, -1)).transpose(1, 2) for each in (queries, keys, values))
    if queries.is_cpu:  # there, torch's fused kernel takes several times as long to train
        mixed: Tensor = ((queries * queries.shape[3] ** -0.5) @ keys.transpose(2, 3)).softmax(-1) @ values
    else:
        mixed = F.scaled_dot_product_attention(queries, keys, values)
    return mixed.transpose(1, 2).flatten(2)


def perceptron(*widths: int, activation: type[nn.Module] = nn.ReLU) -> nn.Sequential:
    """Linear layers between `widths`, with an activation after all but the last."""
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), activation())]
    return nn.Sequential(*layers[:-1])


class Attention(nn.Module):
    """Attention with its four projections; it works in `inner` channels."""

    def __init__(self, width: int, inner: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value = (nn.Linear(width, inner) for _ in range(3))
        self.out = nn.Linear(inner, width)

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        out: Tensor = self.out(attend(self.query(queries), self.key(keys), self.value(values), self.heads))
        return out
