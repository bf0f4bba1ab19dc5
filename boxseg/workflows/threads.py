"""Spreading work over the cores with bounded memory."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
_MOST_THREADS = 16  # past this the interpreter lock is the limit and only memory grows; use --devices


def core_count() -> int:
    """This process's share of the cores."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    if os.environ.get("SLURM_STEP_NUM_TASKS", "") == os.environ.get("WORLD_SIZE"):  # srun has shared them out
        return min(_MOST_THREADS, cores, int(os.environ.get("SLURM_CPUS_PER_TASK", 1)))
    return max(1, min(_MOST_THREADS, cores // int(os.environ.get("LOCAL_WORLD_SIZE", 1))))


def map_threads(
    function: Callable[[Item], Result], items: Iterable[Item], load: Callable[[Item], float] = lambda _: 0.0
) -> Iterator[Result]:
    """`map`, in order, on one thread for each core. Items run together while their `load`s sum to at most 1."""
    threads = core_count()
    pending: deque[tuple[Future[Result], float]] = deque()
    with ExitStack() as stack:
        # Whole items side by side use the cores better than parallel operators, and give the same
        # result on any number of cores.
        for name, getter, setter in (
            ("torch", "get_num_threads", "set_num_threads"),
            ("cv2", "getNumThreads", "setNumThreads"),
        ):
            if library := sys.modules.get(name):
                stack.callback(getattr(library, setter), getattr(library, getter)())
                getattr(library, setter)(1)
        pool = ThreadPoolExecutor(threads)
        stack.callback(pool.shutdown, cancel_futures=True)
        for item in items:
            weight = load(item)
            while pending and (len(pending) > 2 * threads or weight + sum(w for _, w in pending) > 1):
                yield pending.popleft()[0].result()
            pending.append((pool.submit(function, item), weight))
        while pending:
            yield pending.popleft()[0].result()
