"""A model with all of its preprocessing as one graph, for runtimes that have no boxseg."""

import io
import logging
import math
import operator
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.export import Dim, ExportedProgram

from boxseg.inference.predictor import Predictor
from boxseg.models.preprocessing import opaque, resize
from boxseg.ops.binned_crf import SIZE, binned_crf
from boxseg.ops.box_crops import crop, paste
from boxseg.ops.resample import resample
from boxseg.structures.errors import BoxsegError

_OUTSIDE = -20.0  # the score beyond an object's box
_IMAGES = "uint8 (batch, height, width, 3): RGB from 0 to 255, of any size. Resizing and normalising are in the graph"


def _whole(images: Tensor) -> Tensor:
    """The corners (4,) of the images, as a tensor that follows their size."""
    width, height = (torch.full((1,), images.shape[axis], dtype=torch.float32) for axis in (2, 1))
    return torch.cat([torch.zeros(2), width, height])


def _view(images: Tensor, shape: tuple[int, int]) -> Tensor:
    """As `resize_image` gives it."""
    return resample(images, _whole(images).expand(images.shape[0], 1, 4), shape)[:, 0].round()


def _as_floor_division(ceiling: Any) -> None:
    """A pool that rounds up gives the size ⌈a / b⌉, which torch's archive lacks; (a + b − 1) // b is the same."""
    size, divisor = ceiling.args[0].args
    with ceiling.graph.inserting_before(ceiling):
        raised = ceiling.graph.call_function(operator.add, (size, divisor - 1))
    raised.meta = {**ceiling.meta, "val": size.meta["val"] + divisor - 1}
    ceiling.target, ceiling.args = operator.floordiv, (raised, divisor)


class Portable(nn.Module):
    """It repeats the predictor's steps, less the dense CRF and tiles, in operators that export."""

    inputs: dict[str, str]
    output: str

    def __init__(self, predictor: Predictor) -> None:
        super().__init__()
        self.network, self.settings = predictor.network, predictor.settings
        for parameter in self.network.parameters():  # torch's archive does not take channels-last weights
            parameter.data = parameter.data.clone(memory_format=torch.contiguous_format)

    def example(self) -> dict[str, tuple[Tensor, dict[int, str]]]:
        """For each input, a value and the names of its free axes."""
        return {"images": (torch.zeros(2, 203, 311, 3, dtype=torch.uint8), {0: "batch", 1: "height", 2: "width"})}

    @contextmanager
    def _explained(self, action: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # the tracer raises many kinds, and runs the user's own network
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            raise BoxsegError(
                f"torch cannot {action} {type(self.network.body).__name__} for images of any size ({cause}); "
                "--format safetensors needs no graph"
            ) from error

    def program(self) -> ExportedProgram:
        example = self.example()
        free = {name: dict.fromkeys(axes, Dim.DYNAMIC) for name, (_, axes) in example.items()}
        with self._explained("export"):
            program = torch.export.export(
                self.eval(), tuple(value for value, _ in example.values()), dynamic_shapes=free
            )
        for node in program.graph.nodes:
            node.meta.pop("stack_trace", None)  # it has the paths of this machine
            if node.target is math.ceil and node.args[0].target is operator.truediv:
                _as_floor_division(node)
        program.graph.eliminate_dead_code()
        program.graph_module.recompile()
        return program

    def as_pt2(self, config: str) -> bytes:
        torch.export.save(self.program(), buffer := io.BytesIO(), extra_files={"config.json": config})
        return buffer.getvalue()

    def as_onnx(self, config: str) -> bytes:
        try:
            import onnxscript  # noqa: F401
        except ImportError as error:
            raise BoxsegError("--format onnx needs boxseg's extra onnx: pip install onnx onnxscript") from error
        for name in ("torch.onnx", "onnxscript", "onnx_ir"):
            logging.getLogger(name).setLevel(logging.ERROR)
        names = {name: axes for name, (_, axes) in self.example().items()}
        with warnings.catch_warnings(action="ignore"):
            program = self.program()
        with warnings.catch_warnings(action="ignore"), self._explained("convert"):
            converted: Any = torch.onnx.export(
                program, input_names=list(names), output_names=["scores"], dynamic_shapes=names, verbose=False
            )
        converted.model.metadata_props["config.json"] = config
        return bytes(converted.model_proto.SerializeToString())


class PortableSemantic(Portable):
    inputs = {"images": _IMAGES}  # noqa: RUF012
    output = "float32 (batch, classes, height, width): the highest score gives the index in `classes`"

    def forward(self, images: Tensor) -> Tensor:
        maps: list[Tensor] = []
        for scale in sorted(self.settings.scales, reverse=True):
            height, width = self.network.settings.input_shape(images.shape[1:3], scale)
            shape = opaque(height, 1), opaque(width, 1)
            scores = self.network.averaged(_view(images, shape), self.settings.flip)
            maps.append(resize(scores, maps[0].shape[2:]) if maps else scores)
        scores = torch.stack(maps).mean(0)
        if self.settings.edges:
            scores = binned_crf(scores, _view(images, (SIZE, SIZE)))
        return F.interpolate(scores, images.shape[1:3], mode="bilinear")


class PortableInstance(Portable):
    inputs = {  # noqa: RUF012
        "images": _IMAGES,
        "boxes": "float32 (batch, boxes, 4): x0, y0, x1, y1 in pixels from 0, the far edge exclusive",
    }
    output = "float32 (batch, boxes, height, width): a box's mask is where its score is above 0"

    def example(self) -> dict[str, tuple[Tensor, dict[int, str]]]:
        return super().example() | {
            "boxes": (torch.tensor([10.0, 20, 90, 80]).repeat(2, 5, 1), {0: "batch", 1: "boxes"})
        }

    def forward(self, images: Tensor, boxes: Tensor) -> Tensor:
        (height, width), count = images.shape[1:3], boxes.shape[1]
        # ONNX Runtime ends the process on an empty batch, so an image with no box gets one that is dropped again.
        spare = _whole(images).expand(boxes.shape[0], 1, 4)
        filled = torch.full((), count, dtype=torch.int64).clamp(min=1).item()
        torch._check(filled >= 1)
        boxes = torch.cat([boxes, spare], 1).index_select(1, torch.arange(filled))
        crops, flat = crop(images, boxes, self.network.settings.image_size).flatten(0, 1), boxes.flatten(0, 1)
        scores = self.network.averaged(crops, self.settings.flip)[:, 0]
        pasted = paste(scores, flat, _whole(images).expand(flat.shape[0], 4), (height, width))
        x0, y0, x1, y1 = flat[..., None, None].unbind(1)
        y, x = torch.arange(height)[:, None] + 0.5, torch.arange(width) + 0.5
        inside = (y >= y0) & (y < y1) & (x >= x0) & (x < x1)
        return torch.unflatten(torch.where(inside, pasted, _OUTSIDE), 0, boxes.shape[:2]).index_select(
            1, torch.arange(count)
        )
