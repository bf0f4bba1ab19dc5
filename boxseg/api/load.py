"""`boxseg.load`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from boxseg.api.command import PathLike, command

if TYPE_CHECKING:
    from boxseg.engine.loading import AnyPredictor


@command
def load(
    path: PathLike,
    device: str | None = None,
    *,
    network: Any = None,
    crf: bool | None = None,
    flip: bool | None = None,
    scales: Sequence[float] | None = None,
    tile: int | None = None,
) -> AnyPredictor:
    """Open a trained model for prediction in memory. No code is run from the file.

    Call a semantic model with an image to get (H, W) indices into its `classes`. Call the others with an image and
    (N, 4) boxes to get (N, H, W) booleans.

    Args:
        path: A run, an export, or a checkpoint of `train` or of your own Trainer.
        network: An instance of your own network, if the model was trained with one. It is copied, not changed.
        crf: Refine with the dense CRF. Like the next three, it overrides the recipe's choice.
        flip: Average with the prediction for the mirrored image.
        scales: Average over these multiples of the size at which the network was trained.
        tile: Pixels. A longer view goes through the network in overlapping tiles.

    Example:
        >>> predictor = boxseg.load("last.ckpt", network=MyNet())
        >>> class_map = predictor(image)
    """
    from boxseg.engine.loading import load_predictor, own_network

    return load_predictor(Path(path), device, own_network(network), crf=crf, flip=flip, scales=scales, tile=tile)
