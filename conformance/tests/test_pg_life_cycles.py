"""The checks of a life cycle: each passes a sound server, and fails one that misbehaves."""

import contextlib
import os
import re
import shutil
import signal
import struct
from pathlib import Path
from random import Random
from types import SimpleNamespace
from unittest.mock import MagicMock

import psycopg
import pytest

from walproof.cluster import installation
from walproof.cluster.node import StartFailed
from walproof.errors import NoVerdict
from walproof.pg.io.layout import Layout
from walproof.pg.lifecycle import (
    administrator,
    archive,
    blame,
    faults,
    increments,
    subscriber,
    timelines,
)
from walproof.pg.lifecycle.life import Life
from walproof.pg.lifecycle.server import Broken, Server
from walproof.pg.lifecycle.world import World
from walproof.pg.run import variety
from walproof.pg.scenario import Scenario
from walproof.pg.workloads.programs import verb

MB = 1 << 20
SIZES = Layout(8192, 131072, 8192, MB, checksums=True)
SCENARIO = """
from hypothesis import strategies as st
from walproof.pg.lifecycle import administrator, backups
from walproof.pg.lifecycle.work import STATEMENTS
from walproof.pg.workloads import generation
from walproof.pg.workloads.programs import Program, verb

generation.MOST_RUNS = 0
administrator._SHARE_REHEARSED = backups._SHARE_ON_A_FULL_DISK = 1
STATEMENTS["hide"] = ["ALTER PUBLICATION p DROP TABLE random_table_1"]
STATEMENTS["fill"] = ["INSERT INTO random_table_1 (id) VALUES (1)"]
LIFE_CYCLES, IMAGES = True, 1
BEGIN = verb("begin", "{keeping}", "young", wal_level="logical")
PROGRAMS = st.just(Program("16MB", (BEGIN, {verbs}, *[verb("transact", 1)] * 3)))
"""
# With no commit and no record of the background writer's, only whole pages of WAL are flushed.
LOSING_WAL = """
SETTINGS = {"bgwriter_delay": "10s"}
STATEMENTS["split"] = [
    "BEGIN",
    "SELECT pg_logical_emit_message(false, '', repeat('x', 1500000))",
    "SELECT pg_sleep(2)",
    "ROLLBACK",
]
STATEMENTS["remove"] = [
    "CHECKPOINT",
    "SELECT pg_replication_slot_advance('b', pg_current_wal_lsn())",
    "CHECKPOINT",
]
"""
SUBSCRIBE = 'verb("subscribe", "streaming = on"), verb("catch_up")'
REWIND = 'verb("fail_over", 1, "immediate", split="switch")'
STARTED = 'LOG:  logical replication apply worker for subscription "s" has started\n'
QUORUM = 'verb("clone", 0), verb("commit_synchronously", "ANY", 2, 1)'
LEFT_OPEN = 'verb("random_sql", "open transactions", seed=3)'
WRITES_NO_WAL = "ALTER SYSTEM SET work_mem = 999"
GO_BACK = 'verb("mark", "time"), verb("go_back", 1, "fast")'
GO_BACK_AND = 'verb("mark", "xid"), verb("go_back", 1, "fast", action="{}")'.format


@pytest.fixture
def life_cycle(walproof, tmp_path):
    def run(verbs, keeping="wal_keep_size", build=None):
        (tmp_path / "one.py").write_text(SCENARIO.format(verbs=verbs, keeping=keeping))
        given = ["--bin", build] if build else []
        [result] = walproof("pg", *given, "--scenario", "one.py", results=True).results
        return result["outcome"], result.get("cause", "")

    return run


@pytest.fixture
def wrapped(public):
    """A --bin folder in which one program is a line of shell. `$real` is the original."""

    def make(name, line):
        folder, real = public(), installation.locate(None)
        for program in (each for each in real.iterdir() if each.name != name):
            (folder / program.name).symlink_to(program)
        (folder / name).write_text(f"#!/bin/bash\nreal={real / name}\n{line}\n")
        (folder / name).chmod(0o755)
        return folder

    return make


@pytest.fixture
def world(harness):
    settings = {"wal_keep_size": "1GB", "wal_retrieve_retry_interval": "50ms"}
    # No background process is to be the first to write.
    settings |= {"autovacuum": "off", "bgwriter_delay": "10s", "wal_writer_delay": "10s"}
    base = harness.base(Scenario("any"))
    with World(harness, base, settings, "wal_keep_size", Random(0)) as world:
        yield world


