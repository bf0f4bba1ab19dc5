"""What the predictors of classes and of instances share."""

from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import nn

from boxseg.io.files import file_digest
from boxseg.models.model_file import load_model, model_path
from boxseg.models.restoring import load_weights, rebuild
from boxseg.ops.devices import resolve_device
from boxseg.structures.rendering import recorded_rendering


class Predictor:
    """A trained model, ready for inference.

    Args:
        path: A run, a checkpoint or an export.
        device: `cpu`, `cuda` or `cuda:N`; by default the best that there is.
        network: An instance of the user's own network, if the model was trained with one. It is copied.
        choices: Those that are not None override the recipe's `predict` settings.
    """

    task: str

    def __init__(self, path: Path, device: str | None = None, network: nn.Module | None = None, **choices: Any) -> None:
        description, weights = load_model(path, self.task)
        self.device, self.fingerprint = resolve_device(device), file_digest(model_path(path))
        self.rendering = recorded_rendering(description)
        """How the images that it trained on were shown."""
        self.model, self.network = rebuild(path, description, custom=deepcopy(network))
        load_weights(self.network, weights, path)
        self.network.to(self.device).eval().requires_grad_(False)
        self.changed = {k: v for k, v in choices.items() if v is not None and v != getattr(self.model.predict, k)}
        self.settings = replace(self.model.predict, **self.changed)

    @property
    def classes(self) -> tuple[str, ...]:
        """The name of each class index, background first."""
        return self.model.classes.titles
