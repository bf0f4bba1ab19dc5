"""Each long command is killed at 20 random moments, with one process and with two, and run again."""

import multiprocessing
import os
import random
import socket
import sys
import time
from contextlib import suppress
from multiprocessing.process import BaseProcess
from pathlib import Path

import boxseg
from boxseg.cli import main as command
from boxseg.experiments.benchmarks.harness import OUT, fresh, show
from boxseg.experiments.benchmarks.workloads import workload
from boxseg.store.label_folder import LabelFolder
from boxseg.store.records import ImageRecord

KILLS = 20
# Processes start with the libraries loaded, so that the kills fall into the work and not into the imports.
_PRELOAD = [
    "boxseg.engine.rounds",
    "boxseg.engine.predicting",
    "boxseg.engine.partitioning",
    "boxseg.models.networks.smp",
]
_CONTEXT = multiprocessing.get_context("forkserver")


def _rank(words: list[str], environment: dict[str, str]) -> None:
    os.environ.update(environment)
    os.dup2(log := os.open(OUT / "kills.log", os.O_WRONLY | os.O_CREAT | os.O_APPEND), 1)
    os.dup2(log, 2)
    sys.exit(command(words))


def _run(words: list[object], ranks: int, seconds: float | None = None) -> bool:
    """Whether the job ended well by itself. Of two ranks, one is killed, and the other must end on its own."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        team = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": probe.getsockname()[1], "GLOO_SOCKET_IFNAME": "lo"}
    processes: list[BaseProcess] = []
    for rank in range(ranks):
        own = team | {"WORLD_SIZE": ranks, "LOCAL_WORLD_SIZE": ranks, "GROUP_RANK": 0, "RANK": rank, "LOCAL_RANK": rank}
        environment = {key: str(value) for key, value in own.items() if ranks > 1}
        processes.append(_CONTEXT.Process(target=_rank, args=([*map(str, words), "--device", "cpu"], environment)))
        processes[-1].start()
    victim = random.choice(processes)
    victim.join(seconds)
    if killed := victim.is_alive():
        victim.kill()
    for process in processes:
        process.join(10 if killed else None)
        process.kill()  # one that still waits for its partner to join; a launcher would end it
        process.join()
    if not killed and any(process.exitcode for process in processes):
        sys.exit(f"{words[0]} failed after a kill; see {OUT / 'kills.log'}")
    return not killed


def _contents(folder: Path) -> tuple[dict[Path, bytes], list[ImageRecord]]:
    """The files and the records. The database's own bytes hold the files' times, which always differ."""
    files = (path for path in folder.rglob("*") if path.is_file() and path.suffix not in (".lock", ".sqlite"))
    contents = {path.relative_to(folder): path.read_bytes() for path in files}
    return contents, [state.image for state in LabelFolder(folder).states()]


def _survive(words: list[object], ranks: int) -> None:
    _run([*words, "--out", fresh("kills-warm")], ranks)
    start = time.perf_counter()
    _run([*words, "--out", expected := fresh(f"kills-{words[0]}")], ranks)
    duration, kills, jobs, sound = time.perf_counter() - start, 0, 0, 0
    while kills < KILLS:
        out = fresh("kills-out")
        while not _run([*words, "--out", out], ranks, random.uniform(0.05, 0.8) * duration if kills < KILLS else None):
            kills += 1
            with suppress(boxseg.BoxsegError):  # a folder is either refused or whole
                assert words[0] == "train" or LabelFolder(out).manifest == LabelFolder(expected).manifest
        jobs += 1
        if words[0] == "train":
            sound += bool(boxseg.load(out)) and not list(out.rglob("*.partial"))
        else:
            sound += _contents(out) == _contents(expected)
    show(words[0], ranks, kills, jobs, sound)


def main() -> None:
    random.seed(0)
    _CONTEXT.set_forkserver_preload(_PRELOAD)
    data, few = workload(24, 200), workload(8, 200)
    tiny = [
        "--config",
        "demo",
        "--rounds",
        2,
        "--trainer.max_steps",
        20,
        "--model.image_size",
        64,
        "--data.holdout",
        0.2,
    ]
    show("command", "processes", "kills", "jobs finished", "of them sound")
    for words in (
        ["label", data],
        ["train", few, *tiny],
        ["predict", OUT / "kills-train", data, "--scales", "1,3"],
        ["panoptic", few, "--detections", "input"],
    ):
        for ranks in (1, 2):
            _survive(list(words), ranks)
    _survive(["label", workload(1000, 128), "--method", "ellipse"], 1)  # in forked workers
