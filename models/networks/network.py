"""The interface of the segmentation networks that boxseg builds by name."""

from typing import Any

from torch import nn

from boxseg.structures.recipe import NetworkSettings


class Network(nn.Module):
    """Maps normalised images (B, 3, H, W) to logits (B, classes, h, w), which may be on a coarser grid.

    A user's own network needs no base class. This one is for those that a model file can name.

    Args:
        settings: The recipe's `model` section.
        classes: The number of output channels.
        encoder_config: That of a saved model. No pretrained weights are loaded then, because the saved ones follow.
    """

    encoder: nn.Module
    """The pretrained part."""
    classifiers: tuple[str, ...] = ("head",)
    """The layers whose output channels are classes."""
    multiple: int = 1
    """H and W must be multiples of this."""
    smallest: int = 2
    """The least H and W, in `multiple`s."""
    takes_box: bool = False
    """Whether it is made for instances: it gets the box as a fourth channel, and deals with that itself."""
    encoder_config: Any
    """JSON from which the encoder can be built again without the hub."""

    def __init__(self, settings: NetworkSettings, classes: int, encoder_config: Any = None) -> None:
        super().__init__()
