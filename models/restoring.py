"""Making a segmenter from a model file: the saved model itself, or the start of a new one."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from boxseg.io.private_paths import last_name
from boxseg.models.model_file import ModelCard, load_model
from boxseg.models.networks.segmenter import Segmenter
from boxseg.structures.errors import BoxsegError
from boxseg.structures.recipe import CUSTOM, NetworkSettings
from boxseg.structures.records import ClassMap


def require_network(path: Path, architecture: str, custom: nn.Module | None) -> None:
    """Refuse a missing network for a model of the user's own, and a given one for a model that boxseg builds."""
    if architecture == CUSTOM and custom is None:
        raise BoxsegError(
            f"{path}: has the weights of your own network, and a model file never names code to run. "
            "Pass an instance as network=MyNet(), or name its class with --network"
        )
    if architecture != CUSTOM and custom is not None:
        raise BoxsegError(f"{path}: is a {architecture} model, which boxseg builds itself; leave `network` out")


def rebuild(path: Path, description: dict[str, Any], custom: nn.Module | None) -> tuple[ModelCard, Segmenter]:
    """The card in the `description` of the file at `path`, and its network, still without the saved weights."""
    try:
        card = ModelCard.described_by(description)
        require_network(path, card.network.architecture, custom)
        return card, Segmenter.for_task(card.task, card.network, len(card.classes), card.encoder_config, custom)
    except (AttributeError, KeyError, RuntimeError, TypeError) as error:
        raise BoxsegError(f"{path}: its description and its weights do not fit together: {error}") from error


def load_weights(network: nn.Module, weights: Mapping[str, Tensor], path: Path) -> None:
    """Give the network the weights that were read from `path`."""
    try:
        network.load_state_dict(weights)
    except RuntimeError as error:
        is_custom = isinstance(network, Segmenter) and network.is_custom
        other = "the network that you passed" if is_custom else "its description"
        raise BoxsegError(f"{path}: {other} and its weights do not fit together: {error}") from error


def fine_tunable(
    source: Path, task: str, settings: NetworkSettings, classes: ClassMap, custom: nn.Module | None
) -> Segmenter:
    """A network for `classes` with the weights of the model at `source`. Classifiers' rows are matched by name."""
    description, weights = load_model(source, task)
    start = ModelCard.described_by(description)
    found = start.network.architecture, last_name(start.network.encoder)
    wanted = (settings.architecture, last_name(settings.encoder)) if custom is None else (CUSTOM, "")
    if found != wanted:
        kind = " on ".join(filter(None, found))
        raise BoxsegError(f"{source}: is {kind}, unlike the recipe's network; use the same --config")
    network = Segmenter.for_task(task, settings, len(classes), start.encoder_config, custom)
    classifiers = getattr(network.body, "classifiers", ()) if task == "semantic" else ()
    if task == "semantic" and not classifiers and start.classes.names != classes.names:
        raise BoxsegError(
            f"{source}: has other classes than the data, and boxseg cannot tell which of your network's layers give "
            "the classes; name them in its attribute `classifiers`, such as ('segmentation_head',)"
        )
    heads = tuple(f"body.{name}." for name in classifiers)
    table = start.classes.indices_in(classes)[: len(start.classes)]
    for key, value in network.state_dict().items():
        other = weights.get(key)
        if other is not None and key.startswith(heads) and other.shape[1:] == value.shape[1:]:
            rows, other_rows = value.unflatten(0, (len(classes), -1)), other.unflatten(0, (len(table), -1))
            rows[table[table >= 0]] = other_rows[table >= 0]
        elif other is not None and other.shape == value.shape:
            value.copy_(other)
        else:
            raise BoxsegError(f"{source}: is another network than the recipe's (see {key}); use the same --config")
    return network
