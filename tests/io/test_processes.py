"""A test run has threads of its own, which rule forking out, so each case is a program."""

import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import boxseg
import fabricate
from boxseg.io.threads import core_count, map_idle, map_threads

pytestmark = pytest.mark.skipif(core_count() < 2 or sys.platform != "linux", reason="needs Linux and two cores")
PREAMBLE = """
import logging, multiprocessing, os, threading, time
from boxseg import BoxsegError
from boxseg.io.processes import map_cores
items = range(600)
def slow(k):
    time.sleep(0.001)
    return k, os.getpid()
"""


def run(code):
    return subprocess.run(
        [sys.executable, "-c", PREAMBLE + code], capture_output=True, text=True, check=True, timeout=60
    ).stdout


def test_results_come_in_order_from_other_processes():
    code = "ks, pids = zip(*map_cores(slow, items)); print(ks == tuple(items), len(set(pids)) > 2)"
    assert run(code).split() == ["True", "True"]


def test_beside_another_thread_nothing_is_forked():
    code = "threading.Thread(target=time.sleep, args=(60,), daemon=True).start()\n"
    assert run(code + "print({pid for _, pid in map_cores(slow, items)} == {os.getpid()})").split() == ["True"]


@pytest.mark.parametrize(
    ("fault", "name"), [("raise BoxsegError(k)", "BoxsegError"), ("os._exit(1)", "ChildProcessError")]
)
def test_warnings_and_faults_reach_the_caller_and_no_child_stays(fault, name):
    code = f"""
logging.getLogger("boxseg").addFilter(lambda record: os.getpid() != parent or print(record.getMessage()))
parent = os.getpid()
def work(k):
    if k == 100: logging.getLogger("boxseg").warning("at %d", k)
    if k == 400: {fault}
    return slow(k)
try: list(map_cores(work, items))
except Exception as error: print(type(error).__name__, multiprocessing.active_children())
"""
    assert run(code).splitlines() == ["at 100", f"{name} []"]


@pytest.mark.parametrize("sign", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_forked_job_that_is_stopped_goes_on_to_the_same_files(sign, tmp_path):
    data, out = fabricate.table(tmp_path, 1500), tmp_path / "out"
    words = ["label", data, "--out", out, "--method", "ellipse"]
    process = subprocess.Popen(fabricate.command(*words), stderr=subprocess.PIPE)
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
    while len(list(out.glob("semantic/*"))) < 20 and process.poll() is None:
        time.sleep(0.002)
    assert children.read_text()
    process.send_signal(sign)
    assert b"Traceback" not in process.communicate(timeout=60)[1]  # the pipe closes when the last child has ended
    assert (process.returncode, fabricate.run(*words).returncode) == (-sign if sign == signal.SIGKILL else 130, 0)
    assert fabricate.files(out) == fabricate.files(boxseg.label(data, tmp_path / "new", method="ellipse").path)


def test_idle_cores_help_with_a_lone_item():
    together = threading.Barrier(2, timeout=20)
    (arrivals,) = map_threads(lambda _: sorted(map_idle(lambda _: together.wait(), range(2))), [None])
    assert arrivals == [0, 1]


def test_a_map_that_is_left_open_holds_up_neither_another_nor_the_exit():
    code = """
first, second = (map_cores(lambda k: (slow(k), bytes(50_000)), items) for _ in range(2))
print([next(each)[0][0] for each in (first, second) for _ in range(5)][-1])
first.close()
"""
    assert run(code).split() == ["4"]


def test_overlapping_jobs_give_the_libraries_their_threads_back():
    code = """
import cv2
from boxseg.io.threads import map_threads
cv2.setNumThreads(2)
first, second = (map_threads(lambda _: cv2.getNumThreads(), range(50)) for _ in range(2))
print({next(first), next(second), *first, *second}, cv2.getNumThreads())
"""
    assert run(code).split() == ["{1}", "2"]
