"""A light boundary network in the manner of HED (Xie and Tu, 2015)."""

from functools import lru_cache
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from boxseg.io.files import file_digest
from boxseg.models.model_file import load_model
from boxseg.models.networks.mobilenet import WIDTHS, ConvNorm, MobileNetTrunk
from boxseg.models.preprocessing import resize
from boxseg.ops.normalise import Normalise
from boxseg.structures.errors import BoxsegError

_DECODER_WIDTHS = (16, 32, 48, 64, 64)
EMBEDDING_WIDTH = 16
STRIDE = 32
"""An input's sides must be multiples of this."""
SHIPPED_WEIGHTS = Path(str(files("boxseg.models.weights"))) / "boundary.safetensors"


class BoundaryOutput(NamedTuple):
    logits: Tensor
    """(B, 1, H, W): the fused boundary map."""
    sides: list[Tensor]
    """(B, 1, H/s, W/s) for s = 4, 8 and 16: HED's deeply supervised side outputs."""
    embedding: Tensor
    """(B, 16, H/4, W/4): points the same way within one region."""
    trunk: list[Tensor]
    """The trunk's five stages."""


class BoundaryNet(nn.Module):
    """An ImageNet trunk whose five stages are fused from coarse to fine. Takes RGB (B, H, W, 3) in 0..255."""

    def __init__(self) -> None:
        super().__init__()
        widths = _DECODER_WIDTHS
        self.normalise = Normalise()
        self.trunk = MobileNetTrunk()
        self.lateral = nn.ModuleList(ConvNorm(a, b) for a, b in zip(WIDTHS, widths, strict=True))
        self.narrow = nn.ModuleList(ConvNorm(a, b) for a, b in zip(widths[1:], widths, strict=False))
        self.mix = nn.ModuleList(ConvNorm(width, width, 3, nn.ReLU) for width in widths[:-1])
        self.side = nn.ModuleList(nn.Conv2d(width, 1, 1) for width in widths[1:-1])
        self.fused = nn.Conv2d(widths[0], 4, 3, padding=1)
        self.embed = nn.ModuleList(nn.Conv2d(width, EMBEDDING_WIDTH, 1) for width in widths[1:3])

    def forward(self, images: Tensor) -> BoundaryOutput:
        return self.from_normalised(self.normalise(images))

    def from_normalised(self, images: Tensor) -> BoundaryOutput:
        features = self.trunk(images)
        levels = [self.lateral[-1](features[-1])]
        for level in reversed(range(len(self.mix))):
            coarser = resize(self.narrow[level](levels[0]), features[level].shape[2:])
            levels.insert(0, self.mix[level](F.relu(coarser + self.lateral[level](features[level]))))
        return BoundaryOutput(
            logits=F.pixel_shuffle(self.fused(levels[0]), 2),
            sides=[side(level) for side, level in zip(self.side, levels[1:], strict=False)],
            embedding=self.embed[0](levels[1]) + resize(self.embed[1](levels[2]), levels[1].shape[2:]),
            trunk=features,
        )


def fitted(side: int) -> int:
    """The nearest size that the network takes: only at multiples of its stride do its five stages line up."""
    return max(1, round(side / STRIDE)) * STRIDE


def load_boundary_net(path: Path, device: torch.device) -> BoundaryNet:
    """The network in a run or a model file, ready for inference."""
    network = BoundaryNet()
    try:
        network.load_state_dict(load_model(path, "boundary")[1])
    except RuntimeError as error:
        raise BoxsegError(f"{path}: its weights are not those of boxseg's boundary network") from error
    for module in list(network.eval().modules()):
        if isinstance(module, ConvNorm):
            module.fuse()
    network.requires_grad_(False).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    return network


def shared_boundary_net(path: Path, device: torch.device) -> tuple[BoundaryNet, str]:
    """The network and its file's fingerprint. Callers share one object, so none may change it."""
    fingerprint = file_digest(path)
    return _shared(path, device, fingerprint), fingerprint


@lru_cache(maxsize=2)
def _shared(path: Path, device: torch.device, _: str) -> BoundaryNet:
    return load_boundary_net(path, device)
