"""What the predictors of classes and of instances share."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from boxseg.io.files import file_digest
from boxseg.models.model_file import ModelCard, load_model, model_path
from boxseg.models.networks.segmenter import Segmenter
from boxseg.ops.devices import resolve_device
from boxseg.structures.errors import BoxsegError
from boxseg.structures.rendering import recorded_rendering


class Predictor:
    """Loads a run, a checkpoint or an export. `choices` that are not None override the recipe's `predict` settings."""

    task: str

    def __init__(self, path: Path, device: str | None = None, **choices: Any) -> None:
        description, weights = load_model(path, self.task)
        self.device, self.fingerprint = resolve_device(device), file_digest(model_path(path))
        self.rendering = recorded_rendering(description)
        """How the images that it trained on were shown."""
        try:
            self.model = model = ModelCard.described_by(description)
            self.network = Segmenter.for_task(self.task, model.network, len(model.classes), model.blueprint)
            self.network.load_state_dict(weights)
        except (KeyError, RuntimeError, TypeError) as error:
            raise BoxsegError(f"{path}: its description and its weights do not fit together: {error}") from error
        self.network.to(self.device).eval().requires_grad_(False)
        self.changed = {k: v for k, v in choices.items() if v is not None and v != getattr(model.predict, k)}
        self.settings = replace(model.predict, **self.changed)

    @property
    def classes(self) -> tuple[str, ...]:
        """The name of each class index, background first."""
        return self.model.classes.titles
