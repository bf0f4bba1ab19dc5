"""Pretrained weights, from the Hugging Face hub or a folder. Where they cannot be had, that is an error."""

from pathlib import Path
from typing import Any

from torch import nn

from boxseg.core.errors import BoxsegError


def model_folder(name: str) -> Path:
    """The folder with a model's config and safetensors. A cached model needs no network."""
    if Path(name).is_dir():
        return Path(name)
    from huggingface_hub import snapshot_download

    wanted = ["*.json", "*.safetensors"]
    try:
        cached = Path(snapshot_download(name, allow_patterns=wanted, local_files_only=True))
        if any(cached.glob("*.safetensors")) and (cached / "config.json").is_file():
            return cached
    except (OSError, ValueError):
        pass  # not in the cache yet
    try:
        return Path(snapshot_download(name, allow_patterns=wanted))
    except Exception as error:  # the hub's client raises its own errors and those of its HTTP library
        raise BoxsegError(
            f"{name}: not a folder, and its weights cannot be downloaded ({str(error).splitlines()[0]}); "
            "for a machine with no network, run `boxseg download` first"
        ) from error


def timm_folder(name: str) -> Path:
    """`name` is a timm model, with or without its tag, or a hub repository or folder that holds one."""
    import timm

    if Path(name).is_dir() or "/" in name:
        return model_folder(name)
    config = timm.models.get_pretrained_cfg(name) if timm.is_model(name) and "." not in name else None
    return model_folder(f"timm/{name}" + (f".{config.tag}" if config and config.tag else ""))


def timm_source(name: str, pretrained: bool) -> tuple[str, dict[str, Any]]:
    """The architecture's name, and the arguments that make timm load the weights from `name`."""
    import timm

    from boxseg.core.files import read_json

    if not pretrained and timm.is_model(name):
        return name.split(".")[0], {}
    folder = timm_folder(name)
    if not (weights := folder / "model.safetensors").is_file():
        raise BoxsegError(f"{folder}: has no model.safetensors")
    config = read_json(folder / "config.json")
    if "architecture" not in config:
        raise BoxsegError(f"{folder}: is not a timm model")
    return config["architecture"], {"pretrained_cfg_overlay": {"file": str(weights)}} if pretrained else {}


def timm_model(name: str, pretrained: bool, **options: Any) -> nn.Module:
    import timm

    architecture, source = timm_source(name, pretrained)
    return timm.create_model(architecture, pretrained=pretrained, **source, **options)


def transformers_model(kind: Any, name: str, **options: Any) -> Any:
    """An instance of the transformers class `kind`, with every one of its weights loaded."""
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    folder = model_folder(name)
    try:
        model, loaded = kind.from_pretrained(folder, use_safetensors=True, output_loading_info=True, **options)
    except (OSError, RuntimeError, ValueError) as error:
        raise BoxsegError(f"{name}: cannot be loaded as {kind.__name__}: {error}") from error
    if missing := loaded["missing_keys"]:
        raise BoxsegError(f"{name}: lacks {len(missing)} weights of {kind.__name__}, such as {min(missing)}")
    return model
