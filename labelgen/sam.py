"""`sam`: Segment Anything (Kirillov et al., 2023) or SAM 2 (Ravi et al., 2024), prompted with the boxes."""

import os
from collections.abc import Iterator, Sequence
from copy import deepcopy
from typing import Any

import cv2
import numpy as np
import torch
import torch.nn.functional as F
import transformers
from numpy.typing import NDArray

from boxseg.io.files import PathLike, read_json
from boxseg.io.images import resize_image
from boxseg.labelgen.base import Generator
from boxseg.models.pretrained import folder_fingerprint, model_folder, transformers_model
from boxseg.ops.devices import Batches, fast_precision, resolve_device, turn_on
from boxseg.ops.normalise import Normalise
from boxseg.structures.errors import BoxsegError
from boxseg.structures.masks import BoxMask
from boxseg.structures.scene import Scene
from boxseg.structures.windows import Window

DEFAULT_MODEL = "facebook/sam2.1-hiera-tiny"
_SIZE, _SHORT_SIZE = 896, 672
"""Multiples of 224, so that attention windows of 14 cells need no padding: half the work of 1024², and as good."""
_SHAPES = ((_SIZE, _SIZE), (_SHORT_SIZE, _SIZE), (_SIZE, _SHORT_SIZE))
_OBLONG = 1.15  # the ratio of an image's sides from which the shorter one gets `_SHORT_SIZE`
_LEVEL = -0.5  # of the logits; at that size, the outlines lie a little inside the object


def _sam2_config(saved: dict[str, Any]) -> Any:
    """The image model's part of a saved config, at `_SIZE` if its attention windows suit that."""
    config: Any = transformers.Sam2Config(**{key: saved[key] for key in saved if key.endswith("_config")})
    if config.vision_config.backbone_config.window_size_per_stage[2] == 14:
        config.prompt_encoder_config.image_size = _SIZE
    return config


def _sam2_for(model: Any, shape: tuple[int, int]) -> Any:
    """A twin with the same weights, for images of another shape."""
    twin = deepcopy(model, {id(tensor): tensor for tensor in (*model.parameters(), *model.buffers())})
    twin.backbone_feature_sizes = [[side // stride for side in shape] for stride in (4, 8, 16)]
    twin.prompt_encoder.image_embedding_size = tuple(twin.backbone_feature_sizes[-1])
    return twin


class Sam(Generator):
    """SAM or SAM 2, prompted with the boxes. Each image is encoded once.

    Args:
        model: A name on the Hugging Face hub, or a folder.
    """

    def __init__(self, model: PathLike = DEFAULT_MODEL) -> None:
        self.model = os.fspath(model)

    def hub_models(self) -> list[str]:
        return [self.model]

    def setup(self, device: str | None, seed: int) -> None:
        self.device, self.folder = resolve_device(device), model_folder(self.model)
        config = read_json(self.folder / "config.json")
        kind = config.get("model_type") if isinstance(config, dict) else None
        if kind not in ("sam", "sam2", "sam2_video"):
            raise BoxsegError(f"{self.model}: is a {kind} model, not SAM or SAM 2")
        self.stretches = kind != "sam"  # SAM 2 stretches an image to a square, and SAM pads it
        if self.stretches:
            network = transformers_model(transformers.Sam2Model, self.model, config=_sam2_config(config))
        else:
            network = transformers_model(transformers.SamModel, self.model)
        self.network, self.normalise = network.to(self.device).eval(), Normalise().to(self.device)
        self.size = network.config.prompt_encoder_config.image_size
        is_reduced = self.stretches and self.size == _SIZE
        self.twins = {shape: _sam2_for(self.network, shape) for shape in _SHAPES} if is_reduced else {}
        self.level = _LEVEL if is_reduced else 0.0
        self.batches = Batches(self.device, cpu=1, gpu=8)  # boxes in one pass of the decoder

    def settings(self) -> dict[str, Any]:
        return {"size": self.size} | ({"shapes": list(self.twins), "level": _LEVEL} if self.twins else {})

    def fingerprint(self) -> str:
        return folder_fingerprint(self.folder)

    def __call__(self, scenes: Sequence[Scene]) -> list[list[BoxMask]]:
        return [list(self._masks(scene)) for scene in scenes]

    def _placed(self, shape: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The height and width of the network's input, and those of an image of that `shape` within it."""
        if not self.stretches:
            return np.full(2, self.size), np.maximum(1, np.rint(shape * self.size / shape.max())).astype(np.int64)
        canvas = np.where(_OBLONG * shape < shape.max(), _SHORT_SIZE if self.twins else self.size, self.size)
        return canvas, canvas

    def _masks(self, scene: Scene) -> Iterator[BoxMask]:
        original = np.array(scene.image.shape[:2])
        canvas, placed = self._placed(original)
        share = placed / canvas / original  # of the input, that a pixel of the image covers along y and x
        height, width = placed.tolist()
        model = self.twins.get((height, width), self.network)
        image = torch.tensor(resize_image(scene.image, (height, width)), device=self.device)
        with turn_on(self.device), fast_precision(self.device):
            pixels = F.pad(self.normalise(image[None]), (0, canvas[1] - width, 0, canvas[0] - height))
            encoding = model.get_image_embeddings(pixels)

        def decode(prompts: Sequence[Any], size: int) -> list[tuple[NDArray[np.float32], float]]:
            boxes = torch.tensor(np.resize(prompts, (1, size, 4)), dtype=torch.float32, device=self.device)
            with fast_precision(self.device):
                output = model(image_embeddings=encoding, input_boxes=boxes, multimask_output=False)
            logits, qualities = output.pred_masks[0, :, 0].float().cpu().numpy(), output.iou_scores[0, :, 0].tolist()
            return list(zip(logits, qualities, strict=True))[: len(prompts)]

        answers = self.batches.map(decode, list(scene.boxes * np.tile(share[::-1] * self.size, 2)))
        for window, (coarse, quality) in zip(scene.windows, answers, strict=True):
            foreground = _sample(coarse, window, share * coarse.shape) > self.level
            yield BoxMask(window, foreground, quality=min(max(quality, 0.0), 1.0))


def _sample(coarse: NDArray[np.float32], window: Window, zoom: NDArray[np.float64]) -> NDArray[Any]:
    """The values at a window's pixels of a map that has `zoom` (y, x) cells to a pixel."""
    top, left = zoom * (window.y0 + 0.5, window.x0 + 0.5) - 0.5
    matrix, flags = np.array([[zoom[1], 0, left], [0, zoom[0], top]]), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(coarse, matrix, window.shape[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE)