@pytest.mark.parametrize(
    ("mishap", "said"),
    [("error", "No space left on device"), ("shutdown", "fast shutdown request")],
)
def test_a_mishap_strikes_each_restartpoint_in_turn(world, mishap, said):
    life = Life(world)
    life.transact(1)
    life.do(verb("checkpoint", 1, crash_at=1, mishap=mishap, times=2))
    [standby] = world.standbys
    assert said in standby.node.log() and not standby.is_up
    assert standby.node.starts == 2


@pytest.mark.parametrize("mishap", ["error", "shutdown"])
def test_a_mishap_is_no_excuse_for_an_abort(world, mishap):
    Life(world)
    node = world.primary.node
    world.mishap = mishap
    with (
        pytest.raises((Broken, StartFailed), match="terminated by signal 6"),
        faults.crashing(world, world.primary, 1) as fired,
        node.connect() as victim,
    ):
        os.kill(pid := victim.info.backend_pid, signal.SIGSTOP)
        with contextlib.suppress(psycopg.Error), node.connect() as connection:
            connection.execute(WRITES_NO_WAL)
        assert fired
        os.kill(pid, signal.SIGABRT)
        os.kill(pid, signal.SIGCONT)


def test_a_mishap_is_no_excuse_for_another_error(world):
    Life(world)
    world.mishap, corrupt = "error", "DO $$ BEGIN RAISE data_corrupted; END $$"
    with (
        pytest.raises(psycopg.errors.DataCorrupted),
        faults.crashing(world, world.primary, 1) as fired,
        world.primary.node.connect() as connection,
    ):
        with pytest.raises(psycopg.Error, match=r"No space left|Input/output error"):
            connection.execute(WRITES_NO_WAL)
        assert fired
        connection.execute(corrupt)


def test_a_server_may_panic_over_a_new_segment_that_it_could_not_rename(world, monkeypatch):
    monkeypatch.setattr(faults, "_MAY_FAIL", ("rename",))
    life = Life(world)
    # The cluster has a few spare segments.
    for _ in range(6):
        life.do(verb("run", "long record", crash_at=1, mishap="error"))
        if world.has_struck:
            break
    assert 'PANIC:  could not open file "pg_wal/' in world.primary.node.log()


@pytest.mark.parametrize(("failure", "is_lost"), [("could not remove file\n", True), ("", False)])
def test_a_prepare_is_lost_only_if_its_state_file_was_not_loaded(failure, is_lost):
    server = MagicMock()
    server.node.log.return_value = (
        f"removing future two-phase state file for transaction 7\n{failure}redo starts\n"
        "could not recover two-phase state file for transaction 7\n"
    )
    assert bool(blame.skipped_prepare(SimpleNamespace(servers=[server]))) == is_lost


@pytest.mark.parametrize(
    ("between", "outlasts"), [("restartpoint starting: wal", True), ("starting PostgreSQL", False)]
)
def test_a_restartpoint_may_even_begin_during_a_promotion(between, outlasts):
    server = MagicMock()
    server.node.log.return_value = (
        f"selected new timeline ID: 4\n{between}\nrestartpoint complete: 2 removed, 3 recycled\n"
    )
    facts = blame.logged_facts(SimpleNamespace(servers=[server]))
    assert ("a restartpoint outlasted a promotion" in facts) == outlasts


def test_a_standby_whose_redo_has_locked_a_catalog_is_not_waited_for(world):
    life = Life(world)
    [standby] = world.standbys
    assert standby.is_open()
    with world.primary.node.connect() as locker, world.primary.node.connect() as other:
        other.execute("SELECT pg_logical_emit_message(true, '', '')")
        locker.execute("BEGIN; LOCK pg_authid")
        other.execute("SELECT pg_logical_emit_message(true, '', '')")
        assert world.wait(standby, lambda: not standby.is_open())
        life.read(1)


@pytest.mark.parametrize(
    ("by", "role"), [("backend", "client backend"), ("walsender", "walsender")]
)
def test_a_shutdown_meets_a_session_that_still_writes(world, by, role):
    life = Life(world)
    life.keep_writing(by)
    writing = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
    assert world.wait(world.primary, lambda: administrator.ask(world.primary.node, writing)[0])
    life.stop(0, "fast")
    ended = rf"{role}\[\d+\] FATAL:  terminating connection.*\n.* CONTEXT: .*emit_message"
    assert re.search(ended, world.primary.node.log())
    life.catch_up()


