"""`walproof pg` gives no verdict without evidence, and raises no alarm over bad input."""

import io
import json
import os
import signal
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import preloaded
import pytest

RECORDED = '[ -n "$WALPROOF_JOURNAL" ] && '


def only(done):
    [result] = done.results
    return done.returncode, result["outcome"], result.get("cause", "")


def test_a_standby_that_never_runs_passes_only_where_that_is_the_point(walproof):
    chosen = ["--scenario", "streaming-idle", "--scenario", "streaming-other-settings"]
    unsafe = ["--standby-c", "fsync=off", "--standby-c", "max_connections=20"]
    done = walproof("pg", *chosen, *unsafe, "--scenario", "storage-unlogged", "--format", "tap")
    verdicts = [line for line in done.stdout.splitlines() if "ok " in line[:7]]
    assert done.returncode == 3
    assert verdicts == [
        "not ok 1 - storage-unlogged",
        "not ok 2 - streaming-idle",
        "ok 3 - streaming-other-settings",
    ]
    assert done.stdout.count("# NOT-RUN") == 2
    assert "the server refused: FATAL:" in done.stdout


@pytest.mark.parametrize(
    ("scenario", "setting", "cause"),
    [
        ("storage-reads", "shared_buffers=128MB", "no dirty page was evicted; shared_buffers"),
        pytest.param(
            "storage-smaller-pool",
            "shared_buffers=512kB",
            "which -c overrides",
            marks=pytest.mark.deep,
        ),
        pytest.param(
            "storage-failed-wal-fsync",
            "wal_sync_method=open_datasync",
            "made no fsync of pg_wal/",
            marks=pytest.mark.deep,
        ),
    ],
)
def test_a_scenario_whose_target_never_happened_has_no_verdict(walproof, scenario, setting, cause):
    status, outcome, said = only(
        walproof("pg", "--scenario", scenario, "-c", setting, results=True)
    )
    assert (status, outcome) == (3, "inconclusive")
    assert cause in said


def test_a_fault_that_never_fires_and_a_hold_that_is_never_reached_give_no_verdict(
    walproof, altered, public, tmp_path
):
    (tmp_path / "faults.py").write_text(
        "IMAGES = 1\n"
        "def drive(work):\n"
        "    work.transact(4)\n"
        "    work.fail_checkpoint_sync('items')\n"
        "    with work.slow_checkpoint():\n"
        "        work.transact(2)\n"
    )
    build = altered(RECORDED + preloaded.line(public(), preloaded.SYNCING_BY_SYNCFS))
    status, outcome, said = only(
        walproof("pg", "--bin", build, "--scenario", "faults.py", results=True)
    )
    assert (status, outcome) == (3, "inconclusive")
    assert "made no fsync of base/" in said

    assert "never came to the syncs of global/pg_control" in said


@pytest.mark.parametrize(
    ("death", "status", "outcome"),
    [("kill -SEGV $$", 1, "violated"), ('echo "FATAL:  needs pglz" && exit 1', 0, "holds")],
)
def test_only_a_fatal_is_a_refusal_to_recover(walproof, altered, tmp_path, death, status, outcome):
    (tmp_path / "other.py").write_text(
        "IMAGES = 1\nRECOVERY_SETTINGS = {'work_mem': '77kB'}\n"
        "def drive(work):\n    work.transact(4)\n"
    )
    build = altered(f'case "$*" in *77kB*) {death};; esac')
    done = walproof("pg", "--bin", build, "--scenario", "other.py", results=True)
    assert only(done)[:2] == (status, outcome)
    assert done.results[0].get("refusal") == ("FATAL:  needs pglz" if not status else None)


def test_a_refusal_elsewhere_is_not_run(walproof, altered):
    build = altered(RECORDED + 'echo "FATAL:  pool too small" && exit 1')
    status, outcome, said = only(
        walproof("pg", "--bin", build, "--scenario", "storage-reads", results=True)
    )
    assert (status, outcome) == (3, "not-run")
    assert "pool too small" in said


def test_a_query_that_fails_on_a_promoted_standby_is_a_violation(walproof, altered):
    # The last of the rows that were loaded, in the largest table of the user's.
    items = '"$(ls -S "$2"/base/5/16??? | head -1)"'
    spoil = f"dd if=/dev/urandom of={items} bs=512 seek=1590 count=2 conv=notrunc"
    build = altered(f'{RECORDED}[ -e "$2/standby.signal" ] && {spoil}')
    done = walproof("pg", "--bin", build, "--scenario", "streaming-shutdown", results=True)
    status, outcome, said = only(done)
    assert (status, outcome) == (1, "violated")
    assert "a query fails on the promoted standby" in said


