"""The settings of a training run. A recipe is a YAML file with these keys."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from boxseg.structures.errors import BoxsegError
from boxseg.structures.sizes import scaled, shrunk


def _require_positive(section: str, settings: object, *names: str) -> None:
    for name in names:
        if (value := getattr(settings, name)) is not None and value <= 0:
            raise BoxsegError(f"the setting {section}{name} must be above 0, not {value}")


@dataclass(frozen=True)
class NetworkSettings:
    architecture: str = "deeplabv3+"
    encoder: str = "resnet18.a1_in1k"
    """A timm model, or for `dinov2` a transformers one: its name on the hub, or a folder that holds it.

    For `box-sam` and `box-sam-fast`, it may be `shipped`: boxseg's own weights of the whole network.
    """
    pretrained: bool = True
    width: int = 256
    """Channels of the decoder."""
    rates: tuple[int, ...] = (6, 12, 18)
    """Dilations of the atrous convolutions."""
    scales: tuple[float, ...] = (1.0,)
    """The network runs on each of these scales, and the highest score wins (DeepLabv2)."""
    dropout: float = 0.1
    frozen: tuple[str, ...] = ()
    """Names of the encoder's parts that are not trained."""
    image_size: int = 512
    """Pixels. An image with a longer side is shrunk to this for the network. For instances, the largest crop."""
    square: bool = False
    """Stretch every image to `image_size` by `image_size` instead."""

    def __post_init__(self) -> None:
        _require_positive("model.", self, "width", "image_size")
        if min(self.scales, default=0) <= 0 or min(self.rates, default=0) <= 0 or not 0 <= self.dropout < 1:
            raise BoxsegError("model.scales and model.rates need values above 0, and model.dropout a share below 1")

    def input_shape(self, shape: Sequence[int], scale: float = 1.0) -> tuple[int, int]:
        """The height and width at which the network sees an image, zoomed by `scale`."""
        height, width = (self.image_size, self.image_size) if self.square else shrunk(shape, self.image_size)
        return scaled(height, scale), scaled(width, scale)


@dataclass(frozen=True)
class DataSettings:
    batch_size: int = 16
    """Over all devices."""
    crop_size: int | None = 256
    """Pixels. None trains on whole images, which needs `model.square`."""
    scale: tuple[float, float] = (0.7, 1.3)
    """Range of the random zoom before cropping."""
    colour_jitter: float = 0.2
    flip: bool = True
    box_jitter: float = 0.05
    """For instances: the standard deviation of each side's shift, as a share of the box."""
    made_up: float = 0.0
    """For `box-sam` and `box-sam-fast`: the share of the examples that are made-up shapes."""
    views: int | None = None
    """For instances: each object is shown in this many fixed ways, so a frozen encoder's features can be reused."""
    balance: float = 0.0
    """Class weight = frequency ** -balance, with frequencies estimated from the boxes. 0 turns it off."""
    epochs: float = 20
    """Passes over the data in one round, unless `trainer.max_steps` is given."""
    min_steps: int = 1
    """The fewest steps that `epochs` may come to."""
    validations: int = 4
    """In each round."""
    holdout: float = 0.1
    """Share of the images kept for validation where the data has no such split; 0 takes no validation set."""
    classes: tuple[str, ...] | None = None
    """Train on these classes, and on the images that show them, only."""
    min_box_area: float = 0
    """Pixels. A box that is no larger is ignored."""
    workers: int | None = None
    """Loader processes for each device; by default none on the CPU, and the free cores for a GPU."""

    def __post_init__(self) -> None:
        _require_positive("data.", self, "batch_size", "crop_size", "epochs", "validations", "views")
        if (self.workers or 0) < 0 or not 0 < self.scale[0] <= self.scale[1]:
            raise BoxsegError("data.workers must be 0 or more, and data.scale a range above 0")
        for name in ("holdout", "made_up"):
            if not 0 <= (share := getattr(self, name)) < 1:
                raise BoxsegError(f"the setting data.{name} must be a share below 1, not {share}")


@dataclass(frozen=True)
class OptimiserSettings:
    name: Literal["adamw", "sgd"] = "adamw"
    lr: float = 1e-3
    """Peak learning rate of the new layers."""
    encoder_lr: float = 1e-4
    """The same for the encoder; 0 freezes it."""
    weight_decay: float = 1e-2
    warmup: float = 0.05
    """Share of the steps in which the rate rises."""
    drop_every: int | None = None
    """Divide the rate by 10 after each this many steps, instead of the polynomial decay."""

    def __post_init__(self) -> None:
        _require_positive("optimiser.", self, "lr", "drop_every")
        if min(self.encoder_lr, self.weight_decay) < 0:
            raise BoxsegError("optimiser.encoder_lr and optimiser.weight_decay must be 0 or more")