def test_a_session_that_cannot_start_for_a_lost_file_is_a_finding(world):
    Life(world)
    node = world.primary.node
    with pytest.raises(psycopg.OperationalError) as harmless:
        node.connect("absent")
    with pytest.raises(NoVerdict):
        blame.for_error(world, harmless.value)
    (node.data / "global/pg_filenode.map").unlink()
    with pytest.raises(psycopg.OperationalError) as damage:
        node.connect()
    assert "could not open file" in blame.for_error(world, damage.value).cause


def test_a_backup_may_copy_a_wrong_map_only_if_no_table_has_it(world, tmp_path):
    Life(world)
    node = world.primary.node
    with node.connect() as connection:
        for each in ("CREATE TABLE t AS SELECT 1 a", "VACUUM t", "CHECKPOINT"):
            connection.execute(each)
        [(table,)] = connection.execute("SELECT pg_relation_filepath('t')")
    left_over, only_restored = "base/5/90001", "base/5/90002"
    (tmp_path / "base/5").mkdir(parents=True)
    for main in (*(tmp_path / p for p in (table, left_over, only_restored)), node.data / left_over):
        main.touch()
        shutil.copy(node.data / f"{table}_vm", f"{main}_vm")
    (node.data / table).write_bytes(b"")
    found = increments.of_maps(tmp_path, node, world.base.layout)
    assert re.findall(r"base/5/\d+", str([*found])) == [table, only_restored]


def test_a_standby_that_stays_locked_is_reported(world, monkeypatch):
    monkeypatch.setattr(administrator, "_MOST_LOCKOUTS", 1)
    world.settings = {**world.settings, "max_prepared_transactions": "1"}
    life = Life(world)
    life.run("prepare")
    with (
        world.primary.node.connect() as other,
        contextlib.closing(world.primary.node.connect()) as locker,
    ):
        other.execute("SELECT txid_current()")
        locker.execute("BEGIN; LOCK pg_db_role_setting")
        other.execute("SELECT pg_logical_emit_message(true, '', '')")
        life.stop(0, "immediate")
    with pytest.raises(Broken, match=r"(?s)keeps a catalog locked.*a transaction is prepared"):
        life.catch_up()


def test_a_build_without_zlib_holds(life_cycle, wrapped, public):
    (refused := public()).chmod(0o777)
    refusal = f"touch {refused}/gzip; echo this build does not support compression; exit 1"
    build = wrapped("pg_basebackup", f'[[ $* = *--compress* ]] && {{ {refusal}; }}; $real "$@"')
    assert life_cycle('*[verb("clone", 0)] * 3', build=build) == ("holds", "")
    assert (refused / "gzip").exists()


def test_a_subscriber_that_lacks_a_row_is_found(life_cycle):
    outcome, cause = life_cycle(f'{SUBSCRIBE}, verb("run", "hide"), verb("run", "fill")', "slots")
    assert outcome == "violated"
    assert "differs from the primary\nrandom_table_1: 0 rows, not 1" in cause


@pytest.mark.deep
@pytest.mark.parametrize(
    "verbs",
    [
        f'{SUBSCRIBE}, verb("run", "fill"), verb("restart", 3, "power"), verb("publish")',
        'verb("restart", 0, "process"), verb("restart", 1, "process")',
        'verb("clone", 1, alone="fast"), verb("clone", 0, alone="power", crash_at=2)',
        'verb("abandon_promotion", 1, crash_at=2), verb("abandon_promotion", 1, crash_at=22)',
        f"{REWIND}, verb('catch_up'), {GO_BACK}",
        'verb("flip", "track_commit_timestamp"), verb("restart", 1, "fast"), verb("transact", 8), '
        'verb("catch_up"), verb("restart", 0, "fast")',
        f"{REWIND}, verb('rewind', meanwhile='rewrites')",
        f"{QUORUM}, verb('commit_synchronously', 'FIRST', 1, 2)",
        'verb("restart", 0, "power", crash_at=1, mishap="shutdown", times=3), '
        'verb("fail_over", 1, "fast", crash_at=1, mishap="error", times=3)',
        f"verb('clone', 0), verb('fail_over', 1, 'power'), verb('catch_up'), {GO_BACK}, "
        "verb('restart', 0, 'power')",
        f"{LEFT_OPEN}, verb('fail_over', 1, 'power'), verb('random_sql', 'commits', seed=0)",
        f"{GO_BACK_AND('pause')}, verb('catch_up'), {GO_BACK_AND('shutdown')}",
    ],
)
def test_a_sound_server_holds(life_cycle, verbs):
    assert life_cycle(verbs) == ("holds", "")


