"""Remembering a frozen encoder's features while a run lasts.

On the CPU the encoder is nearly all of the cost, and a run shows it the same views again in every epoch,
validation and relabelling.
"""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

_MOST_BYTES = 4 << 30
_memos: list[dict[bytes, Tensor]] = []


@contextmanager
def remembering() -> Iterator[None]:
    """Within the block, all frozen encoders must have the same weights."""
    _memos.append({})
    try:
        yield
    finally:
        _memos.pop()


def recall(encoder: nn.Module, encode: Callable[[Tensor], Tensor], images: Tensor) -> Tensor:
    """`encode(images)`; within `remembering`, each distinct image is encoded once."""
    if not _memos or images.is_cuda or any(p.requires_grad for p in encoder.parameters()):
        return encode(images)
    memo, features = _memos[-1], []
    for image in images:
        key = hashlib.sha256(image.permute(1, 2, 0).contiguous().numpy()).digest() + bytes(str(image.shape), "ascii")
        if (known := memo.get(key)) is None:
            with torch.inference_mode(False), torch.no_grad():
                known = encode(image[None]).half()
            if (len(memo) + 1) * known.nbytes <= _MOST_BYTES:
                memo[key] = known
        features.append(known)
    return torch.cat(features).float()
