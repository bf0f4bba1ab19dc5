"""Spreading short pieces of work over the cores. On threads, Python's lock would let only one of them run."""

import atexit
import ctypes
import gc
import logging
import select
import signal
import socket
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from queue import SimpleQueue
from traceback import format_exc
from typing import Any

from boxseg.io.threads import Item, Result, core_count, map_threads, single_threaded

_FEW = 16  # items for each core; with fewer, timing the first ones alone would leave the other cores idle too long
_WORTH_A_FORK = 0.06  # seconds of work in all
_WORTH_A_THREAD = 1e-3  # seconds for an item
_RUN = 0.02  # seconds of work whose results are sent together
_STOPS = {signal.SIGINT, signal.SIGTERM}
log = logging.getLogger("boxseg")


def map_cores(
    function: Callable[[Item], Result], items: Sequence[Item], load: Callable[[Item], float] = lambda _: 0.0
) -> Iterator[Result]:
    """`map_threads`, but in forked processes where that is safe and pays.

    So `function` must use no GPU, leave its results in files or return them, and return what can be pickled.
    """
    cores = core_count()
    if len(items) < _FEW * cores or cores * max(map(load, items)) > 1:
        yield from map_threads(function, items, load)
        return
    for item in items[:2]:  # the first pays for imports, so the second tells the cost
        start = time.perf_counter()
        with single_threaded():
            result = function(item)
        cost = time.perf_counter() - start
        yield result
    rest = items[2:]
    if cores > 1 and cost * len(rest) > _WORTH_A_FORK and _can_fork():
        length = max(1, min(int(_RUN / cost), len(rest) // (_FEW * cores)))
        yield from _map_forked(function, [rest[k : k + length] for k in range(0, len(rest), length)], cores)
    else:
        yield from (map_threads if cost > _WORTH_A_THREAD else map)(function, rest)


def _can_fork() -> bool:
    """Another thread may hold a lock that a child would wait on for ever. tqdm's holds none that a child takes."""
    from multiprocessing import current_process

    threads = [thread for thread in threading.enumerate() if not type(thread).__module__.startswith("tqdm")]
    return sys.platform == "linux" and len(threads) == 1 and not current_process().daemon


def _map_forked(function: Callable[[Item], Result], runs: Sequence[Sequence[Item]], cores: int) -> Iterator[Result]:
    """Child k takes every `cores`-th run. A full pipe makes it wait, which bounds memory; a shut one ends it."""
    from multiprocessing import get_context

    context, pipes = get_context("fork"), list[Any]()

    def stop() -> None:
        """A shutdown, unlike a close, also holds where a later fork has inherited the pipe."""
        while pipes:
            with pipes.pop() as pipe, socket.fromfd(pipe.fileno(), socket.AF_UNIX, socket.SOCK_STREAM) as same:
                same.shutdown(socket.SHUT_RDWR)

    with single_threaded(), ExitStack() as stack:
        stack.callback(atexit.unregister, stop)
        for rank in range(cores):
            pipe, end = context.Pipe()
            pipes.append(pipe)
            child = context.Process(target=_serve, args=(function, runs[rank::cores], end, pipes))
            held = signal.pthread_sigmask(signal.SIG_BLOCK, _STOPS)  # for good in the child: the parent stops it
            try:
                with end, warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                    child.start()
                stack.callback(child.join)
                stack.callback(stop)
                atexit.register(stop)  # a traceback may keep this generator open, and Python waits for children
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, held)
        for index in range(len(runs)):
            try:
                records, results, error = pipes[index % cores].recv()
            except (EOFError, OSError):
                raise ChildProcessError("a worker process was killed, perhaps for lack of memory") from None
            for record in records:
                log.handle(record)
            yield from results
            if error:
                raise error


def _serve(function: Callable[[Item], Result], runs: Sequence[Sequence[Item]], end: Any, pipes: list[Any]) -> None:
    from logging.handlers import QueueHandler

    ctypes.CDLL(None).prctl(1, signal.SIGKILL)  # PR_SET_PDEATHSIG: it dies with its parent
    gc.freeze()  # collecting would copy the parent's pages
    for pipe in pipes:
        pipe.close()
    records = SimpleQueue[logging.LogRecord]()
    log.handlers, log.propagate = [QueueHandler(records)], False
    (watch := select.poll()).register(end, select.POLLIN)
    with suppress(ConnectionError):
        for run in runs:
            results, failure = [], None
            try:
                for item in run:
                    if watch.poll(0):  # the parent has shut its end
                        return
                    results.append(function(item))
            except Exception as error:
                error.add_note(format_exc())
                failure = error
            end.send(([records.get() for _ in range(records.qsize())], results, failure))
