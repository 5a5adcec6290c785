"""`walproof pg`, as a user runs it."""

import contextlib
import functools
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tarfile
from pathlib import Path

import preloaded
import pytest

from walproof.cluster import installation
from walproof.pg import catalogue
from walproof.pg.outcome import known

WALPROOF = [sys.executable, "-c", "from walproof.cli import main; main()"]
EVICTION = ["--scenario", "storage-eviction"]
ONE_OF_EACH_KIND = [
    "storage-backup",
    "storage-failed-wal-fsync",
    "storage-full-disk",
    "storage-online-settings",
    "storage-stalled-wal",
    "storage-unlogged",
    "streaming-archive",
    "streaming-promotion",
]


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
    def run(*arguments, command="pg"):
        words = [*WALPROOF, command, "--out", tmp_path / "out", "--format", "json", *arguments]
        done = subprocess.run(words, capture_output=True, text=True, timeout=900)
        done.output = json.loads(done.stdout or "{}")
        done.results = done.output.get("results", [])
        return done

    return run


def test_default_settings_hold_whatever_the_environment_names(pg, tmp_path, monkeypatch):
    other = tmp_path / "other-cluster"
    other.mkdir()
    for name in ("PGDATA", "PGHOST", "PGSERVICE", "PGSERVICEFILE"):
        monkeypatch.setenv(name, str(other))
    monkeypatch.setenv("PGOPTIONS", "-c synchronous_commit=off")
    # All of them take minutes, and are the deep tier's.
    deep = os.environ.get("WALPROOF_DEEP")
    chosen = [] if deep else ONE_OF_EACH_KIND
    done = pg(*(word for name in chosen for word in ("--scenario", name)))
    assert done.returncode == 0, done.stdout + done.stderr
    for result, scenario in zip(done.results, catalogue.select(chosen), strict=True):
        assert result["name"] == scenario.name
        assert result["outcome"] == "holds" or result["known"]
        assert result.get("crash_images", 0) >= scenario.images
    named = {finding["id"] for finding in done.output["findings"]}
    assert named and named <= {fault.id for fault in known.faults()}
    replayed, missing = (done.output["coverage"][part] for part in ("replayed", "missing"))
    assert {"Btree/INSERT_LEAF", "Storage/CREATE", "Transaction/COMMIT"} <= {*replayed}
    assert len(replayed) > 9 * len(missing) if deep else "Tablespace/DROP" in missing
    assert all(r.get("io_events") or r["steps"] for r in done.results)
    assert "recorded" in done.stderr
    assert list(other.iterdir()) == []


def test_without_full_page_writes_a_torn_page_is_found_and_saved(pg):
    done = pg("-c", "full_page_writes=off", "--seed", "5", *EVICTION)
    [result] = done.results
    assert (done.returncode, result["property"]) == (1, "NoTornPageServed")
    assert "invalid page in block" in result["cause"]
    assert any("writes block" in event["does"] for event in result["timeline"])
    assert result["repeat"] == (
        f"walproof pg --bin {installation.locate(None)} -c full_page_writes=off --seed 5 "
        "--scenario storage-eviction"
    )
    saved = Path(result["saved"])
    account = (saved / "account.txt").read_text()
    assert account.startswith("walproof failure, format 1\n")
    assert "power fails" in account and "One unsynced change is enough" in account
    assert max(map(len, account.splitlines())) <= 72 and not re.search(r"(^|\s)/\w+/", account)
    assert re.search(r"the (backend|checkpointer|background writer) is in:\n +FileWrite", account)
    [finding] = done.output["findings"]
    assert (finding["harm"], finding["model"]) == ("error", "storage-off")
    *_, written, crashed = finding["frames"]
    assert {written["step"], crashed["step"]} <= {event["step"] for event in finding["timeline"]}
    assert any(disk.startswith("TORN") for _, _, disk in crashed["changes"].values())
    mailed = shutil.copytree(saved, saved.with_name("it's mailed"))
    script = ["bash", mailed / "reproduce.sh", installation.locate(None)]
    shown = subprocess.run(script, capture_output=True, text=True, cwd="/")
    assert (shown.returncode, "invalid page" in shown.stdout) == (1, True), shown.stderr
    assert subprocess.run(script[:2], capture_output=True).returncode == 2
    assert "invalid page in block" in (saved / "server.log").read_text()
    with tarfile.open(saved / "image.tar.gz") as image:
        assert "data/global/pg_control" in image.getnames()

    again = pg(saved, command="replay")
    assert (again.returncode, again.results[0]["property"]) == (1, "NoTornPageServed")

    case = (saved / "case.json").read_text()
    for old, new, message in [
        ('"version":1', '"version":2', "case.json: the format version is 2"),
        ('"full_page_writes"', '"archive_command"', "is refused"),
        ('"ledger"', '"other"', "missing required field `ledger`"),
    ]:
        (saved / "case.json").write_text(case.replace(old, new))
        refused = pg(saved, command="replay")
        assert (refused.returncode, message in refused.stderr) == (2, True), refused.stderr
    (saved / "case.json").write_text(case)
    os.truncate(saved / "image.tar.gz", 50_000)
    refused = pg(saved, command="replay")
    assert (refused.returncode, "image.tar.gz: " in refused.stderr) == (2, True), refused.stderr
    (saved / "image.tar.gz").unlink()
    (saved / "case.json").unlink()
    (saved / "run.json").unlink()
    refused = pg(saved, command="replay")
    assert (refused.returncode, "walproof trace check" in refused.stderr) == (2, True)


