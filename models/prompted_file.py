"""The model files of `box-sam` and `box-sam-fast`, and their 8-bit weights. Reading one needs no torch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from boxseg.io.files import PathLike
from boxseg.models.model_file import model_path, read_model
from boxseg.ops.crop_frame import SIZE_STEP, CropSizes
from boxseg.structures.errors import BoxsegError
from boxseg.structures.rendering import Rendering, recorded_rendering

TASK = "prompted"
ARCHITECTURES = {"box-sam": "box_sam.BoxSamNetwork", "box-sam-fast": "box_sam_fast.BoxSamFastNetwork"}
SHIPPED = "shipped"
"""As a recipe's `model.encoder`: start from the weights that come with boxseg."""
WEIGHTS_FOLDER = Path(__file__).parent / "weights"
Weights = dict[str, NDArray[Any]]

_LEVELS = 63  # each way. With all 8 bits, sums would overflow on processors that lack VNNI instructions
_LEAST_WIDTH = 64  # of a matrix that is worth quantising
_LARGEST_CROP = 1024


@dataclass(frozen=True)
class PromptedCard:
    """What such a network needs besides its weights."""

    architecture: str
    image_size: int
    """Pixels across the largest crop."""

    def __post_init__(self) -> None:
        if self.architecture not in ARCHITECTURES:
            raise BoxsegError(f"model.architecture must be {' or '.join(ARCHITECTURES)}, not {self.architecture!r}")
        if self.image_size not in range(2 * SIZE_STEP, _LARGEST_CROP + 1, SIZE_STEP):
            raise BoxsegError(
                f"model.image_size must be a multiple of {SIZE_STEP} from {2 * SIZE_STEP} to {_LARGEST_CROP}, "
                f"not {self.image_size!r}"
            )

    @property
    def takes_clicks(self) -> bool:
        return self.architecture == "box-sam"

    @property
    def sizes(self) -> CropSizes:
        return CropSizes.of(self.architecture, self.image_size)

    def describe(self) -> dict[str, Any]:
        return {"task": TASK, "architecture": self.architecture, "image_size": self.image_size}


@dataclass(frozen=True)
class PromptedModel:
    path: Path
    card: PromptedCard
    weights: Weights
    """As stored: a run has floats, and a shipped file has `quantised` weights."""
    rendering: Rendering
    """How the images that it trained on were shown."""

    @classmethod
    def read(cls, source: PathLike, architecture: str | None = None) -> Self:
        """`source` is a run, a checkpoint or a model file. It must be of the `architecture`, if one is given."""
        description, weights = read_model(Path(source), TASK)
        card = PromptedCard(description.get("architecture", ""), description.get("image_size", 0))
        if architecture and card.architecture != architecture:
            raise BoxsegError(f"{source}: is a {card.architecture} model, but a {architecture} one is needed")
        return cls(model_path(Path(source)), card, weights, recorded_rendering(description))


def shipped_path(architecture: str) -> Path:
    return WEIGHTS_FOLDER / f"{architecture}.safetensors"


def graph_path(architecture: str) -> Path:
    """The network as an ONNX graph that has no weights of its own."""
    return WEIGHTS_FOLDER / f"{architecture}.onnx"


def is_quantised(shape: tuple[int, ...]) -> bool:
    """Whether a weight of that shape, which is a linear layer's, is kept in 8 bits."""
    return len(shape) == 2 and min(shape) >= _LEAST_WIDTH


def quantised(weights: Weights) -> Weights:
    """Each large matrix `NAME.weight` becomes `NAME.levels`, int8 (inputs, outputs), and `NAME.scales` (outputs,)."""
    out = {}
    for name, values in weights.items():
        if name.endswith(".weight") and is_quantised(values.shape):
            layer = name.removesuffix(".weight")
            scales = np.maximum(np.abs(values).max(1), 1e-8) / _LEVELS
            out[f"{layer}.levels"] = np.ascontiguousarray(np.rint(values.T / scales), np.int8)
            out[f"{layer}.scales"] = scales.astype(np.float32)
        else:
            out[name] = values
    return out


def dequantised(weights: Weights) -> Weights:
    """The weights as the torch network names them."""
    out = {name: values for name, values in weights.items() if not name.endswith((".levels", ".scales"))}
    for layer in (name.removesuffix(".levels") for name in weights if name.endswith(".levels")):
        out[f"{layer}.weight"] = (weights[f"{layer}.levels"] * weights[f"{layer}.scales"]).T
    return out