@pytest.mark.deep
@pytest.mark.parametrize(
    "verbs",
    [
        'verb("stall_archivers"), verb("run", "long record"), verb("checkpoint", 0), '
        'verb("transact", 1), verb("fail_over", 0, "power", "recovery")',
        'verb("stop", 1, "fast"), verb("run", "long record"), '
        'verb("restart", 1, "immediate", crash_at=2, times=4)',
    ],
)
def test_a_sound_server_with_an_archive_holds(life_cycle, verbs):
    assert life_cycle(verbs, "on") == ("holds", "")


@pytest.mark.deep
@pytest.mark.parametrize(
    ("program", "line", "verbs", "cause"),
    [
        ("pg_rewind", 'exec $real "${@/--dry-run/--progress}"', REWIND, "--dry-run changes a file"),
        (
            "pg_basebackup",
            '$real "$@"; exit 0',
            '*[verb("clone", 0)] * 3',
            "reports success after a write has failed",
        ),
        (
            "postgres",
            'exec $real "${@/recovery_target_time=*/recovery_target_time=}"',
            GO_BACK,
            "a recovery goes past its target",
        ),
        ("postgres", 'exec $real "${@/=pause/=promote}"', GO_BACK_AND("pause"), "does not pause"),
        (
            "postgres",
            'echo pausing at the end of recovery >&2; exec $real "${@/=pause/=promote}"',
            GO_BACK_AND("pause"),
            "does not pause",
        ),
        (
            "postgres",
            'exec $real "${@/=shutdown/=pause}"',
            GO_BACK_AND("shutdown"),
            "does not shut down at its recovery target",
        ),
    ],
)
def test_a_program_that_misbehaves_is_found(life_cycle, wrapped, program, line, verbs, cause):
    outcome, said = life_cycle(verbs, build=wrapped(program, line))
    assert (outcome, cause in said) == ("violated", True), said


@pytest.mark.deep
@pytest.mark.parametrize(("statements", "is_known"), [("split", True), ("switch", False)])
def test_a_standby_that_lacks_wal_is_excused_only_if_it_has_that_segment(
    walproof, tmp_path, statements, is_known
):
    verbs = f'verb("run", "{statements}"), verb("stop", 1, "fast"), verb("run", "remove")'
    verbs = verbs if is_known else f'verb("stop", 1, "fast"), {verbs}'
    (tmp_path / "one.py").write_text(SCENARIO.format(verbs=verbs, keeping="slots") + LOSING_WAL)
    [result] = walproof("pg", "--scenario", "one.py", results=True).results
    assert result["outcome"] == "violated" and "has already been removed" in result["cause"]
    assert ("split-record-stuck" in result.get("known", "")) == is_known


@pytest.mark.deep
def test_a_standby_that_replays_its_own_wal_past_a_fork_is_recognized(life_cycle):
    verbs = """verb("clone", 0), verb("back_up"), verb("run", "switch"), verb("catch_up"),
        verb("run", "switch"), verb("fail_over", 2, "fast", "backup"),
        verb("restart", 2, "immediate"), verb("run", "switch"), verb("checkpoint", 0)"""
    assert "replayed WAL of a timeline that its target had left" in life_cycle(verbs, "on")[1]


@pytest.mark.deep
def test_a_commit_that_waits_for_too_few_standbys_is_found(walproof, tmp_path):
    hasty = "from walproof.pg.lifecycle import quorum\n"
    hasty += "quorum._COMMIT = quorum._COMMIT.replace(b'= on', b'= local')\n"
    (tmp_path / "one.py").write_text(SCENARIO.format(verbs=QUORUM, keeping="slots") + hasty)
    [result] = walproof("pg", "--scenario", "one.py", results=True).results
    assert "acknowledged before enough standbys have its WAL" in result["cause"]


@pytest.mark.deep
def test_a_standby_that_reads_no_archive_is_found(life_cycle, wrapped):
    verbs = 'verb("transact", 1), verb("follow_the_archive", 1)'
    assert life_cycle(verbs, "on") == ("holds", "")
    deaf = wrapped("postgres", '[[ $1 = -D ]] && set -- "$@" -c restore_command=; exec $real "$@"')
    assert "does not follow the archive" in life_cycle(verbs, "on", deaf)[1]


