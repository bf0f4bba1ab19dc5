"""`boxseg download`."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from boxseg.api.command import PathLike, command

if TYPE_CHECKING:
    from boxseg.engine.downloading import Cached
    from boxseg.labelgen.registry import Method


@command
def download(
    *,
    config: PathLike | None = None,
    method: str | Method | None = None,
    method_options: Mapping[str, Any] | None = None,
    model: PathLike | None = None,
    detector: PathLike | None = None,
) -> Cached:
    """Cache the weights that a recipe, a method or a detector needs.

    With none of the three, it caches those of the default recipe. `HF_HOME` says where.

    Args:
        config: A training recipe's name or file.
        method: A labelling method, as for `label`.
        method_options: The arguments of the method's generator.
        model: For sam, a name on the hub.

    Returns:
        `folders`: where each model is, by its name.

    Example:
        >>> boxseg.download(method="sam", detector="facebook/detr-resnet-50")
    """
    from boxseg.engine.downloading import Cached, detector_weights, method_weights, recipe_weights

    folders: dict[str, Path] = {}
    if config or not (method or detector):
        folders |= recipe_weights(os.fspath(config or "default"), offered={"model": model})
    if method:
        folders |= method_weights(method, method_options or {}, offered={"model": model})
    if detector:
        folders |= detector_weights(os.fspath(detector))
    return Cached(folders)
