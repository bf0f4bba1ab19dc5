"""Choosing the torch device."""

import logging
import os
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache
from itertools import chain

import torch

from boxseg.io.threads import Item, Result, map_idle
from boxseg.structures.errors import BoxsegError

_GPU_TURNS = {
    "cuda": threading.BoundedSemaphore(2),  # one thread queues work while another waits for its results
    "mps": threading.BoundedSemaphore(1),  # torch's Metal backend is not safe for threads
}


def resolve_device(name: str | None, takes_mps: bool = False) -> torch.device:
    """`cpu`, `cuda`, `cuda:N` or, for None, the best of those. A rank takes its own GPU, counted from N.

    `takes_mps` says that the work also runs on Apple's GPUs, which are used only when they are asked for.
    """
    if name == "mps":
        if not takes_mps:
            raise BoxsegError("--device mps is for labelling with box-sam and box-sam-fast in one process; use cpu")
        if not torch.backends.mps.is_available():
            raise BoxsegError("there is no Apple GPU that torch can use; try --device cpu")
        return torch.device("mps")
    if name in (None, "auto"):
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if not re.fullmatch(r"cpu|cuda(:\d+)?", str(name)):
        raise BoxsegError(f"--device must be cpu, cuda, cuda:N or mps, not {name!r}")
    if name == "cpu":
        return torch.device("cpu")
    index = (torch.device(str(name)).index or 0) + int(os.environ.get("LOCAL_RANK", 0))
    if index >= torch.cuda.device_count():
        raise BoxsegError(f"there is no GPU {index}: torch sees {torch.cuda.device_count()}; try --device cpu")
    return torch.device("cuda", index)


def fast_precision(device: torch.device, dtype: torch.dtype = torch.bfloat16) -> torch.autocast:
    """Half precision for inference on a GPU. On most processors it is slower than fp32, so there it is off."""
    if device.type == "cuda" and not torch.cuda.is_bf16_supported(including_emulation=False):
        dtype = torch.float16
    return torch.autocast(device.type, dtype, enabled=device.type != "cpu")


@cache
def can_run_triton() -> bool:
    """Windows has no Triton, and most runtime containers lack the C compiler that it needs for its launcher."""
    try:
        from triton.runtime import driver

        driver.active.get_current_device()
    except Exception as error:  # each missing part raises something else
        logging.getLogger("boxseg").warning("Triton cannot run (%s), so its kernels run on the CPU", error)
        return False
    return True


def has_native_bfloat16() -> bool:
    """Whether the processor multiplies bfloat16 itself. Where it does not, bfloat16 is several times slower."""
    return bool(torch.cpu._is_avx512_bf16_supported())


@contextmanager
def turn_on(device: torch.device) -> Iterator[None]:
    """Inference on `device`. Worker threads take turns on a GPU, so its memory does not grow with their number."""
    with _GPU_TURNS.get(device.type, nullcontext()), torch.inference_mode():
        try:
            yield
        except torch.OutOfMemoryError as error:
            raise BoxsegError(f"{device} ran out of memory; free some, or use --device cpu") from error


class Batches:
    """Runs work on a device in batches. When a GPU runs out of memory, the batch is halved for the rest of the job."""

    def __init__(self, device: torch.device, cpu: int, gpu: int) -> None:
        self.device, self.size = device, cpu if device.type == "cpu" else gpu

    def map(self, work: Callable[[Sequence[Item], int], Sequence[Result]], items: Sequence[Item]) -> Iterator[Result]:
        """`work` gets the batch size and at most so many items, and gives a result for each."""
        spread = map_idle if self.device.type == "cpu" else map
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
