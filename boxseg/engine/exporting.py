"""Writing a model to a folder, with a description and perhaps a graph that runs without boxseg."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from torch import nn

from boxseg.engine.data import log
from boxseg.engine.loading import load_predictor
from boxseg.inference.portable import Portable, PortableInstance, PortableSemantic
from boxseg.inference.prompted import PromptedPredictor
from boxseg.io.files import claim, write_bytes, write_text
from boxseg.models.model_file import FILE_NAME, FORMAT_VERSION, ModelCard, model_bytes, read_model
from boxseg.ops.normalise import MEAN, STANDARD_DEVIATION
from boxseg.structures.errors import BoxsegError


def _config(card: ModelCard, portable: Portable) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "task": card.task,
        "classes": card.classes.titles,
        "class_ids": [None, *card.classes.ids],
        "inputs": portable.inputs,
        "outputs": {"scores": portable.output},
        "preprocessing": {"mean": MEAN, "std": STANDARD_DEVIATION, "in_graph": True}
        | {key: getattr(card.network, key) for key in ("image_size", "square")},
        "network": asdict(card.network) | {"encoder": Path(card.network.encoder).name},
        "predict": asdict(card.predict) | {"crf": False},  # what the graph does
    }


def export_model(model: Path, out: Path, format: str, network: nn.Module | None) -> Path:
    """Write the model to the folder `out`, and return the path of the file of that `format`."""
    predictor = load_predictor(model, "cpu", network)
    description, weights = read_model(model, None)
    if isinstance(predictor, PromptedPredictor):
        if format != "safetensors":
            raise BoxsegError(f"{model}: is a {predictor.card.architecture} model, which exports as safetensors only")
        config = {"format_version": FORMAT_VERSION, **predictor.card.describe()}
    else:
        portable = (PortableInstance if predictor.task == "instance" else PortableSemantic)(predictor)
        config = _config(predictor.model, portable)
        if predictor.task == "semantic" and predictor.settings.crf and format != "safetensors":
            log.warning(
                "`predict` refines this model's masks with the dense CRF, which is not in the graph, so outlines will "
                "differ. The graph gives what `predict --crf false` gives"
            )
    if predictor.rendering.record():
        config["rendering"] = predictor.rendering.record()
    text, content = json.dumps(config, indent=1) + "\n", model_bytes(description, weights)
    with claim(out, "model export"):
        if (out / FILE_NAME).exists() and (out / FILE_NAME).read_bytes() != content:
            raise BoxsegError(f"{out}: holds the export of another model; choose another --out, or delete it")
        if format != "safetensors":
            graph = portable.as_onnx(text) if format == "onnx" else portable.as_pt2(text)
        write_bytes(out / FILE_NAME, content)
        write_text(out / "config.json", text)
        if format != "safetensors":
            write_bytes(out / f"model.{format}", graph)
    return out / f"model.{format}"