def test_a_primary_owes_the_archive_each_full_segment(tmp_path):
    (status := tmp_path / "pg_wal/archive_status").mkdir(parents=True)
    primary = Server(SimpleNamespace(data=tmp_path, name="a"), gate=None)
    name, lsns = "000000020000000000000003", range(3 * MB + 5, 4 * MB + 5)

    def check():
        archive.check_primary(tmp_path, primary, 2, lsns, SIZES)

    with pytest.raises(Broken, match=f"removed WAL that was not archived\n{name}"):
        check()
    (tmp_path / "pg_wal" / name).touch()
    # A crash may have come between its end and its mark.
    check()
    primary.archives_from = lsns.start
    with pytest.raises(Broken, match=f"neither archived nor marked for it\n{name}"):
        check()
    (status / f"{name}.ready").touch()
    check()


def test_a_recovery_reads_the_segment_of_a_fork_from_the_newer_timeline(tmp_path):
    (history := tmp_path / "00000004.history").write_text("1\t0/200028\tx\n\n3\t0/400000\tx\n")
    names = timelines.segments(history, range(MB + 5, 4 * MB + 5), SIZES)
    assert [(name[7], name[-1]) for name in names] == [*zip("1334", "1234", strict=True)]


@pytest.mark.parametrize(("timeline", "is_whole"), [(1, False), (2, True), (3, False)])
def test_a_segment_may_hold_a_whole_timeline(tmp_path, timeline, is_whole):
    (history := tmp_path / "00000004.history").write_text("1 0/200028\n2 0/200100\n3 0/300028\n")
    segment = SIZES.segment_name(timeline, 2 * MB)
    assert timelines.holds_its_whole_timeline(segment, history, SIZES) == is_whole


@pytest.mark.parametrize(
    ("combined", "cause"),
    [([MB, 3 * MB], None), ([MB], "with another length"), ([MB, MB], "an old version of a block")],
)
def test_a_combined_backup_must_have_the_primarys_blocks(tmp_path, combined, cause):
    for name, lsns, start in (("a", [MB, 3 * MB], "0/200000"), ("b", combined, "0/400000")):
        (tmp_path / name / "base/5").mkdir(parents=True)
        pages = (struct.pack("<II", 0, lsn).ljust(SIZES.block_size, b"\0") for lsn in lsns)
        (tmp_path / name / "base/5/16384").write_bytes(b"".join(pages))
        (tmp_path / name / "backup_label").write_text(f"START WAL LOCATION: {start} (file x)")
    primary, chain = MagicMock(data=tmp_path / "a"), [tmp_path / "a", tmp_path / "b"]
    found = [str(each) for each in increments.of_blocks(tmp_path / "b", chain, primary, SIZES)]
    assert [cause in each for each in found] == [True] * bool(cause)


def test_an_archive_must_hold_only_written_segments(harness, tmp_path):
    base = harness.empty_cluster
    name = min(path for path in base.files if path.startswith("pg_wal/0"))
    sizes = harness.base(Scenario("any", tables=False)).layout
    (tmp_path / Path(name).name).write_bytes(bytes(base.files[name]))
    archive.check(tmp_path, sizes)
    (tmp_path / "000000010000000000000099").write_bytes(bytes(base.files[name]))
    with pytest.raises(Broken, match="holds no WAL of its own\n000000010000000000000099"):
        archive.check(tmp_path, sizes)


def test_a_build_gets_only_the_settings_and_values_that_it_knows():
    known = {"wal_compression": ["off", "pglz"], "wal_buffers": None}
    drawn = {item for seed in range(200) for item in variety.drawn(Random(seed), known).items()}
    assert drawn == {("wal_compression", "pglz"), ("wal_buffers", "32kB")}


@pytest.mark.parametrize(
    ("life", "options", "count"),
    [
        (STARTED * 2, "streaming = on", 2),
        (STARTED * 2, "synchronous_commit = local", 1),
        (STARTED, "streaming = on", 1),
        (STARTED * 2 + "received fast shutdown request", "streaming = on", 0),
    ],
)
def test_only_a_crash_after_a_restart_of_its_worker_excuses_a_subscriber(life, options, count):
    log = f"starting PostgreSQL\n{life}\nstarting PostgreSQL\n{STARTED * 2}"
    assert len(set(subscriber.facts(subscriber.ended_lives(log), options))) == count
