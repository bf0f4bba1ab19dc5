"""The processes that share a job.

Every rank runs the whole workflow, and each step knows its rank. `--devices N` starts the ranks as
`torchrun` would, so one code path serves it, `torchrun` and SLURM.
"""

import atexit
import functools
import logging
import os
import pickle
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from boxseg.io.threads import core_count
from boxseg.structures.errors import BoxsegError

P = ParamSpec("P")
T = TypeVar("T")
log = logging.getLogger("boxseg")
_PATIENCE = timedelta(days=7)  # ranks wait for each other's labelling; a dead rank is noticed at once


@dataclass(frozen=True)
class Team:
    rank: int = 0
    size: int = 1

    def gather(self, value: T) -> list[T]:
        """Every rank's value, on every rank."""
        if self.size == 1:
            return [value]
        import torch.distributed

        pickles = [b""] * self.size
        torch.distributed.all_gather_object(pickles, _pickled(value), group=_patient_group())
        return [pickle.loads(each) for each in pickles]

    def on_rank_zero(self, step: Callable[[], T]) -> T:
        """Run `step` on rank 0 alone. Every rank gets its result, or raises its error."""
        outcome: T | BoxsegError | None
        try:
            outcome = step() if self.rank == 0 else None
        except BoxsegError as error:
            outcome = error
        outcome = self.gather(outcome)[0]
        if isinstance(outcome, BoxsegError):
            raise outcome
        return outcome  # type: ignore[return-value]

    @contextmanager
    def holding(self, resource: AbstractContextManager[None]) -> Iterator[None]:
        """Rank 0 enters `resource` on behalf of all."""
        with ExitStack() as stack:
            self.on_rank_zero(lambda: stack.enter_context(resource))
            yield


def _pickled(value: object) -> bytes:
    """For another rank. Classes and functions of a script or a notebook, which it cannot import, travel whole."""
    import cloudpickle

    try:
        return bytes(cloudpickle.dumps(value))
    except Exception as error:  # pickling raises many kinds
        raise BoxsegError(
            f"an argument cannot be sent to the other devices' processes ({error}); give its class path in place of "
            "the object, or have it open files, locks and sessions only when it starts work"
        ) from error


def _launched() -> bool:
    """Whether this process is one of several ranks already."""
    # A batch script or an allocation's shell has SLURM_NTASKS too, but it is one process until it calls srun.
    is_task = "SLURM_PROCID" in os.environ and os.environ.get("ENVIRONMENT") != "BATCH"
    is_task &= os.environ.get("SLURM_JOB_NAME") not in ("bash", "interactive")
    slurm = os.environ.get("SLURM_STEP_NUM_TASKS") or (is_task and os.environ.get("SLURM_NTASKS"))
    return int(os.environ.get("WORLD_SIZE") or slurm or 1) > 1


@functools.cache
def join_team(device: str | None) -> Team:
    if not _launched():
        return Team()
    import torch.distributed
    from lightning_fabric.plugins.environments.slurm import SLURMEnvironment

    from boxseg.ops.devices import resolve_device

    if "WORLD_SIZE" not in os.environ:
        # Lightning insists on --ntasks-per-node; --ntasks serves as well where the nodes have equal shares.
        local = int(os.environ["SLURM_NTASKS"]) // int(os.environ.get("SLURM_NNODES", 1))
        os.environ.setdefault("SLURM_NTASKS_PER_NODE", str(local))
        slurm = SLURMEnvironment()
        os.environ.update(
            MASTER_ADDR=slurm.main_address,
            MASTER_PORT=str(slurm.main_port),
            WORLD_SIZE=str(slurm.world_size()),
            RANK=str(slurm.global_rank()),
            LOCAL_RANK=str(slurm.local_rank()),
            GROUP_RANK=str(slurm.node_rank()),
            LOCAL_WORLD_SIZE=str(local),
        )
    own = resolve_device(device)
    if own.type == "cuda":
        torch.cuda.set_device(own)
    if not torch.distributed.is_initialized():
        torch.distributed.init_process_group("nccl" if own.type == "cuda" else "gloo")
    _patient_group()  # all ranks must make it together
    atexit.register(_leave_team)
    if rank := torch.distributed.get_rank():
        log.setLevel(logging.ERROR)
    return Team(rank=rank, size=torch.distributed.get_world_size())


@functools.cache
def _patient_group() -> Any:
    """The process group in which ranks wait for each other. Only this cache holds it, so that it can be freed."""
    import torch.distributed

    return torch.distributed.new_group(backend="gloo", timeout=_PATIENCE)


def _leave_team() -> None:
    """End the waiting group's threads: one that frees a tensor while Python shuts down aborts the process.

    The default group is left alone, since it may be the caller's, and ending NCCL's can wait for other ranks.
    """
    import torch.distributed

    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group(_patient_group())
    _patient_group.cache_clear()


def on_devices(workflow: Callable[P, T]) -> Callable[P, T]:
    """With `devices=N`, run the workflow in N processes and return rank 0's result."""

    @functools.wraps(workflow)
    def run(*args: P.args, **kwargs: P.kwargs) -> T:
        devices: Any = kwargs.get("devices", 1)
        if not isinstance(devices, int) or devices < 1:
            raise BoxsegError(f"--devices must be 1 or more, not {devices!r}")
        if devices == 1 or _launched():
            return workflow(*args, **kwargs)
        result: T = _launch(functools.partial(run, *args, **kwargs), devices)
        return result

    return run


def _launch(job: Callable[[], Any], size: int) -> Any:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    shared = {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": port,
        "WORLD_SIZE": size,
        "LOCAL_WORLD_SIZE": size,
        "GROUP_RANK": 0,
    }
    shared["OMP_NUM_THREADS"] = max(1, core_count() // size)
    if sys.platform == "linux":
        shared["GLOO_SOCKET_IFNAME"] = "lo"
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        Path(folder, "job").write_bytes(pickle.dumps((sys.path, log.getEffectiveLevel(), _pickled(job))))
        ranks = []
        for rank in range(size):
            own = {key: str(value) for key, value in {**shared, "RANK": rank, "LOCAL_RANK": rank}.items()}
            command = [sys.executable, "-P", "-c", f"import {__name__} as team; team._serve()", folder]
            ranks.append(stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, env=os.environ | own)))
            stack.callback(ranks[-1].kill)
        while None in (codes := [process.poll() for process in ranks]) and not any(codes):
            time.sleep(0.05)
        outcomes = [pickle.loads(path.read_bytes()) for path in sorted(Path(folder).glob("rank-*"))]
    for outcome in outcomes:
        if isinstance(outcome, Exception):
            raise outcome
    if any(codes):
        raise ChildProcessError(f"a rank failed, so the job was stopped (exit statuses {codes})")
    return outcomes[0]


def _serve() -> None:
    """The body of a rank that `_launch` started."""
    from boxseg.io.files import atomic

    def follow_parent() -> None:
        os.read(0, 1)  # returns when the parent is gone
        os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()
    folder = Path(sys.argv[1])
    sys.path[:], level, job = pickle.loads((folder / "job").read_bytes())  # the job may need the caller's modules
    log.addHandler(logging.StreamHandler())
    log.setLevel(level)
    try:
        outcome = pickle.loads(job)()
    except (BoxsegError, OSError) as error:
        outcome = error
    except KeyboardInterrupt:
        sys.exit(130)
    with atomic(folder / f"rank-{os.environ['RANK']}") as path:
        path.write_bytes(_pickled(outcome))
    sys.exit(isinstance(outcome, Exception))
