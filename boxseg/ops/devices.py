"""Choosing the torch device."""

import logging
import os
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from itertools import chain

import torch

from boxseg.core.errors import BoxsegError
from boxseg.core.threads import Item, Result, map_idle

_GPU_TURNS = threading.BoundedSemaphore(2)  # one thread queues work while another waits for its results


def resolve_device(name: str | None) -> torch.device:
    """`cpu`, `cuda`, `cuda:N` or, for None, the best there is. A rank takes its own GPU, counted from N."""
    if name in (None, "auto"):
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if not re.fullmatch(r"cpu|cuda(:\d+)?", str(name)):
        raise BoxsegError(f"--device must be cpu, cuda or cuda:N, not {name!r}")
    if name == "cpu":
        return torch.device("cpu")
    index = (torch.device(str(name)).index or 0) + int(os.environ.get("LOCAL_RANK", 0))
    if index >= torch.cuda.device_count():
        raise BoxsegError(f"there is no GPU {index}: torch sees {torch.cuda.device_count()}; try --device cpu")
    return torch.device("cuda", index)


def fast_precision(device: torch.device, dtype: torch.dtype = torch.bfloat16) -> torch.autocast:
    """Half precision for inference on a GPU. On most processors it is slower than fp32, so there it is off."""
    on_gpu = device.type == "cuda"
    if on_gpu and not torch.cuda.is_bf16_supported(including_emulation=False):
        dtype = torch.float16
    return torch.autocast(device.type, dtype, enabled=on_gpu)


@contextmanager
def turn_on(device: torch.device) -> Iterator[None]:
    """Inference on `device`. Worker threads take turns on a GPU, so its memory does not grow with their number."""
    with _GPU_TURNS if device.type == "cuda" else nullcontext(), torch.inference_mode():
        try:
            yield
        except torch.OutOfMemoryError as error:
            raise BoxsegError(f"{device} ran out of memory; free some, or use --device cpu") from error


class Batches:
    """Runs work on a device in batches. When a GPU runs out of memory, the batch is halved for the rest of the job."""

    def __init__(self, device: torch.device, cpu: int, gpu: int) -> None:
        self.device, self.size = device, gpu if device.type == "cuda" else cpu

    def map(self, work: Callable[[Sequence[Item], int], Sequence[Result]], items: Sequence[Item]) -> Iterator[Result]:
        """`work` gets the batch size and at most so many items, and gives a result for each."""
        spread = map if self.device.type == "cuda" else map_idle
        parts = [items[start : start + self.size] for start in range(0, len(items), self.size)]
        return chain.from_iterable(spread(lambda part: list(self._shrinking(work, part)), parts))

    def _shrinking(
        self, work: Callable[[Sequence[Item], int], Sequence[Result]], items: Sequence[Item]
    ) -> Iterator[Result]:
        done = 0
        while done < len(items):
            size = self.size
            with turn_on(self.device):
                try:
                    results = work(items[done : done + size], size)
                except torch.OutOfMemoryError:
                    if size == 1:
                        raise
                    self.size = min(self.size, size // 2)
                    logging.getLogger("boxseg").warning(
                        "%s ran out of memory; batches are now of %d", self.device, self.size
                    )
                    continue
            done += size
            yield from results
