"""walproof leaves nothing behind, keeps within memory, and copes with the machine's settings."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from walproof import paths
from walproof.models import manifest
from walproof.tools import cc, jars

WALPROOF = Path(sys.executable).with_name("walproof")
IO_TRACE = paths.TRACES / "io-dwb-wraparound.ndjson"


def tlcs_under(folder):
    """The ids of the TLCs whose scratch files are there."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            command = (process / "cmdline").read_bytes()
            if b"tlc2.TLC" in command and bytes(folder) in command:
                found.append(int(process.name))
    return found


def soon(condition):
    limit = time.monotonic() + 60
    while not condition() and time.monotonic() < limit:
        time.sleep(0.05)
    return condition()


def start(tmp_path, *arguments):
    (tmp_path / "scratch").mkdir()
    return subprocess.Popen(
        [WALPROOF, *arguments],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(tmp_path / "scratch")},
        stdout=subprocess.PIPE,
    )


def test_a_killed_walproof_leaves_no_tlc_and_no_scratch_files(tmp_path):
    scratch = tmp_path / "scratch"
    with start(tmp_path, "check", "storage-deep-double-writes") as child:
        began = soon(lambda: list(scratch.glob("*/MCStorage.tla")) and tlcs_under(scratch))
        child.kill()
    try:
        assert began and soon(lambda: not tlcs_under(scratch) and not list(scratch.iterdir()))
    finally:
        for left in tlcs_under(scratch):
            os.kill(left, signal.SIGKILL)


@pytest.mark.deep
def test_traces_with_many_headers_take_one_tlc_at_a_time(tmp_path):
    header, rest = (
        (paths.TRACES / "replication-unpatched-failover.ndjson").read_text().split("\n", 1)
    )
    names = ["a", "b", "c", "d"]
    for name, slots in zip(names, [[], ["standby"], ["receivewal"], []], strict=True):
        changed = json.loads(header) | {"constants": {"Slots": slots}}
        (tmp_path / name).write_text(f"{json.dumps(changed)}\n{rest}")
    seen = []
    with start(tmp_path, "trace", "check", *names, "--format", "json") as child:
        while child.poll() is None:
            seen.append(tlcs_under(tmp_path / "scratch"))
            time.sleep(0.05)
        results = json.load(child.stdout)["results"]
    assert [(r["name"], r["outcome"]) for r in results] == [(name, "holds") for name in names]
    assert max(map(len, seen)) == 1


@pytest.mark.parametrize("style", ["text", "json"])
def test_showing_a_long_trace_takes_no_more_memory_than_a_short_one(tmp_path, style):
    header, init, *steps, _ = IO_TRACE.read_text().splitlines()

    def peak_kb(times):
        end = json.dumps({"end": len(steps) * times})
        (tmp_path / "t").write_text("\n".join([header, init, *steps * times, end]))
        # A child's ru_maxrss would begin at that of pytest.
        weigh = "atexit.register(lambda: print(open('/proc/self/status').read(), file=sys.stderr))"
        program = f"import atexit, sys; {weigh}; from walproof.cli import main; main()"
        command = [
            sys.executable,
            "-c",
            program,
            "trace",
            "show",
            tmp_path / "t",
            "--format",
            style,
        ]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        said = done.stdout
        told = json.loads(said)["results"][0]["timeline"] if style == "json" else said.splitlines()
        assert len(told) == len(steps) * times
        return int(done.stderr.partition("VmHWM:")[2].split()[0])

    assert peak_kb(15_000 // len(steps)) < peak_kb(1) + 4000


def test_nothing_is_shown_of_a_trace_that_is_cut_off(walproof, tmp_path):
    (tmp_path / "t").write_text("\n".join(IO_TRACE.read_text().splitlines()[:-1]))
    done = walproof("trace", "show", "t")
    assert (done.returncode, done.stdout) == (2, "")


def test_a_file_name_need_not_be_utf8(walproof, tmp_path):
    name = os.fsdecode(b"caf\xe9.ndjson")
    shutil.copy(IO_TRACE, tmp_path / name)
    for status, command in [(1, ["trace", "check", name]), (0, ["trace", "show", name])]:
        done = walproof(*command, results=True)
        assert (done.returncode, done.results[0]["name"]) == (status, r"caf\xe9.ndjson")
    assert r"caf\xe9" in walproof("report", "--format", "tap").stdout
    assert r"caf\xe9" in (tmp_path / "out" / "report.html").read_text()


@pytest.mark.parametrize(
    ("name", "status", "said"),
    [("modèles", 0, "HOLDS"), (os.fsdecode(b"mod\xe8les"), 3, "not UTF-8"), ("a:b", 3, "`:`")],
    ids=["accented", "latin-1", "colon"],
)
def test_java_gets_a_path_in_the_c_locale_or_the_cause_is_named(
    walproof, tmp_path, monkeypatch, name, status, said
):
    folder = shutil.copytree(paths.MODELS / "disk", tmp_path / name)
    (folder / "m.cfg").write_text(manifest.shipped("disk", "disk-sectors").config)
    (folder / "Mine.tla").write_text("---- MODULE Mine ----\nEXTENDS Inner\n====\n")
    (folder / "Inner.tla").write_text("---- MODULE Inner ----\nEXTENDS MCDisk\n====\n")
    entry = '[[model]]\nname = "m"\npurpose = "A test."\nexpected = "holds"\n'
    (folder / "manifest.toml").write_text(f'version = 1\nmodule = "Mine"\n{entry}')
    monkeypatch.setenv("LC_ALL", "C")
    done = walproof("check", "--models", name)
    assert done.returncode == status and said in done.stdout


@pytest.mark.parametrize("existing", ["", ".cache/walproof/jars"])
def test_a_read_only_home_is_named_with_its_remedy(tmp_path, existing):
    folder = tmp_path / "home" / existing
    folder.mkdir(parents=True)
    folder.chmod(0o555)
    environment = os.environ | {"HOME": str(tmp_path / "home"), "XDG_CACHE_HOME": ""}
    # Root would write there all the same.
    as_user = [] if os.geteuid() else ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-all"]
    command = [*as_user, WALPROOF, "check", "disk-sectors"]
    done = subprocess.run(command, capture_output=True, text=True, env=environment, cwd=tmp_path)
    assert done.returncode == 3 and f"cannot write to the cache {folder}" in done.stdout
    assert "set XDG_CACHE_HOME" in done.stdout


@pytest.mark.deep
def test_an_emptied_recorder_is_built_again(walproof, tmp_path, monkeypatch):
    kept = {name: paths.cache(name) for name in ("jars", "classes", "class-data")}
    jars.fetch(jars.TLC)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    recorder = cc.preload_library(paths.CONFORMANCE / "recorder")
    for name, folder in kept.items():
        (tmp_path / "walproof" / name).symlink_to(folder)
    size = recorder.stat().st_size
    for file in (recorder, next(paths.cache("objects").glob("*/*.o"))):
        file.write_bytes(b"")
    assert walproof("pg", "--scenario", "storage-reads").returncode == 0
    assert recorder.stat().st_size == size
