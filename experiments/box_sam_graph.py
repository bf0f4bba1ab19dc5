"""Trace the networks of `box-sam` and `box-sam-fast` into the ONNX graphs that run them on a CPU.

python -m boxseg.experiments.box_sam_graph

Run it after any change to a network's code. A graph has no weights, so it serves fine-tuned models too.
"""

import warnings
from typing import Any

import onnx
import onnxscript.optimizer
import torch
from torch import Tensor, nn
from torch.export import Dim

from boxseg.models.networks.prompted import new_network
from boxseg.models.prompted_file import ARCHITECTURES, graph_path, is_quantised
from boxseg.ops.crop_frame import SIZE_STEP


class _QuantisedLinear(nn.Module):
    """Stands for ONNX Runtime's 8-bit product, which quantises its input as it comes."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.levels = nn.Buffer(torch.zeros(linear.weight.T.shape, dtype=torch.int8))
        self.scales = nn.Buffer(torch.ones(linear.out_features))
        self.bias = linear.bias

    def forward(self, x: Tensor) -> Tensor:
        return torch.onnx.ops.symbolic(
            "com.microsoft::DynamicQuantizeMatMul",
            (x, self.levels, self.scales, None, self.bias),
            dtype=x.dtype,
            shape=(*x.shape[:-1], len(self.scales)),
            version=1,
        )


def trace(architecture: str) -> onnx.ModelProto:
    """A graph for one crop of any size, with any number of clicks."""
    network = new_network(architecture)
    for name, layer in list(network.named_modules()):
        if isinstance(layer, nn.Linear) and is_quantised(layer.weight.shape):
            network.set_submodule(name, _QuantisedLinear(layer))
    side = SIZE_STEP * Dim("steps", min=2, max=32)
    warnings.filterwarnings("ignore", "# The axis name")  # height and width share theirs
    program = torch.onnx.export(
        network.eval(),
        (torch.zeros(1, 5 * SIZE_STEP, 5 * SIZE_STEP, 3, dtype=torch.uint8), torch.zeros(1, 3, 3)),
        input_names=["crops", "prompts"],
        output_names=["logits", "quality"],
        dynamic_shapes=({1: side, 2: side}, {1: Dim("points", min=2)}),
        opset_version=20,
        optimize=False,
        verbose=False,
    )
    assert program
    return _without_weights(program.model_proto, names=set(network.state_dict()))


def _without_weights(model: onnx.ModelProto, names: set[str]) -> onnx.ModelProto:
    """The weights are inputs while the graph is simplified, so that none is folded away. Then they are external."""
    weights = [tensor for tensor in model.graph.initializer if tensor.name in names]
    for tensor in weights:
        model.graph.initializer.remove(tensor)
        model.graph.input.append(onnx.helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
    model = onnxscript.optimizer.optimize(model)
    del model.graph.input[2:]
    used = {name for node in model.graph.node for name in node.input}
    for tensor in (tensor for tensor in weights if tensor.name in used):
        stub = model.graph.initializer.add(name=tensor.name, data_type=tensor.data_type, dims=tensor.dims)
        stub.data_location = onnx.TensorProto.EXTERNAL
        stub.external_data.add(key="location", value="given when the graph is loaded")
    graph = model.graph
    parts: list[Any] = [model, graph, *graph.node, *graph.value_info, *graph.input, *graph.output]
    for part in parts:
        part.ClearField("metadata_props")  # they hold paths of the machine that traced the graph
    return model


if __name__ == "__main__":
    for name in ARCHITECTURES:
        graph_path(name).write_bytes(trace(name).SerializeToString())