@pytest.mark.deep
def test_a_generated_program_that_fails_is_shrunk_and_saved(pg, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    done = pg("-c", "full_page_writes=off", "--scenario", "storage-generated")
    [result] = done.results
    assert (done.returncode, result["property"]) == (1, "NoTornPageServed")
    listing = result["cause"][result["cause"].index("The program, shrunk from") :]
    _heading, pool, *verbs = listing.splitlines()
    assert "shared_buffers" in pool
    assert 1 <= len(verbs) < int(re.search("from ([0-9]+) verbs", listing)[1])
    [saved] = (tmp_path / "out" / "failures").iterdir()
    assert " ".join(listing.split()) in " ".join((saved / "account.txt").read_text().split())
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    assert pg(saved, command="replay").results[0]["property"] == "NoTornPageServed"


@pytest.mark.deep
def test_without_fsync_the_server_loses_data(pg):
    chosen = ["--scenario", "storage-checkpoints", "--scenario", "storage-*crash", *EVICTION]
    done = pg("-c", "fsync=off", *chosen)
    assert done.returncode == 1
    assert [result["outcome"] for result in done.results] == ["violated"] * 4
    assert all(Path(result["saved"], "image.tar.gz").is_file() for result in done.results)


@pytest.mark.deep
def test_a_server_that_retries_a_failed_fsync_loses_commits(pg):
    done = pg("-c", "data_sync_retry=on", "--scenario", "storage-failed-fsync")
    [result] = done.results
    assert (done.returncode, result["outcome"]) == (1, "violated")


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        ("1259", "invalid page in block 0"),
        ("2609", "pg_checksums finds an invalid page in block 0"),
    ],
    ids=["pg_class, which is read", "pg_description, which is not"],
)
@pytest.mark.deep
def test_damage_that_shows_only_after_a_clean_restart_is_found(pg, altered, file, cause):
    damage = f'dd if=/dev/zero of="$2/base/5/{file}" seek=15 count=1 conv=notrunc'
    second_start = f'[ "$1" = -D ] && ! mkdir "$2/../started" && {damage}'
    done = pg("--bin", altered(second_start), "--scenario", "storage-bulk-without-wal")
    [result] = done.results
    assert (done.returncode, result["property"]) == (1, "NoTornPageServed")
    assert cause in result["cause"]
    assert result["timeline"][-1]["note"] == "after a clean restart"


def test_a_server_that_refuses_to_run_without_checksums_passes(pg, altered):
    off = '"${0%/*}/pg_controldata" "$2" | grep -q "checksum version: *0"'
    refusing = altered(f'[ "$1" = -D ] && {off} && echo "FATAL:  needs data checksums" && exit 1')
    done = pg("--bin", refusing, "--scenario", "storage-no-checksums")
    assert (done.returncode, done.results[0]["outcome"]) == (0, "holds")
    assert "needs data checksums" in done.results[0]["refusal"]
    assert done.results[0]["crash_images"]


@pytest.mark.parametrize(
    "skipped",
    [
        "global/pg_control",
        *(
            pytest.param(path, marks=pytest.mark.deep)
            for path in ("pg_xact/", "pg_wal/0", "base/5/")
        ),
    ],
)
def test_a_server_that_skips_one_kind_of_sync_is_caught(pg, public, altered, skipped):
    folder = altered(preloaded.line(public(), preloaded.skipping_syncs(skipped)))
    done = pg("--bin", folder, "--scenario", "storage-checkpoints")
    [result] = done.results
    assert (done.returncode, result["outcome"]) == (1, "violated")


