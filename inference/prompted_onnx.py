"""`box-sam` and `box-sam-fast` on a CPU: ONNX Runtime with 8-bit matrix products. It loads no torch."""

from collections.abc import Iterator, Sequence

import numpy as np
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import Fail

from boxseg.io.threads import map_idle
from boxseg.models.prompted_file import PromptedModel, graph_path, quantised
from boxseg.ops.crop_frame import CropRequest, CropScores
from boxseg.structures.errors import BoxsegError


class OnnxRunner:
    """Runs one crop at a time on the calling thread.

    The 8-bit products take their scale from their whole input, so in a batch a mask would depend on its company.
    """

    batch = 1

    def __init__(self, model: PromptedModel) -> None:
        # `import boxseg` turns ONNX Runtime's telemetry off. This is for a program that had imported it before.
        onnxruntime.disable_telemetry_events()
        weights = {
            name: values if values.dtype == np.int8 else values.astype(np.float32)
            for name, values in quantised(model.weights).items()
            if not name.endswith("num_batches_tracked")
        }
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4  # errors are raised, so they need not be printed too
        values = [onnxruntime.OrtValue.ortvalue_from_numpy(array) for array in weights.values()]
        options.add_external_initializers(list(weights), values)
        graph = graph_path(model.card.architecture).read_bytes()
        try:
            self.session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        except Fail as error:
            raise BoxsegError(f"{model.path}: its description and its weights do not fit together: {error}") from error

    def __call__(self, requests: Sequence[CropRequest]) -> Iterator[CropScores]:
        return map_idle(self._run, requests)

    def _run(self, request: CropRequest) -> CropScores:
        logits, quality = self.session.run(None, {"crops": request.crop()[None], "prompts": request.prompt()[None]})
        return CropScores(request.frame, logits[0], float(quality[0]))
