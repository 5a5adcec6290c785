"""--jobs, --shard and --scheduler, with a real Dask cluster on loopback."""

import contextlib
import json
import os
import shutil
import socket
import threading
import time
from multiprocessing import Pipe
from pathlib import Path

import pytest

from walproof import paths
from walproof.bench import dask_cluster
from walproof.executor import child, spread
from walproof.executor.session import Where

CORE = min(os.sched_getaffinity(0))
SHORT = "IMAGES = 1\ndef drive(work):\n    work.transact(4)\n"
# The first worker that takes it, or that worker's process, is killed.
FATAL = """
import os, pathlib, signal
IMAGES = 1
def drive(work):
    once = pathlib.Path(__file__).with_name("killed")
    if {always} or not once.exists():
        once.touch()
        os.kill({victim}, signal.SIGKILL)
    work.transact(4)
"""


def scenarios(folder, **files):
    for name, text in files.items():
        (folder / f"{name}.py").write_text(text)
    return [word for name in files for word in ("--scenario", f"{name}.py")]


def outcomes(done):
    return {result["name"]: result["outcome"] for result in done.results}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with dask_cluster.running(tmp_path_factory.mktemp("dask"), [CORE]) as running:
        yield running


@pytest.mark.deep
def test_a_local_worker_that_keeps_dying_gives_no_verdict(walproof, tmp_path):
    fatal = FATAL.format(always=True, victim="os.getpid()")
    chosen = scenarios(tmp_path, fatal=fatal, talks=SHORT + "    print('hello')\n")
    done = walproof("pg", "--jobs", 2, *chosen, results=True)
    assert (done.returncode, outcomes(done)) == (3, {"fatal": "not-run", "talks": "holds"})
    assert "status -9" in done.results[0]["cause"] and "runs again" in done.stderr


class Sleeps:
    @contextlib.contextmanager
    def open(self, _cancelled, _cores):
        yield time.sleep


def test_a_worker_is_idle_only_from_its_last_answer(monkeypatch):
    monkeypatch.setattr(child, "_MOST_IDLE_SECONDS", 2)
    ours, theirs = Pipe()
    worker = threading.Thread(target=child._serve, args=(theirs, threading.Event()))
    ours.send((Sleeps(), 1))
    ours.send(1.8)
    worker.start()
    with ours:
        assert ours.recv() == (None, None)
        answered = time.monotonic()
        worker.join()
        assert time.monotonic() - answered > 1


class FillsItsDisk:
    @contextlib.contextmanager
    def open(self, _cancelled, _cores):
        def do(task):
            if task:
                raise OSError("the disk is full")
            return "violated"

        yield do


def test_a_workers_trouble_costs_no_verdict_that_was_given():
    answers = {}
    lost = spread.run(FillsItsDisk(), range(3), answers.__setitem__, Where(), jobs=1)
    assert (answers, lost) == ({0: "violated"}, {1: "the disk is full", 2: spread.NO_WORKER})


@pytest.mark.deep
def test_scenario_files_of_one_name_are_not_mixed_up(walproof, tmp_path):
    for folder, text in {"idle": 'EXPECTS = ["eviction"]\n', "plain": ""}.items():
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "x.py").write_text(text + SHORT)
    both = walproof("pg", "--scenario", "idle/x.py", "--scenario", "plain/x.py")
    assert (both.returncode, "are named x" in both.stderr) == (2, True)
    for folder in ("idle", "plain"):
        walproof("pg", "--scenario", f"{folder}/x.py", "-c", "shared_buffers=128MB")
    report = walproof("report", results=True)
    assert [result["outcome"] for result in report.results] == ["inconclusive", "holds"]


@pytest.mark.deep
def test_the_report_says_which_shard_is_missing(walproof, tmp_path):
    chosen = ["--scenario", "streaming-idle", "--scenario", "streaming-plain-client"]
    first = walproof("pg", "--shard", "1/2", *chosen, results=True)
    alone = walproof("report", results=True)
    assert (first.returncode, alone.returncode) == (0, 3)
    assert alone.results[-1]["cause"] == "missing shards of `walproof pg`: 2/2"
    walproof("pg", "--shard", "02/2", *chosen)
    both = walproof("report", results=True)
    assert outcomes(both) == {"streaming-idle": "holds", "streaming-plain-client": "holds"}
    assert both.returncode == 0
    assert walproof("pg", "--shard", "3/2").returncode == 2


@pytest.mark.deep
def test_models_and_saved_failures_come_back(walproof, tmp_path, cluster):
    at = ["--scheduler", cluster.address]
    checked = walproof("check", "dwb-wraparound", *at, results=True)
    assert (checked.returncode, outcomes(checked)) == (0, {"dwb-wraparound": "violated"})
    assert checked.results[0]["timeline"]
    done = walproof("pg", "-c", "fsync=off", *scenarios(tmp_path, short=SHORT), *at, results=True)
    saved = Path(done.results[0]["saved"])
    assert (done.returncode, saved) == (1, tmp_path / "out/failures/short-1")
    assert json.loads(done.stdout)["findings"][0]["saved"] == str(saved)
    assert walproof("replay", saved).returncode == 1
    refused = walproof("pg", "-c", "fsinc=off", *at)
    assert (refused.returncode, "fsinc" in refused.stderr) == (2, True)


@pytest.mark.deep
def test_a_lost_workers_task_runs_again(walproof, tmp_path, cluster):
    cluster.add_workers([max(os.sched_getaffinity(0))])
    chosen = scenarios(tmp_path, fatal=FATAL.format(always=False, victim="os.getppid()"))
    done = walproof("pg", *chosen, "--scheduler", cluster.address, results=True)
    assert (done.returncode, outcomes(done)) == (0, {"fatal": "holds"})
    assert "was lost; its task runs again" in done.stderr


def test_a_worker_with_another_walproof_is_refused(walproof, tmp_path):
    other = tmp_path / "other"
    for folder in (paths.CONFORMANCE, paths.SPECS, paths.MODELS, paths.TRACES):
        shutil.copytree(folder, other / folder.name, ignore=shutil.ignore_patterns("tests"))
    with (other / "conformance/walproof/pg/examine.py").open("a") as changed:
        changed.write("# another version\n")
    with dask_cluster.running(tmp_path, []) as cluster:
        cluster.add_workers([CORE], {"PYTHONPATH": str(other / "conformance")})
        done = walproof("pg", "--scheduler", cluster.address, results=True)
    assert (done.returncode, outcomes(done)) == (3, {"pg": "not-run"})
    assert "refused: it has another version of the harness" in done.results[0]["cause"]


def test_a_scheduler_that_cannot_be_reached_gives_no_verdict(walproof):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        done = walproof("pg", "--scheduler", address, results=True)
    assert (done.returncode, "cannot be reached" in done.results[0]["cause"]) == (3, True)