def test_a_server_that_escapes_the_recorder_gets_no_verdict(pg, altered):
    done = pg("--bin", altered("unset LD_PRELOAD"), *EVICTION)
    assert done.returncode == 3
    assert "saw no I/O" in done.results[0]["cause"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--bin", "/nonexistent"], "no such folder"),
        (["--bin", "/"], "no program named initdb"),
        (["--scenario", "storage-x*"], "storage-backup, storage-btree-gin"),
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
    ("ending", "after", "scenarios"),
    [
        pytest.param(signal.SIGINT, "recorded", "*", marks=pytest.mark.deep),
        (signal.SIGTERM, "PostgreSQL", "*"),
        (signal.SIGINT, "PostgreSQL", "streaming-*"),
    ],
)
def test_an_interrupt_leaves_nothing_behind(tmp_path, scratch, ending, after, scenarios):
    command = [*WALPROOF, "pg", "--out", tmp_path, "--scenario", scenarios]
    # A shell starts its background jobs with SIGINT ignored.
    heed = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=heed) as process:
        assert any(after in line for line in process.stderr)
        # Streaming has begun once there is a standby beside the primary.
        while len(pids := servers_in(scratch)) < (2 if "streaming" in scenarios else 1):
            assert process.poll() is None
        os.kill(process.pid, ending)
        os.kill(process.pid, ending)
        assert "[9/" not in process.stderr.read()
        assert process.wait(120) not in (0, 1, 2)
    rows = Path("/proc/sysvipc/shm").read_text().splitlines()[1:]
    assert not set(pids) & {int(row.split()[4]) for row in rows}


# Runs a command with small disks of its own, and then lists what it has left.
ON_SMALL_DISKS = """
mount -t tmpfs -o size=$1 scratch "$TMPDIR" && mount -t tmpfs -o size=$2 out "$OUT" || exit
mount -t tmpfs shared /dev/shm || exit
shift 2
"$@" >&2
status=$?
find "$TMPDIR" /dev/shm -mindepth 1
find "$OUT" -type f ! -name '*.json'
tail -n +2 /proc/sysvipc/shm
exit $status
"""
FILL = '{ LD_PRELOAD= cat /dev/zero >"$2/../fill" 2>&-; LD_PRELOAD= truncate -s -%s "$2/../fill"; }'
RECORDED = '[ -n "$WALPROOF_JOURNAL" ] && '
RECOVERING = '[ -z "$WALPROOF_JOURNAL" ] && [ "$1" = -D ] && [ ! -d "$2/base/1" ] && '


@pytest.mark.parametrize(
    ("sizes", "line", "settings", "cause"),
    [
        (["8m", "9m"], "", [], "less than 64 MB free"),
        (["80m", "9m"], RECORDED + FILL % 0, [], "No space left"),
        (["80m", "9m"], RECORDED + FILL % "1M", [], "No space left"),
        (["80m", "9m"], RECOVERING + FILL % 0, [], "No space left"),
        (["300m", "200k"], "", ["-c", "full_page_writes=off"], "cannot be saved"),
        (["8m", "4k"], "", [], "cannot write to"),
    ],
    ids=["initdb", "start", "workload", "recovery", "saving a failure", "saving the results"],
)
@pytest.mark.deep
def test_a_full_disk_gives_no_verdict_and_leaves_nothing(
    scratch, public, altered, monkeypatch, sizes, line, settings, cause
):
    as_user = ["--map-current-user", "--keep-caps"] if os.geteuid() else []
    apart = ["unshare", *as_user, "--mount", "--ipc"]
    if subprocess.run([*apart, "mount", "-t", "tmpfs", "probe", scratch]).returncode:
        pytest.skip("this kernel gives no mount namespace to this user")
    monkeypatch.setenv("OUT", str(public()))
    command = [*WALPROOF, "pg", "--bin", altered(line), "--out", os.environ["OUT"], *settings]
    # On one core no other recovery meets the full disk first.
    one_core = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    words = [*apart, "sh", "-c", ON_SMALL_DISKS, "sh", *sizes, *one_core, *command]
    done = subprocess.run([*words, "--scenario", "storage-hints"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (3, ""), done.stderr
    assert cause in done.stderr
