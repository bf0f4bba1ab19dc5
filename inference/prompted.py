"""Masks for boxes and clicks, from `box-sam` or `box-sam-fast`."""

import ctypes
import sys
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from boxseg.io.files import PathLike, file_digest
from boxseg.io.supplied import supplied_scene
from boxseg.io.threads import map_idle, map_threads
from boxseg.models.prompted_file import TASK, PromptedModel
from boxseg.ops.crop_frame import MARGIN, POSITIVE, CropFrame, CropRequest, CropScores
from boxseg.ops.drawing import draw_mask
from boxseg.ops.neighbours import Claim, settle
from boxseg.structures.errors import BoxsegError
from boxseg.structures.masks import BoxMask, or_ellipse
from boxseg.structures.records import Boxes, Clicks, Pixels
from boxseg.structures.scene import Scene
from boxseg.structures.windows import Mask, Window

_BOXES_AT_ONCE = 256  # whose logits are in memory together


class _Runner(Protocol):
    batch: int

    def __call__(self, requests: Sequence[CropRequest]) -> Iterator[CropScores]: ...


def _may_have_gpu() -> bool:
    """False if there is certainly none. Asking torch would take longer than labelling a hundred boxes."""
    if "torch" in sys.modules or Path("/dev/kfd").exists():  # the latter is AMD's driver
        return True
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def _runner(model: PromptedModel, device_name: str | None) -> _Runner:
    if device_name not in (None, "auto", "cpu") or (device_name != "cpu" and _may_have_gpu()):
        from boxseg.inference.prompted_torch import TorchRunner
        from boxseg.ops.devices import resolve_device

        if (device := resolve_device(device_name, takes_mps=True)).type != "cpu":
            return TorchRunner(model, device)
    from boxseg.inference.prompted_onnx import OnnxRunner

    return OnnxRunner(model)


def _holding(box: Boxes, clicks: Clicks) -> Boxes:
    """The box, grown to hold the pixels of its positive clicks."""
    pixels = np.floor(clicks[clicks[:, 2] == POSITIVE, :2])
    return np.concatenate([np.vstack([box[:2], pixels]).min(0), np.vstack([box[2:], pixels + 1]).max(0)])


def checked_reach(reach: float) -> float:
    """`reach`, if it lies within what the network sees round a box."""
    if not 0 <= reach <= MARGIN:
        raise BoxsegError(f"reach must be a share of the box from 0 to {MARGIN}, not {reach}")
    return reach


class PromptedPredictor:
    """A `box-sam` or `box-sam-fast` network, ready to run. Calls may come from several threads.

    Args:
        source: A run, a checkpoint or a model file.
        device: `cpu`, `cuda`, `cuda:N` or `mps`; by default a GPU if there is one.
        architecture: If given, `source` must be of it.
        reach: The share of its box by which a mask may pass each side, from 0 to 0.125. It is for boxes that cut
            their objects.

    Example:
        >>> masks = PromptedPredictor("run", reach=0.1)(image, [[76, 17, 482, 390]])  # (1, H, W)
    """

    task = TASK

    def __init__(
        self, source: PathLike, device: str | None = None, architecture: str | None = None, reach: float = 0.0
    ) -> None:
        self.reach = checked_reach(reach)
        model = PromptedModel.read(source, architecture)
        self.card, self.fingerprint = model.card, file_digest(model.path)
        self.rendering = model.rendering
        self.runner = _runner(model, device)

    def __call__(self, image: ArrayLike, boxes: ArrayLike, clicks: Sequence[ArrayLike] | None = None) -> Mask:
        """(N, H, W) booleans for an RGB image, (N, 4) boxes and their clicks, as `boxseg.segment` takes them."""
        scene = supplied_scene(image, boxes, clicks, self.rendering)
        ((masks,),) = map_threads(self.masks, [[scene]])
        return scene.stacked(masks)

    def masks(self, scenes: Sequence[Scene]) -> list[list[BoxMask]]:
        """A mask for each box of each scene; only clicks can empty it."""
        requests = [
            self._request(scene.image, box, scene.clicks[index] if scene.clicks else np.zeros((0, 3)))
            for scene in scenes
            for index, box in enumerate(scene.boxes)
        ]
        claims = self._claims(requests)
        return [settle(list(islice(claims, len(scene.boxes)))) for scene in scenes]

    def _request(self, image: Pixels, box: Boxes, clicks: Clicks) -> CropRequest:
        if len(clicks):
            if not self.card.takes_clicks:
                raise BoxsegError(f"{self.card.architecture} takes no clicks; box-sam does")
            box = _holding(box, clicks)
        return CropRequest(image, CropFrame.around(box, self.card.sizes.for_box(box)), clicks)

    def _claims(self, requests: Sequence[CropRequest]) -> Iterator[Claim]:
        for start in range(0, len(requests), _BOXES_AT_ONCE):
            part = requests[start : start + _BOXES_AT_ONCE]
            yield from list(map_idle(self._claim, list(zip(part, self.runner(part), strict=True))))

    def _claim(self, answered: tuple[CropRequest, CropScores]) -> Claim:
        request, scores = answered
        window = Window.of(request.frame.box, request.image.shape).grown(self.reach, request.image.shape)
        foreground = draw_mask(scores, request.image, window, request.clicks)
        mask, clicked = BoxMask(window, foreground, quality=scores.quality), len(request.clicks) > 0
        return Claim(mask if clicked else or_ellipse(mask), scores.reduced(), clicked)
