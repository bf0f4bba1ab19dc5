"""Where boundaries come from: the shipped network, a user's weights, or a user's folder of maps."""

from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from boxseg.io.files import PathLike
from boxseg.io.images import list_files, read_image, resize_image
from boxseg.models.model_file import FILE_NAME, model_path
from boxseg.models.networks.boundary_net import SHIPPED_WEIGHTS, BoundaryOutput, fitted, shared_boundary_net
from boxseg.ops.devices import fast_precision, resolve_device, turn_on
from boxseg.structures.errors import BoxsegError, ImageError
from boxseg.structures.scene import Scene


class Boundaries:
    """A boundary network on a device. `source` is its run or weights, or a folder of maps that replace its output."""

    def __init__(self, source: PathLike | None = None, device: str | None = None) -> None:
        given = Path(source or SHIPPED_WEIGHTS)
        is_run = (given / FILE_NAME).exists() or (given / "run.json").exists()
        self.folder = given if given.is_dir() and not is_run else None
        if self.folder and not self._maps:
            raise BoxsegError(f"{given}: holds neither a boundary network nor boundary maps")
        weights = model_path(SHIPPED_WEIGHTS if self.folder else given)
        self.device = resolve_device(device)
        self.network, fingerprint = shared_boundary_net(weights, self.device)
        self.fingerprint = fingerprint + ("+maps" if self.folder else "")

    @cached_property
    def _maps(self) -> dict[str, Path]:
        assert self.folder
        return {path.relative_to(self.folder).with_suffix("").as_posix(): path for path in list_files(self.folder)}

    def files(self, name: str) -> list[Path]:
        """The named image's boundary map, if the user gave maps."""
        if self.folder and name not in self._maps:
            raise ImageError(f"{self.folder} has no boundary map {name}.png")
        return [self._maps[name]] if self.folder else []

    def given_map(self, scene: Scene) -> NDArray[np.uint8] | None:
        """The user's (H, W) map, in which boundaries are bright."""
        for path in self.files(scene.name) if "boundary map" not in scene.shared else ():
            strength = read_image(path)[..., 0]
            if strength.shape != scene.image.shape[:2]:
                raise BoxsegError(f"{path}: is {strength.shape[1]}×{strength.shape[0]}, which is not its image's size")
            # Boundaries are the minority, also where they are drawn black on white.
            scene.shared["boundary map"] = 255 - strength if strength.mean() > 170 else strength
        return scene.shared.get("boundary map")

    def __call__(self, images: torch.Tensor) -> BoundaryOutput:
        with fast_precision(self.device, torch.float16):
            output: BoundaryOutput = self.network(images)
        return output

    def whole(self, scene: Scene, shape: tuple[int, int]) -> NDArray[np.float32]:
        """The boundary strength in 0..1 of the whole image, seen at the height and width `shape`."""
        if (given := self.given_map(scene)) is not None:
            return resize_image(given, shape).astype(np.float32) / np.float32(255)
        height, width = map(fitted, shape)
        image = torch.tensor(resize_image(scene.image, (height, width)))
        with turn_on(self.device):
            strength = self(image[None].to(self.device)).logits[0, 0].float().sigmoid().cpu().numpy()
        return resize_image(strength, shape)
