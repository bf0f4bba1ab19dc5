"""Pretrained weights, from the Hugging Face hub or a folder. Where they cannot be had, that is an error."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from boxseg.io.files import file_digest, read_json
from boxseg.structures.digests import digest
from boxseg.structures.errors import BoxsegError
from boxseg.structures.recipe import NetworkSettings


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


def folder_fingerprint(folder: Path) -> str:
    return digest([file_digest(path) for path in sorted(folder.glob("*.safetensors"))])


def timm_folder(name: str) -> Path:
    """`name` is a timm model, with or without its tag, or a hub repository or folder that holds one."""
    import timm

    if Path(name).is_dir() or "/" in name:
        return model_folder(name)
    config = timm.models.get_pretrained_cfg(name) if timm.is_model(name) and "." not in name else None
    return model_folder(f"timm/{name}" + (f".{config.tag}" if config and config.tag else ""))


@dataclass(frozen=True)
class TimmEncoder:
    """A timm architecture, and the arguments that make timm load its weights."""

    architecture: str
    source: dict[str, Any]

    @classmethod
    def named(cls, name: str, pretrained: bool) -> "TimmEncoder":
        import timm

        if not pretrained and timm.is_model(name):
            return cls(name.split(".")[0], {})
        folder = timm_folder(name)
        if not (weights := folder / "model.safetensors").is_file():
            raise BoxsegError(f"{folder}: has no model.safetensors")
        config = read_json(folder / "config.json")
        if "architecture" not in config:
            raise BoxsegError(f"{folder}: is not a timm model; this architecture needs one, such as resnet18.a1_in1k")
        return cls(config["architecture"], {"pretrained_cfg_overlay": {"file": str(weights)}} if pretrained else {})

    @classmethod
    def of(cls, settings: NetworkSettings, encoder_config: str | None) -> "TimmEncoder":
        """The encoder of a `Network`."""
        import timm

        if encoder_config is None:
            return cls.named(settings.encoder.removeprefix("tu-"), settings.pretrained)
        # timm would look any other name up on the hub.
        if not re.fullmatch(r"\w+", encoder_config) or not timm.is_model(encoder_config):
            raise BoxsegError(f"timm has no architecture {encoder_config!r}")
        return cls(encoder_config, {})

    @property
    def pretrained(self) -> bool:
        return bool(self.source)

    def create(self, **options: Any) -> Any:
        import timm

        return timm.create_model(self.architecture, pretrained=self.pretrained, **self.source, **options)


def transformers_model(kind: Any, name: str, **options: Any) -> Any:
    """An instance of the transformers class `kind`, with every one of its weights loaded."""
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    folder = model_folder(name)
    try:
        model, loaded = kind.from_pretrained(
            folder,
            dtype="float32",
            use_safetensors=True,
            trust_remote_code=False,
            use_kernels=False,  # on a GPU, transformers would download compiled code and run it
            output_loading_info=True,
            **options,
        )
    except (OSError, RuntimeError, ValueError) as error:
        raise BoxsegError(f"{name}: cannot be loaded as {kind.__name__}: {error}") from error
    if missing := loaded["missing_keys"]:
        raise BoxsegError(f"{name}: lacks {len(missing)} weights of {kind.__name__}, such as {min(missing)}")
    return model
