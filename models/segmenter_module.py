"""What the modules for class maps and for the mask in a box share: a `Segmenter`, and its model card."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from boxseg.io.private_paths import last_name
from boxseg.models.losses import Loss
from boxseg.models.model_file import ModelCard
from boxseg.models.networks.segmenter import Segmenter
from boxseg.models.optimisation import Optimisation, OptimiserChoice
from boxseg.models.preprocessing import resize
from boxseg.models.restoring import rebuild
from boxseg.models.task_module import TaskModule
from boxseg.structures.errors import BoxsegError
from boxseg.structures.examples import ClassNames, ExampleSettings, as_class_map
from boxseg.structures.recipe import CrfSettings, NetworkSettings, PredictSettings
from boxseg.structures.records import ClassMap

NetworkChoice = str | nn.Module | Mapping[str, Any]
"""An architecture's name, the settings of a recipe's `model` section, or the user's own network."""
Classes = Sequence[str] | int | ClassMap


def _segmenter(task: str, network: NetworkChoice, classes: int, overrides: Mapping[str, Any]) -> Segmenter:
    if isinstance(network, Segmenter):
        return network
    given = {key: value for key, value in overrides.items() if value is not None}
    if isinstance(network, str | Mapping):
        values = {"architecture": network} if isinstance(network, str) else dict(network)
        known = asdict(NetworkSettings())
        if unknown := values.keys() - known.keys():
            raise BoxsegError(f"the network has no setting {min(unknown)}; it has {', '.join(known)}")
        return Segmenter.for_task(task, NetworkSettings(**values | given), classes)
    if unused := given.keys() & {"encoder", "pretrained"}:
        raise BoxsegError(f"`{min(unused)}` is for a network that is given by name; your own is used as it is")
    return Segmenter.for_task(task, NetworkSettings(**given), classes, custom=network)


class SegmenterModule(TaskModule):
    """The base of `SemanticModule` and `BoxToMaskModule`, which describe the arguments."""

    network: Segmenter

    def __init__(
        self,
        network: NetworkChoice,
        classes: Classes,
        *,
        overrides: Mapping[str, Any],
        loss: Loss | None,
        optimiser: OptimiserChoice,
        lr: float | None,
        encoder_lr: float | None,
    ) -> None:
        self.class_map = as_class_map(classes)
        segmenter = _segmenter(self.task, network, len(self.class_map), overrides)
        super().__init__(segmenter, loss, Optimisation.of(optimiser, lr, encoder_lr, segmenter.settings.pretrained))
        self.predict_settings = PredictSettings()
        """How `boxseg.load` and `predict` will use the model."""
        self.crf_settings = CrfSettings()
        self.save_arguments(network=asdict(self.card().network), classes=list(self.classes))

    @property
    def classes(self) -> ClassNames:
        """The name of each class index, background first."""
        return ClassNames.of(self.class_map)

    def forward(self, images: Tensor) -> Tensor:
        """Logits (B, channels, H, W) for normalised images (B, C, H, W) of any size."""
        return resize(self.coarse_logits(images), images.shape[2:])

    def coarse_logits(self, images: Tensor) -> Tensor:
        """`forward`, on the network's own grid."""
        return self.network.logits([self.normalised(images)])

    def pretrained_parameters(self) -> set[Tensor]:
        return set(self.network.encoder.parameters())

    def adopt(self, examples: ExampleSettings) -> None:
        super().adopt(examples)
        shown = {"image_size": examples.model.image_size, "square": examples.model.square}
        self.network.settings = replace(self.network.settings, **shown)  # type: ignore[arg-type]
        self.hparams["network"] = asdict(self.card().network)

    def adopt_classes(self, classes: ClassMap) -> None:
        self.class_map = classes
        self.hparams["classes"] = list(self.classes)

    def card(self) -> ModelCard:
        settings = self.network.settings
        return ModelCard(
            task=self.task,
            classes=self.class_map,
            network=replace(settings, encoder=last_name(settings.encoder)),  # people share model files
            encoder_config=self.network.encoder_config,
            predict=self.predict_settings,
            crf=self.crf_settings,
        )

    def describe(self) -> dict[str, Any]:
        return self.card().describe()

    @classmethod
    def saved_arguments(cls, path: Path, description: dict[str, Any], network: nn.Module | None) -> dict[str, Any]:
        card, segmenter = rebuild(path, description, custom=network)
        return {"network": segmenter, "classes": card.classes}

    def restore(self, description: dict[str, Any]) -> None:
        card = ModelCard.described_by(description)
        self.predict_settings, self.crf_settings = card.predict, card.crf
