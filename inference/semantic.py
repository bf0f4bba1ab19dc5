"""Class maps from a trained segmenter."""

from pathlib import Path

import torch
from torch import Tensor

from boxseg.core.errors import BoxsegError
from boxseg.core.files import file_digest
from boxseg.core.images import resize_image
from boxseg.core.masks import ClassImage
from boxseg.core.records import Pixels
from boxseg.models.model_file import SemanticModel, load_model, model_path
from boxseg.models.segmenter import Segmenter
from boxseg.ops.decisions import decide
from boxseg.ops.devices import fast_precision, resolve_device


class SemanticPredictor:
    """Loads a run, a checkpoint or a model file. `crf` overrides the recipe's choice."""

    def __init__(self, path: Path, device: str | None = None, crf: bool | None = None) -> None:
        description, weights = load_model(path, "semantic")
        self.device, self.fingerprint = resolve_device(device), file_digest(model_path(path))
        try:
            self.model = model = SemanticModel.described_by(description)
            self.network = Segmenter(model.network, len(model.classes), model.blueprint)
            self.network.load_state_dict(weights)
        except (KeyError, RuntimeError, TypeError) as error:
            raise BoxsegError(f"{path}: its description and its weights do not fit together: {error}") from error
        self.network.to(self.device).eval().requires_grad_(False)
        self.crf = model.crf if (model.predict.crf if crf is None else crf) else None

    @torch.inference_mode()
    def scores(self, image: Pixels) -> Tensor:
        """(classes, h, w) on the network's grid."""
        pixels = torch.tensor(resize_image(image, self.model.network.input_shape(image.shape)), device=self.device)
        with fast_precision(self.device):
            scores = self.network.coarse(pixels[None])[0].float()
            if self.model.predict.flip:
                scores = (scores + self.network.coarse(pixels.flip(1)[None])[0].flip(2)) / 2
        return scores

    def __call__(self, image: Pixels) -> ClassImage:
        """(H, W) class indices for an (H, W, 3) RGB image."""
        return decide(self.scores(image), image, self.crf).cpu().numpy().astype(self.model.classes.dtype)
