"""The interface of a segmentation network."""

from typing import Any

from torch import nn

from boxseg.structures.recipe import NetworkSettings


class Body(nn.Module):
    """Normalised images (B, 3, H, W) to class scores (B, classes, h, w) on a coarser grid."""

    encoder: nn.Module
    """The pretrained part."""
    classifiers: tuple[str, ...] = ("head",)
    """The layers whose output channels are classes."""
    multiple: int = 1
    """H and W must be multiples of this."""
    takes_box: bool = False
    """Whether it is made for instances: it gets the box as a fourth channel, and deals with that itself."""
    blueprint: Any
    """JSON from which the encoder can be built again without the hub."""

    def __init__(self, settings: NetworkSettings, classes: int, blueprint: Any = None) -> None:
        """Given a `blueprint`, it loads no pretrained weights, because saved ones will follow."""
        super().__init__()
