"""`box-sam` and `box-sam-fast` on a GPU: the torch network, in batches and in half precision."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import torch

from boxseg.models.networks.prompted import restore_network
from boxseg.models.prompted_file import PromptedModel
from boxseg.ops.crop_frame import CropRequest, CropScores
from boxseg.ops.devices import Batches, fast_precision


class TorchRunner:
    """Crops of one size share a batch."""

    batch = 256
    """Boxes that fill a few batches of each size."""

    def __init__(self, model: PromptedModel, device: torch.device) -> None:
        self.device = device
        self.network = restore_network(model).to(device).eval().requires_grad_(False)
        self.batches = Batches(device, cpu=1, gpu=32)
        self.singly = Batches(device, cpu=1, gpu=1)  # someone who has clicked is waiting for that one mask

    def __call__(self, requests: Sequence[CropRequest]) -> Iterator[CropScores]:
        alike = defaultdict(list)
        for position, request in enumerate(requests):
            alike[request.frame.size, len(request.clicks)].append(position)
        scores: dict[int, CropScores] = {}
        for (_, clicks), positions in alike.items():
            inputs = [(requests[position], requests[position].crop()) for position in positions]  # before our turn
            scores.update(zip(positions, (self.singly if clicks else self.batches).map(self._run, inputs), strict=True))
        return (scores[position] for position in range(len(requests)))

    def _run(self, inputs: Sequence[tuple[CropRequest, np.ndarray]], size: int) -> list[CropScores]:
        # Always a whole batch: with one shape, a box's mask cannot depend on its company.
        padded = [*inputs, *[inputs[-1]] * (size - len(inputs))]
        crops = torch.from_numpy(np.stack([crop for _, crop in padded]))
        prompts = torch.from_numpy(np.stack([request.prompt() for request, _ in padded]))
        with fast_precision(self.device, torch.float16):
            prediction = self.network(crops.to(self.device), prompts.to(self.device))
        logits, qualities = (each[: len(inputs)].float().cpu().numpy() for each in prediction)
        return [
            CropScores(request.frame, own, float(quality))
            for (request, _), own, quality in zip(inputs, logits, qualities, strict=True)
        ]
