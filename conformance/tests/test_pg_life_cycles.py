"""The checks of a life cycle: each passes a sound server, and fails one that misbehaves."""

from pathlib import Path
from random import Random

import pytest

from walproof.cluster import installation
from walproof.pg.lifecycle import archive, subscriber
from walproof.pg.lifecycle.server import Broken
from walproof.pg.run import variety
from walproof.pg.scenario import Scenario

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
GO_BACK = 'verb("mark", "time"), verb("go_back", 1, "fast")'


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
    ],
)
def test_a_sound_server_holds(life_cycle, verbs):
    assert life_cycle(verbs) == ("holds", "")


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
