"""A trained model on disk: tensors and a JSON description. Loading one runs no code from it."""

import json
import pickle
import zipfile
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from safetensors import safe_open
from safetensors.numpy import save

from boxseg.io.files import require_version, write_bytes
from boxseg.structures.errors import BoxsegError
from boxseg.structures.recipe import CrfSettings, NetworkSettings, PredictSettings
from boxseg.structures.records import ClassMap

if TYPE_CHECKING:  # `box-sam` reads its weights on a CPU without loading torch
    from torch import Tensor

FORMAT_VERSION = 1
FILE_NAME = "model.safetensors"


@dataclass(frozen=True)
class ModelCard:
    """What a segmenter needs besides its weights."""

    task: str
    classes: ClassMap
    network: NetworkSettings
    encoder_config: Any
    """JSON from which the encoder is built without the hub. The file calls it `blueprint`."""
    predict: PredictSettings
    crf: CrfSettings

    def describe(self) -> dict[str, Any]:
        return {"blueprint" if key == "encoder_config" else key: value for key, value in asdict(self).items()}

    @classmethod
    def described_by(cls, description: dict[str, Any]) -> "ModelCard":
        def fields(key: str) -> dict[str, Any]:
            return {name: tuple(v) if isinstance(v, list) else v for name, v in description[key].items()}

        return cls(
            description["task"],
            ClassMap(**fields("classes")),
            NetworkSettings(**fields("network")),
            description["blueprint"],
            PredictSettings(**fields("predict")),
            CrfSettings(**fields("crf")),
        )


def stamp(description: dict[str, Any]) -> str:
    return json.dumps({"format_version": FORMAT_VERSION, **description})


def model_bytes(description: dict[str, Any], weights: Mapping[str, ArrayLike]) -> bytes:
    """The weights are arrays, or tensors on the CPU."""
    return save(
        {name: np.asarray(values, order="C") for name, values in weights.items()}, {"boxseg": stamp(description)}
    )


def save_model(path: Path, description: dict[str, Any], weights: Mapping[str, ArrayLike]) -> None:
    write_bytes(path, model_bytes(description, weights))


def model_path(path: Path) -> Path:
    """The file that a run's folder stands for, or the file itself."""
    if path.is_dir() and not (path / FILE_NAME).is_file():
        raise BoxsegError(f"{path}: has no {FILE_NAME}; if it is a run, finish it by running `train` again")
    if not path.exists():
        raise BoxsegError(f"{path}: no such run or model file")
    if path.suffix in (".onnx", ".pt2"):  # these can hold code, so the weights beside them are read instead
        return model_path(path.parent)
    return path / FILE_NAME if path.is_dir() else path


def read_model(path: Path, task: str | None) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    """The description and the weights in a run, a checkpoint or a safetensors file."""
    path = model_path(path)
    try:
        if path.suffix == ".ckpt" or (path.suffix != ".safetensors" and zipfile.is_zipfile(path)):
            import torch

            checkpoint = torch.load(path, "cpu", weights_only=True)
            text, state = checkpoint["boxseg"], checkpoint["state_dict"]
            weights = {
                key.removeprefix("network."): (value.float() if value.is_floating_point() else value)
                .contiguous()
                .numpy()
                for key, value in state.items()
                if key.startswith("network.")
            }
        else:
            with safe_open(path, "np") as file:
                text, weights = file.metadata()["boxseg"], {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        description = json.loads(text)
        found = description["task"]
    except pickle.UnpicklingError as error:
        raise BoxsegError(
            f"{path}: not a boxseg model, or damaged, or it holds objects that only code could rebuild, which boxseg "
            "does not load. Keep hyperparameters and callbacks' states to tensors and Python's plain values"
        ) from error
    except Exception as error:  # torch.load raises many kinds
        raise BoxsegError(f"{path}: not a boxseg model, or damaged ({type(error).__name__})") from error
    require_version(path, description, FORMAT_VERSION, "a boxseg model")
    if task and found != task:
        raise BoxsegError(f"{path}: is a model for the task {found}, but one for the task {task} is needed")
    return description, weights


def load_model(path: Path, task: str | None) -> tuple[dict[str, Any], dict[str, "Tensor"]]:
    """`read_model`, with tensors."""
    import torch

    description, weights = read_model(path, task)
    return description, {name: torch.from_numpy(values) for name, values in weights.items()}


def model_task(path: Path) -> str:
    return str(read_model(path, None)[0]["task"])
