"""Spreading work over the cores with bounded memory."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
_MOST_THREADS = 16  # past this the interpreter lock is the limit and only memory grows; use --devices
_unfinished: list[None] = []  # one for each item; a list is a counter that threads can share
_worker = threading.local()
_blocks, _blocks_lock, _restore = list[None](), threading.RLock(), ExitStack()


def core_count() -> int:
    """This process's share of the cores."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    if os.environ.get("SLURM_STEP_NUM_TASKS", "") == os.environ.get("WORLD_SIZE"):  # srun has shared them out
        return min(_MOST_THREADS, cores, int(os.environ.get("SLURM_CPUS_PER_TASK", 1)))
    return max(1, min(_MOST_THREADS, cores // int(os.environ.get("LOCAL_WORLD_SIZE", 1))))


@cache
def _blas() -> Any:
    """numpy's. After each small product, its other threads would spin on the cores that our own need."""
    import numpy  # noqa: F401
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(internal_api="openblas")


@contextmanager
def single_threaded() -> Iterator[None]:
    """Whole items side by side use the cores better than parallel operators, and give one result on any machine.

    Blocks may overlap in any order; the libraries get their threads back when the last one ends.
    """
    with _blocks_lock:
        _blocks.append(None)
        _restore.enter_context(_blas().limit(limits=1))
        for name, getter, setter in (
            ("torch", "get_num_threads", "set_num_threads"),
            ("cv2", "getNumThreads", "setNumThreads"),
        ):
            if library := sys.modules.get(name):
                _restore.callback(getattr(library, setter), getattr(library, getter)())
                getattr(library, setter)(1)
    try:
        yield
    finally:
        with _blocks_lock:
            _blocks.pop()
            if not _blocks:
                _restore.close()


def map_threads(
    function: Callable[[Item], Result], items: Iterable[Item], load: Callable[[Item], float] = lambda _: 0.0
) -> Iterator[Result]:
    """`map`, in order, on one thread for each core. Items run together while their `load`s sum to at most 1."""
    with single_threaded():
        yield from _map_on(core_count(), function, items, load)


def map_idle(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """`map` within an item of `map_threads`, helped by the cores that have no item: one image may be the whole job."""
    threads = min(len(items), core_count() - len(_unfinished) + 1) if hasattr(_worker, "is_ours") else 1
    return _map_on(threads, function, items, lambda _: 0.0) if threads > 1 else map(function, items)


def _map_on(
    threads: int, function: Callable[[Item], Result], items: Iterable[Item], load: Callable[[Item], float]
) -> Iterator[Result]:
    pending: deque[tuple[Future[Result], float]] = deque()
    pool = ThreadPoolExecutor(threads, initializer=setattr, initargs=(_worker, "is_ours", True))
    try:
        for item in items:
            weight = load(item)
            while pending and (len(pending) > 2 * threads or weight + sum(w for _, w in pending) > 1):
                yield pending.popleft()[0].result()
            _unfinished.append(None)
            pending.append((future := pool.submit(function, item), weight))
            future.add_done_callback(lambda _: _unfinished.pop())
        while pending:
            yield pending.popleft()[0].result()
    finally:
        pool.shutdown(cancel_futures=True)
