"""`walproof pg`, as a user runs it."""

import contextlib
import functools
import json
import os
import signal
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import pytest

from walproof.pg import installation
from walproof.tools import cc

WALPROOF = [sys.executable, "-c", "from walproof.cli import main; main()", "pg"]
EVICTION = ["--scenario", "storage-eviction"]


@pytest.fixture
def public():
    """Makes folders that the server's user can enter, which pytest's own are not."""
    with contextlib.ExitStack() as stack:

        def make():
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
            folder.chmod(0o755)
            return folder

        yield make


@pytest.fixture
def scratch(public, monkeypatch):
    """The command's temporary folder. No file or process may be left in it."""
    folder = public()
    monkeypatch.setenv("TMPDIR", str(folder))
    yield folder
    assert servers_in(folder) == []
    assert list(folder.iterdir()) == []


def servers_in(folder):
    pids = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if bytes(folder) in (process / "cmdline").read_bytes():
                pids.append(int(process.name))
    return pids


@pytest.fixture
def pg(tmp_path, scratch):
    def run(*arguments):
        command = [*WALPROOF, "--out", tmp_path / "out", "--format", "json", *arguments]
        done = subprocess.run(command, capture_output=True, text=True, timeout=900)
        done.results = json.loads(done.stdout)["results"] if done.stdout else []
        return done

    return run


@pytest.fixture
def altered(public):
    """A --bin folder whose postgres is the real one, after a line of shell."""

    def make(line):
        folder, real = public(), installation.locate(None)
        (folder / "initdb").symlink_to(real / "initdb")
        (folder / "postgres").write_text(f'#!/bin/sh\n{line}\nexec {real}/postgres "$@"\n')
        (folder / "postgres").chmod(0o755)
        return folder

    return make


def test_default_settings_hold_whatever_the_environment_names(pg, tmp_path, monkeypatch):
    other = tmp_path / "other-cluster"
    other.mkdir()
    for name in ("PGDATA", "PGHOST", "PGSERVICE", "PGSERVICEFILE"):
        monkeypatch.setenv(name, str(other))
    monkeypatch.setenv("PGOPTIONS", "-c synchronous_commit=off")
    done = pg()
    assert done.returncode == 0, done.stdout + done.stderr
    assert len(done.results) >= 3
    assert {(r["outcome"], r["crash_images"]) for r in done.results} == {("holds", 100)}
    assert "recorded" in done.stderr
    assert list(other.iterdir()) == []


def test_without_full_page_writes_a_torn_page_is_found_and_saved(pg):
    done = pg("-c", "full_page_writes=off", "--seed", "5", *EVICTION)
    [result] = done.results
    assert (done.returncode, result["property"]) == (1, "NoTornPageServed")
    assert "invalid page in block" in result["cause"]
    assert any("writes block" in event["does"] for event in result["timeline"])
    assert result["repeat"] == (
        "walproof pg -c full_page_writes=off --seed 5 --scenario storage-eviction"
    )
    saved = Path(result["saved"])
    account = (saved / "account.txt").read_text()
    assert account.startswith("walproof failure, format 1\n")
    assert "power fails" in account
    assert "invalid page in block" in (saved / "server.log").read_text()
    with tarfile.open(saved / "image.tar.gz") as image:
        assert "data/global/pg_control" in image.getnames()


def test_without_fsync_every_scenario_is_violated(pg):
    done = pg("-c", "fsync=off")
    assert done.returncode == 1
    assert {result["outcome"] for result in done.results} == {"violated"}


SKIPS_XACT_SYNCS = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
int fsync(int fd)
{
    char link[32], path[4096] = "";
    sprintf(link, "/proc/self/fd/%d", fd);
    if (readlink(link, path, sizeof path - 1) > 0 && strstr(path, "/pg_xact/"))
        return 0;
    return ((int (*)(int))dlsym(RTLD_NEXT, "fsync"))(fd);
}
"""


def test_a_server_that_skips_one_kind_of_sync_loses_commits(pg, public, altered):
    source = public() / "skip.c"
    source.write_text(SKIPS_XACT_SYNCS)
    library = source.with_suffix(".so")
    built = cc.build(library.name, [source], flags=["-fPIC"], link=["-shared", "-ldl"])
    library.write_bytes(built.read_bytes())
    library.chmod(0o644)
    folder = altered(f'export LD_PRELOAD="{library} $LD_PRELOAD"')
    done = pg("--bin", folder, "--scenario", "*checkpoints")
    [result] = done.results
    assert done.returncode == 1
    assert result["property"] in ("AckedCommitsSurvive", "RecoveredIsPrefix")
    assert any("pg_xact/" in event["does"] for event in result["timeline"])


def test_a_server_that_escapes_the_recorder_gets_no_verdict(pg, altered):
    done = pg("--bin", altered("unset LD_PRELOAD"), *EVICTION)
    assert done.returncode == 3
    assert "saw no I/O" in done.results[0]["cause"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--bin", "/nonexistent"], "no such folder"),
        (["--bin", "/"], "no program named initdb"),
        (["--scenario", "storage-x*"], "there are storage-checkpoints"),
        (["-c", "fsync"], "NAME=VALUE"),
        (["-c", "Data-Directory=elsewhere"], "outside its throw-away folder"),
        (["-c", "listen_addresses=127.0.0.1"], "off its private socket"),
        (["-c", "archive_command=true"], "is refused"),
        (["-c", "ful_page_writes=off"], 'unrecognized configuration parameter "ful_page_writes"'),
        (["-c", "full.page_writes=off"], 'unrecognized configuration parameter "full.page_writes"'),
        (["-c", "wal_level=minimal"], "max_wal_senders"),
    ],
)
def test_bad_input_names_its_cause(pg, arguments, message):
    done = pg(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


def test_a_build_that_is_too_old_is_refused(pg, altered):
    done = pg("--bin", altered("echo 'postgres (PostgreSQL) 14.9'; exit"))
    assert done.returncode == 2
    assert "needs 15 or later" in done.stderr


@pytest.mark.parametrize(
    ("ending", "after"), [(signal.SIGINT, "recorded"), (signal.SIGTERM, "PostgreSQL")]
)
def test_an_interrupt_leaves_nothing_behind(tmp_path, scratch, ending, after):
    command = [*WALPROOF, "--out", tmp_path]
    # A shell starts its background jobs with SIGINT ignored.
    heed = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=heed) as process:
        assert any(after in line for line in process.stderr)
        while not (pids := servers_in(scratch)):
            assert process.poll() is None
        os.kill(process.pid, ending)
        os.kill(process.pid, ending)
        assert "[3/3]" not in process.stderr.read()
        assert process.wait(120) not in (0, 1, 2)
    rows = Path("/proc/sysvipc/shm").read_text().splitlines()[1:]
    assert not set(pids) & {int(row.split()[4]) for row in rows}
