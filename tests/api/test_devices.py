"""Two CPU processes stand in for two GPUs."""

import os
import socket
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file

import boxseg
import fabricate
from fabricate import TINY, files

SETTINGS = TINY | {"model.dropout": 0, "optimiser.name": "sgd"}


def test_two_processes_label_as_one_does(voc, tmp_path):
    one, two = (boxseg.label(voc, tmp_path / str(n), device="cpu", devices=n) for n in (1, 2))
    assert (two.written, files(two.path)) == (11, files(one.path))


def test_predict_under_slurm_equals_one_process(trained, voc, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    slurm = {"NTASKS": 2, "NNODES": 1, "NODEID": 0, "NODELIST": "127.0.0.1", "JOB_NAME": "job", "JOB_ID": 1}
    ranks = [
        subprocess.Popen(
            fabricate.command("predict", trained.path, voc, "--out", tmp_path / "2", "--device", "cpu"),
            env=os.environ
            | {f"SLURM_{key}": str(value) for key, value in (slurm | {"PROCID": rank, "LOCALID": rank}).items()}
            | {"MASTER_PORT": str(port), "GLOO_SOCKET_IFNAME": "lo"},
            stdout=subprocess.PIPE,
        )
        for rank in range(2)
    ]
    assert [bool(rank.communicate(timeout=200)[0]) for rank in ranks] == [True, False]
    assert files(tmp_path / "2") == files(boxseg.predict(trained, voc, tmp_path / "1", device="cpu").path)


def test_rounds_under_torchrun_learn_and_score_as_one_process_does(voc, tmp_path):
    """The three validation images do not divide between the ranks."""
    options = [
        "--config",
        "demo",
        "--labels",
        "box-i",
        "--rounds",
        "2",
        "--device",
        "cpu",
        *fabricate.as_options(SETTINGS),
    ]
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr",
        "127.0.0.1",
        "--nproc-per-node",
        "2",
    ]
    subprocess.run(
        [*launcher, "-m", "boxseg", "train", voc, "--out", tmp_path / "2", *options], check=True, timeout=300
    )
    one, two = (
        boxseg.train(voc, tmp_path / n, config="demo", labels="box-i", rounds=2, device="cpu", settings=SETTINGS)
        for n in "12"
    )
    assert two.rounds[0] == pytest.approx(one.rounds[0], abs=1e-3)
    torch.testing.assert_close(
        *(load_file(run.path / "round-2/model.safetensors") for run in (one, two)), atol=1e-3, rtol=0
    )


def test_a_rank_that_fails_ends_the_job(voc, tmp_path):
    labels = boxseg.label(voc, tmp_path / "labels", method="box").path
    (labels / "semantic/im3.png").write_text("damaged")
    options = [
        "--config",
        "demo",
        "--labels",
        labels,
        "--device",
        "cpu",
        "--trainer.devices",
        "2",
        *fabricate.as_options(TINY),
    ]
    result = fabricate.run("train", voc, "--out", tmp_path / "run", *options)
    assert result.returncode == 2
    assert "im3.png" in result.stderr.splitlines()[-1]


COUNT_THREADS = """
import atexit, os, pathlib, sys
import torch.distributed
from boxseg.engine.team import join_team

def count():
    return sum("gloo" in path.read_text() for path in pathlib.Path("/proc/self/task").glob("*/comm"))

counts = []
atexit.register(lambda: pathlib.Path(sys.argv[1], os.environ["RANK"]).write_text(f"{counts[0]} {count()}"))
team = join_team("cpu")
team.gather(1)
counts.append(count())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_rank_ends_its_waiting_threads_before_python_shuts_down(tmp_path):
    (tmp_path / "rank.py").write_text(COUNT_THREADS)
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
    subprocess.run([*launcher, "--nproc-per-node", "2", tmp_path / "rank.py", tmp_path], check=True, timeout=120)
    for rank in "01":
        working, at_exit = map(int, (tmp_path / rank).read_text().split())
        assert at_exit < working
