"""Object detectors: any of transformers', and torchvision's Mask R-CNN, which also gives masks."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from boxseg.io.files import file_digest
from boxseg.io.images import resize_image
from boxseg.io.run_lengths import Rle, encode
from boxseg.models.pretrained import folder_fingerprint, model_folder, transformers_model
from boxseg.ops.devices import resolve_device, turn_on
from boxseg.structures.class_lists import COCO
from boxseg.structures.errors import BoxsegError
from boxseg.structures.records import Box, ClassMap, Corners, Pixels, fit_box
from boxseg.structures.sizes import shrunk
from boxseg.structures.windows import Window

DEFAULT_DETECTOR = "facebook/detr-resnet-50"
MASK_RCNN = "maskrcnn"
_LONGEST = 1333  # pixels; no detector here looks at more


class Detector(ABC):
    """Finds the boxes of objects in an image. Calls come from several threads."""

    classes: ClassMap
    """Its ids are the network's own labels."""
    fingerprint: str

    def __init__(self, device: str | None) -> None:
        self.device = resolve_device(device)

    @abstractmethod
    def _detect(self, image: Pixels, min_score: float) -> dict[str, Tensor]:
        """`boxes` (N, 4), `labels`, `scores` and perhaps `masks` (N, 1, H, W)."""

    def __call__(self, image: Pixels, min_score: float) -> Iterator[Box]:
        """Best first. A box's label is its index in `classes`."""
        shape = image.shape[:2]
        small = resize_image(image, shrunk(shape, _LONGEST))
        with turn_on(self.device):  # in fp32, since half precision would move boxes by pixels
            found = {key: value.float().cpu() for key, value in self._detect(small, min_score).items()}
        zoom = torch.tensor([shape[1] / small.shape[1], shape[0] / small.shape[0]] * 2)
        labels = {id: index for index, id in enumerate(self.classes.ids, 1)}
        for index in found["scores"].argsort(descending=True, stable=True).tolist():
            corners, fault = fit_box([round(value, 2) for value in (found["boxes"][index] * zoom).tolist()], shape)
            score = round(float(found["scores"][index]), 4)
            label = labels.get(int(found["labels"][index]))
            if label and not fault and score >= min_score:
                mask = _encoded(found["masks"][index, 0], corners, shape) if "masks" in found else None
                yield Box(corners, label, score=score, mask=mask)


def _encoded(probabilities: Tensor, corners: Corners, shape: tuple[int, int]) -> Rle | None:
    """The part of a detector's mask that lies in its box, in an image of that `shape`; None if it is empty."""
    window = Window.of(corners, shape)
    inside = resize_image(probabilities.numpy(), shape)[window.slices] > 0.5
    return encode(inside, window, shape) if inside.any() else None


class TransformersDetector(Detector):
    """Any model that `AutoModelForObjectDetection` loads, by its name on the hub or its folder."""

    def __init__(self, name: str, device: str | None) -> None:
        from transformers import AutoImageProcessor, AutoModelForObjectDetection

        super().__init__(device)
        self.model = transformers_model(AutoModelForObjectDetection, name).to(self.device).eval()
        try:
            self.processor = AutoImageProcessor.from_pretrained(model_folder(name), trust_remote_code=False)
        except (OSError, ValueError) as error:
            raise BoxsegError(f"{name}: has no usable preprocessor_config.json: {error}") from error
        named = {id: text for id, text in sorted(self.model.config.id2label.items()) if text != "N/A"}
        if all(named.get(id) == text for id, text in zip(COCO.ids, COCO.names, strict=True)):
            named = {id: text for id, text in named.items() if id in COCO.ids}  # not those that COCO dropped
        self.classes = ClassMap(tuple(named.values()), tuple(named))
        self.fingerprint = folder_fingerprint(model_folder(name))

    def _detect(self, image: Pixels, min_score: float) -> dict[str, Tensor]:
        inputs = self.processor(
            torch.tensor(image).permute(2, 0, 1), return_tensors="pt", input_data_format="channels_first"
        )
        output = self.model(**inputs.to(self.device))
        (found,) = self.processor.post_process_object_detection(output, min_score, [image.shape[:2]])
        return {key: found[key] for key in ("boxes", "labels", "scores")}


class MaskRcnn(Detector):
    """`maskrcnn_resnet50_fpn`, with torchvision's COCO weights or a file of the same layout."""

    def __init__(self, name: str, device: str | None) -> None:
        from torchvision.models.detection import MaskRCNN
        from torchvision.models.detection.backbone_utils import resnet_fpn_backbone

        super().__init__(device)
        path = mask_rcnn_weights() if name == MASK_RCNN else Path(name)
        network: Any = MaskRCNN(resnet_fpn_backbone(backbone_name="resnet50", weights=None), COCO.ids[-1] + 1)  # type: ignore[operator]
        try:
            network.load_state_dict(torch.load(path, "cpu", weights_only=True))
        except Exception as error:  # torch.load raises many kinds
            raise BoxsegError(f"{path}: not the weights of torchvision's maskrcnn_resnet50_fpn for COCO") from error
        self.network, self.classes, self.fingerprint = network.to(self.device).eval(), COCO, file_digest(path)

    def _detect(self, image: Pixels, min_score: float) -> dict[str, Tensor]:
        (found,) = self.network([torch.tensor(image, device=self.device).permute(2, 0, 1) / 255])
        return {key: value[found["scores"] >= min_score] for key, value in found.items()}


def mask_rcnn_weights() -> Path:
    """The file in torch's cache, downloaded if need be."""
    from torchvision.models.detection import MaskRCNN_ResNet50_FPN_Weights

    weights = MaskRCNN_ResNet50_FPN_Weights.COCO_V1
    path = Path(torch.hub.get_dir(), "checkpoints", weights.url.rpartition("/")[2])
    try:
        if not path.is_file():
            weights.get_state_dict(check_hash=True, weights_only=True)
    except (OSError, RuntimeError) as error:
        raise BoxsegError(
            f"Mask R-CNN's weights cannot be downloaded ({error}); --detector also takes their file"
        ) from error
    return path


def create_detector(name: str, device: str | None) -> Detector:
    """`name` is `maskrcnn` or the file of its weights, or else a transformers model."""
    return (MaskRcnn if name == MASK_RCNN or Path(name).is_file() else TransformersDetector)(name, device)
