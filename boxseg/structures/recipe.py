"""The settings of a training run. A recipe is a YAML file with these keys.

Where a setting takes the user's own class, a recipe gives `class_path` and `init_args`, and Python may give an object.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from boxseg.structures.errors import BoxsegError
from boxseg.structures.sizes import scaled, shrunk

CUSTOM = "custom"
"""The architecture that a model file records for the user's own network, whose code it never names."""


def _require_positive(section: str, settings: object, *names: str) -> None:
    for name in names:
        if (value := getattr(settings, name)) is not None and value <= 0:
            raise BoxsegError(f"the setting {section}{name} must be above 0, not {value}")


@dataclass(frozen=True)
class NetworkSettings:
    """The network, and the size at which it sees an image."""

    architecture: str = "deeplabv3+"
    """The network's name, such as `dinov2`, `deeplabv3+`, `unet` or `segformer`."""
    encoder: str = "resnet18.a1_in1k"
    """A timm model, or for `dinov2` a transformers one: its name on the hub, or a folder that holds it.

    For `box-sam` and `box-sam-fast`, it may be `shipped`: boxseg's own weights of the whole network.
    """
    pretrained: bool = True
    """Start from the encoder's published weights, and not from random ones."""
    width: int = 256
    """Channels of the decoder."""
    rates: tuple[int, ...] = (6, 12, 18)
    """Dilations of the atrous convolutions."""
    scales: tuple[float, ...] = (1.0,)
    """The network runs on each of these scales, and the highest score wins (DeepLabv2)."""
    dropout: float = 0.1
    """Share of the decoder's channels that are dropped in training."""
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
    """The examples that the network trains on, and how long it trains."""

    batch_size: int = 16
    """Examples in a batch, over all devices together."""
    crop_size: int | None = 256
    """Pixels. None trains on whole images, which needs `model.square`."""
    scale: tuple[float, float] = (0.7, 1.3)
    """Range of the random zoom before cropping."""
    colour_jitter: float = 0.2
    """Largest random change of brightness, contrast and saturation, as a share. 0 turns it off."""
    flip: bool = True
    """Mirror half of the examples."""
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
    """How many times a round is validated."""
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
    """The optimiser and its learning rate, which rises linearly and then falls to 0 polynomially."""

    name: Literal["adamw", "sgd"] = "adamw"
    """AdamW, or SGD with a momentum of 0.9."""
    lr: float = 1e-3
    """Peak learning rate of the new layers."""
    encoder_lr: float = 1e-4
    """The same for the encoder; 0 freezes it."""
    weight_decay: float = 1e-2
    """Weight decay of `adamw` and `sgd`."""
    warmup: float = 0.05
    """Share of the steps in which the rate rises."""
    drop_every: int | None = None
    """Divide the rate by 10 after each this many steps, instead of the polynomial decay."""
    class_path: Any = None
    """Another optimiser's class, such as `torch.optim.RMSprop`, in place of `name`."""
    init_args: dict[str, Any] = field(default_factory=dict)
    """Arguments of that class, other than the learning rate."""

    def __post_init__(self) -> None:
        _require_positive("optimiser.", self, "lr", "drop_every")
        if min(self.encoder_lr, self.weight_decay) < 0:
            raise BoxsegError("optimiser.encoder_lr and optimiser.weight_decay must be 0 or more")
        if "lr" in self.init_args or (self.init_args and not self.class_path):
            raise BoxsegError("optimiser.init_args needs optimiser.class_path, and the rate goes in optimiser.lr")


@dataclass(frozen=True)
class CrfSettings:
    """Krähenbühl and Koltun's fully connected CRF. The defaults are DeepLab-LargeFOV's."""

    bilateral_weight: float = 4
    """Weight of the kernel that links pixels of like colour and place."""
    bilateral_xy: float = 121
    """Pixels. That kernel's standard deviation in place."""
    bilateral_rgb: float = 5
    """Levels of 255. That kernel's standard deviation in colour."""
    gaussian_weight: float = 3
    """Weight of the kernel that links near pixels, whatever their colour."""
    gaussian_xy: float = 3
    """Pixels. That kernel's standard deviation."""
    iterations: int = 10
    """Steps of mean-field inference."""
    backend: Literal["boxseg", "pydensecrf"] = "boxseg"
    """The implementation. `pydensecrf` needs the extra of that name."""

    def __post_init__(self) -> None:
        _require_positive("crf.", self, "bilateral_xy", "bilateral_rgb", "gaussian_xy")


@dataclass(frozen=True)
class PredictSettings:
    """How the trained model predicts. `predict` and `load` can override these."""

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
    """Filter the network's output with the dense CRF."""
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
    """What is logged to Weights & Biases."""

    project: str | None = None
    """The project to log to. Nothing is sent without it."""
    overlays: int = 0
    """Validation images to log with their masks after each round."""
    artifact: bool = False
    """Log the final model."""


@dataclass(frozen=True)
class Recipe:
    """All settings of a training run."""

    task: Literal["semantic", "instance", "prompted", "boundary"] = "semantic"
    """What the model gives: class maps, the mask in a box, the same as `box-sam` gives it, or boundaries."""
    labels: Any = "box-sam"
    """A method, your own generator, a label folder or `ground-truth`.

    Where it is not set, `plain` or `boundaries` makes it `grabcut+`.
    """
    label_options: dict[str, Any] = field(default_factory=dict)
    """Arguments of the generator that `labels` names."""
    validation_labels: str = "box-sam"
    """The method whose labels, made from the validation boxes, pick the checkpoint and the round."""
    plain: bool = False
    """Make the labels as the paper does, without boxseg's added terms."""
    boundaries: str | None = None
    """A boundary network or a folder of boundary maps, for the methods that use boundaries."""
    true_masks: float | str | None = None
    """The images that train on their masks: a share, or a file of their names."""
    rounds: int = 1
    """How many times to train. Before each later round, the model relabels the training images."""
    warm_start: bool = True
    """Whether a round starts from the weights of the round before."""
    network: Any = None
    """Your own network, in place of `model.architecture`."""
    loss: Any = None
    """Your own loss. It takes logits and (B, H, W) indices, with 255 for ignore."""
    transform: Any = None
    """Your own augmentation, with albumentations' interface, in place of the one that `data` describes."""
    model: NetworkSettings = field(default_factory=NetworkSettings)
    data: DataSettings = field(default_factory=DataSettings)
    optimiser: OptimiserSettings = field(default_factory=OptimiserSettings)
    clean_up: CleanUpSettings = field(default_factory=CleanUpSettings)
    crf: CrfSettings = field(default_factory=CrfSettings)
    predict: PredictSettings = field(default_factory=PredictSettings)
    wandb: WandbSettings = field(default_factory=WandbSettings)
    trainer: dict[str, Any] = field(default_factory=dict)
    """Arguments of Lightning's `Trainer`, such as `max_steps`, `callbacks`, `logger` and `strategy`."""

    def __post_init__(self) -> None:
        _require_positive("", self, "rounds")
        if (
            self.data.crop_size is None
            and self.task not in ("instance", "prompted")
            and not (self.model.square and self.task == "semantic")
        ):
            raise BoxsegError("the setting data.crop_size may be null only with model.square")
