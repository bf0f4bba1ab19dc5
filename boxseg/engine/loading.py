"""Opening a model file as the predictor of its task."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import nn

from boxseg.inference.instance import InstancePredictor
from boxseg.inference.prompted import PromptedPredictor
from boxseg.inference.semantic import SemanticPredictor
from boxseg.models.model_file import model_task
from boxseg.structures.errors import BoxsegError
from boxseg.structures.registry import Registry, is_class_path

AnyPredictor = SemanticPredictor | InstancePredictor | PromptedPredictor


def own_network(network: Any, options: Mapping[str, Any] | None = None) -> nn.Module | None:
    """The user's own network, from an object, a class or a class path, with the class's `options`."""
    if network is None:
        if options:
            raise BoxsegError(f"--network.{next(iter(options))} needs --network, the class path of your own network")
        return None
    if isinstance(network, str) and not is_class_path(network):
        raise BoxsegError(f"--network takes the class path of your own network, such as my_nets.Net, not {network!r}")
    made: nn.Module = Registry("network", {}).create(network, options)
    return made


def load_predictor(path: Path, device: str | None, network: nn.Module | None = None, **choices: Any) -> AnyPredictor:
    """`choices` override the recipe's `predict` settings. One that the model would not use is refused."""
    task = model_task(path)
    if task not in ("instance", "prompted"):
        return SemanticPredictor(path, device, network=network, **choices)
    unused = [name for name, value in choices.items() if value and (name, task) != ("flip", "instance")]
    if task == "prompted" and network is not None:
        unused.append("network")
    if unused:
        raise BoxsegError(f"{path}: is a model that segments boxes, which does not use {unused[0]}")
    if task == "prompted":
        return PromptedPredictor(path, device)
    return InstancePredictor(path, device, choices.get("flip"), network)