def test_a_setting_that_would_be_dropped_is_not(walproof):
    unused = walproof("pg", "--scenario", "storage-reads", "--standby-c", "fsync=off")
    assert (unused.returncode, "none of the chosen scenarios has a standby" in unused.stderr) == (
        2,
        True,
    )
    twice = walproof("pg", "-c", "fsync=off", "-c", "FSYNC=on")
    assert (twice.returncode, "would override -c fsync=off" in twice.stderr) == (2, True)
    wired = walproof("pg", "--scenario", "streaming-idle", "-c", "wal_keep_size=0", results=True)
    assert only(wired) == (
        3,
        "not-run",
        "the scenario needs its own value in place of wal_keep_size=0",
    )


@pytest.mark.parametrize(
    "setting", ["recovery_target=immediate", "recovery_target_lsn=0/1", "promote_trigger_file=/x"]
)
def test_a_setting_that_ends_recovery_is_bad_input(walproof, setting):
    done = walproof("pg", "--standby-c", setting)
    assert (done.returncode, f"--standby-c {setting} is refused" in done.stderr) == (2, True)


def test_a_version_that_is_not_known_gets_no_verdict(walproof, altered):
    done = walproof(
        "pg", "--bin", altered("echo 'postgres (PostgreSQL) 21devel'; exit"), results=True
    )
    assert only(done)[:2] == (3, "not-run")


@pytest.mark.deep
def test_an_image_of_another_version_is_bad_input(walproof):
    arguments = ["-c", "full_page_writes=off", "--scenario", "storage-reads"]
    saved = Path(walproof("pg", *arguments, results=True).results[0]["saved"])
    with tarfile.open(saved / "image.tar.gz") as old:
        members = [(m, old.extractfile(m).read() if m.isreg() else b"") for m in old]
    with tarfile.open(saved / "image.tar.gz", "w:gz", compresslevel=1) as new:
        for member, content in members:
            new.addfile(
                member, io.BytesIO(b"19\n" if member.name == "data/PG_VERSION" else content)
            )
    done = walproof("replay", saved)
    assert (done.returncode, "the image is of PostgreSQL 19" in done.stderr) == (2, True)


def test_a_failure_saved_in_the_first_release_replays(walproof):
    arguments = ["-c", "full_page_writes=off", "--scenario", "storage-reads"]
    saved = Path(walproof("pg", *arguments, results=True).results[0]["saved"])
    record = json.loads((saved / "case.json").read_text())
    released = ("settings", "other_settings", "checksums", "block_size", "ledger", "harmed")
    record = {name: record[name] for name in ("version", "scenario", "bin", "point", "case")}
    record["case"] = {name: record["case"][name] for name in released}
    (saved / "case.json").write_text(json.dumps(record))
    for name in ("reference.tar.gz", "run.json"):
        (saved / name).unlink()
    done = walproof("replay", saved, results=True)
    assert (done.returncode, done.results[0]["property"]) == (1, "NoTornPageServed")


@pytest.mark.deep
def test_the_next_run_clears_what_a_killed_one_left(walproof, public, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(scratch := public()))
    command = [Path(sys.executable).with_name("walproof"), "pg", "--out", tmp_path / "killed"]
    # Workers in processes of their own would clear up by themselves.
    command += ["--jobs", "1"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while not list(scratch.glob("walproof-*/*/data/global/pg_control")):
            assert process.poll() is None
            time.sleep(0.02)
        os.kill(process.pid, signal.SIGKILL)
    [left] = {path.parent for path in scratch.glob("walproof-*/in-use")}
    assert walproof("pg", "-c", "no_such_setting=1").returncode == 2
    assert not left.exists()


def test_without_checksums_a_visibility_map_can_tear(walproof, tmp_path):
    """Debian's release has the fault that f581fa729d fixes from 17 on."""
    (tmp_path / "map.py").write_text(
        "CHECKSUMS = False\nIMAGES = 1\n"
        "def prelude(run):\n"
        "    run('CREATE TABLE t WITH (fillfactor = 10) AS '\n"
        "        'SELECT n, repeat(chr(97), 900) FROM generate_series(1, 2100) n')\n"
        "    run('VACUUM t')\n"
        "    run('CHECKPOINT')\n"
        "def drive(work):\n"
        "    work.run('DELETE FROM t WHERE n IN (1, 2100)')\n"
        "    work.run('CHECKPOINT')\n"
    )
    done = walproof("pg", "--scenario", "map.py", results=True)
    [result] = done.results
    assert (done.returncode, result["property"]) == (0, "TearIsRepairable")
    assert result["known"].startswith("visibility-map-torn")