@dataclass(frozen=True)
class CrfSettings:
    """Krähenbühl and Koltun's fully connected CRF. The defaults are DeepLab-LargeFOV's."""

    bilateral_weight: float = 4
    bilateral_xy: float = 121
    """Pixels."""
    bilateral_rgb: float = 5
    """Of 255."""
    gaussian_weight: float = 3
    gaussian_xy: float = 3
    iterations: int = 10
    backend: Literal["boxseg", "pydensecrf"] = "boxseg"

    def __post_init__(self) -> None:
        _require_positive("crf.", self, "bilateral_xy", "bilateral_rgb", "gaussian_xy")


@dataclass(frozen=True)
class PredictSettings:
    crf: bool = False
    """Refine with the dense CRF, which no exported graph can hold."""
    edges: bool = False
    """Where the dense CRF is off, refine with the binned CRF, which is in an exported graph too."""
    flip: bool = False
    """Average with the prediction for the mirrored image."""
    scales: tuple[float, ...] = (1.0,)
    """Average over these multiples of the size at which the network was trained to see an image."""
    tile: int = 1024
    """Pixels. A view with a longer side goes through the network in overlapping tiles."""

    def __post_init__(self) -> None:
        if not all(0 < scale <= 32 for scale in self.scales or [0]) or self.tile < 64:
            raise BoxsegError("the scales for prediction must be above 0 and at most 32, and a tile at least 64 pixels")


@dataclass(frozen=True)
class CleanUpSettings:
    """What is done to the network's output between rounds. The first three are the paper's; all off is Naive."""

    outside_boxes: bool = True
    """A pixel outside all boxes is background."""
    min_area: float = 0.5
    """A box whose segment fills a smaller share of it gets its first labels back; 0 turns this off."""
    crf: bool = True
    box_classes: bool = False
    """A pixel can only have the class of a box that it lies in."""
    first_labels: float = 0.0
    """Nats in favour of a box's first labels, for each unit by which the log-odds of their `quality` exceed 1."""
    occlusion: bool = False
    """For instances: what the mask of a smaller box covers is not the object, in every round."""
    second_opinion: float = 0.0
    """With SAM's labels: the share of the pixels that GrabCut+ alone gives to an object that train as that object."""


@dataclass(frozen=True)
class WandbSettings:
    project: str | None = None
    """Nothing is sent without it."""
    overlays: int = 0
    """Validation images to log with their masks after each round."""
    artifact: bool = False
    """Log the final model."""


@dataclass(frozen=True)
class Recipe:
    task: Literal["semantic", "instance", "prompted", "boundary"] = "semantic"
    labels: str = "box-sam"
    """A method, a label folder or `ground-truth`. Where it is not set, `plain` or `boundaries` makes it `grabcut+`."""
    validation_labels: str = "box-sam"
    """The method whose labels, made from the validation boxes, pick the checkpoint and the round."""
    plain: bool = False
    """Make the labels as the paper does, without boxseg's added terms."""
    boundaries: str | None = None
    """As `label --boundaries`."""
    true_masks: float | str | None = None
    """The images that train on their masks: a share, or a file of their names."""
    rounds: int = 1
    warm_start: bool = True
    """Whether a round starts from the weights of the round before."""
    model: NetworkSettings = field(default_factory=NetworkSettings)
    data: DataSettings = field(default_factory=DataSettings)
    optimiser: OptimiserSettings = field(default_factory=OptimiserSettings)
    clean_up: CleanUpSettings = field(default_factory=CleanUpSettings)
    crf: CrfSettings = field(default_factory=CrfSettings)
    predict: PredictSettings = field(default_factory=PredictSettings)
    wandb: WandbSettings = field(default_factory=WandbSettings)
    trainer: dict[str, Any] = field(default_factory=dict)
    """Arguments of Lightning's `Trainer`."""

    def __post_init__(self) -> None:
        _require_positive("", self, "rounds")
        if (
            self.data.crop_size is None
            and self.task not in ("instance", "prompted")
            and not (self.model.square and self.task == "semantic")
        ):
            raise BoxsegError("the setting data.crop_size may be null only with model.square")
