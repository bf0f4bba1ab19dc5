"""The parts of losses that several tasks share."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from boxseg.models.preprocessing import resize
from boxseg.structures.errors import BoxsegError
from boxseg.structures.examples import IGNORE

Loss = nn.Module | Callable[[Tensor, Tensor], Tensor]
"""From logits (B, C, H, W) and indices (B, H, W) to a number. With `nn.Module`, LightningCLI takes a class."""


def custom_loss(loss: Loss, logits: Tensor, targets: Tensor, ignore: int = IGNORE) -> Tensor:
    """The user's loss, at the targets' size. A batch with no labelled pixel costs 0, where most losses give NaN.

    A loss that has an `ignore_index` gets that index for the ignored pixels.
    """
    ignored = targets == ignore
    if ignored.all():
        return 0 * logits.float().mean()
    own_index = getattr(loss, "ignore_index", ignore)
    if own_index is None and ignored.any():
        raise BoxsegError(f"the labels have pixels to ignore, so give {type(loss).__name__} ignore_index={ignore}")
    if own_index not in (None, ignore):
        targets = targets.masked_fill(ignored, own_index)
    value: Tensor = loss(resize(logits.float(), targets.shape[1:]).contiguous(), targets)
    return value


def mask_shares(targets: Tensor) -> Tensor:
    """Objects' masks as (B, 2, H, W): the share of each pixel that is the object, and the share that is labelled.

    They are given so, as floats or as bytes of 255, or as (B, H, W) indices: 0, 1, and 255 for ignore.
    """
    if targets.ndim == 3:
        return torch.stack([targets == 1, targets != IGNORE], 1).float()
    return targets if targets.is_floating_point() else targets / 255


def mask_indices(shares: Tensor) -> Tensor:
    """`mask_shares` as (B, H, W) indices."""
    foreground, labelled = shares.unbind(1)
    return (foreground > labelled / 2).long().masked_fill(labelled < 0.5, IGNORE)


def mask_entropy(logits: Tensor, foreground: Tensor, labelled: Tensor) -> Tensor:
    """Each object's (B,) binary cross-entropy, averaged over its labelled pixels. All arguments are (B, h, w)."""
    target = (foreground / labelled.clamp(min=1e-3)).clamp(max=1)
    total = F.binary_cross_entropy_with_logits(logits, target, labelled, reduction="none").sum((1, 2))
    return total / labelled.sum((1, 2)).clamp(min=1)


def soft_overlap(found: Tensor, foreground: Tensor, labelled: Tensor) -> tuple[Tensor, Tensor]:
    """Each object's (B,) intersection and union, for (B, h, w) shares of pixels."""
    shared = (found * foreground).sum((1, 2))
    union = (found * (labelled - foreground) + foreground).sum((1, 2))
    return shared, union
