"""`boxseg export`."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from boxseg.api.command import PathLike, command

if TYPE_CHECKING:
    from torch import nn


@command
def export(
    model: PathLike,
    out: PathLike,
    *,
    format: Literal["safetensors", "onnx", "pt2"] = "safetensors",
    network: str | nn.Module | None = None,
    network_options: Mapping[str, Any] | None = None,
) -> Path:
    """Write a model for use elsewhere.

    Every export has `model.safetensors` and `config.json`. One folder may hold several formats of one model.

    Args:
        model: A run or a checkpoint.
        out: The folder to write.
        format: The file that is wanted: for boxseg, for ONNX Runtime, or for `torch.export.load`.
        network: Your own network or its class path, if the model was trained with one.
        network_options: The arguments of that class.

    Returns:
        The path of the file of that format.

    Example:
        >>> boxseg.export("run", "model", format="onnx")
    """
    from boxseg.engine.exporting import export_model
    from boxseg.engine.loading import own_network

    return export_model(Path(model), Path(out), format, own_network(network, network_options))
