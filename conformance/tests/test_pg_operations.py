"""The checks that look inside operations: each passes a sound server, and can fail."""

from dataclasses import replace
from random import Random

import psycopg
import pytest

from walproof.cluster.node import Node
from walproof.pg.checkers import slots, visibility
from walproof.pg.checkers.catalog import Databases
from walproof.pg.examine import check_end
from walproof.pg.finding import Examination
from walproof.pg.holds.gate import Gate
from walproof.pg.io import wal
from walproof.pg.run import runner
from walproof.pg.scenario import Scenario
from walproof.pg.search import hot_standby, recovery, trial, wal_ends
from walproof.pg.workloads.copies import Copy
from walproof.pg.workloads.sql_topics import COMMITS, LEFT_OPEN
from walproof.pg.workloads.witness import Sighting

BLOCK, SPLIT_RIGHT = 8192, (wal.BTREE, 0x40)


def drive(work):
    work.run("CREATE TABLE t (a text PRIMARY KEY)")
    work.run("INSERT INTO t SELECT lpad(g::text, 500) FROM generate_series(100, 160) g")
    work.random_sql(LEFT_OPEN, seed=2)
    work.checkpoint()
    work.random_sql(COMMITS, seed=0)


@pytest.fixture(scope="module")
def run(harness):
    settings = {"max_prepared_transactions": "8", "autovacuum": "off"}
    return runner.record(harness, Scenario("any", settings, tables=False, drive=drive), Random(0))


@pytest.fixture
def node(harness):
    with Node(harness.box, harness.installed) as node:
        node.install(harness.empty_cluster)
        node.start({"fsync": "off", "autovacuum": "off"})
        yield node


def test_recovery_ends_between_a_split_and_its_downlink(harness, run):
    cuts = wal_ends.of(run.recordings[0], 99, (), Random(0))
    recording, image = next(cut for cut in cuts if cut[0].wal_ends_at.after == SPLIT_RIGHT)
    case, seam = recording.case(image), recording.wal_ends_at
    judgement = trial.judge(harness, case, image, recording.reference(image))
    assert seam.is_of_a_structure and case.exercised
    assert not judgement.findings
    # The record at the end of recovery may begin on the next page.
    assert 0 <= judgement.replayed.stop - seam.lsn <= 40


def test_a_hot_standby_must_get_over_a_crash_in_the_end(harness, run, monkeypatch):
    def start_without_wal(harness, node, *given, start=recovery.start, **options):
        if node.starts:
            node.halt()
            for segment in node.data.glob("pg_wal/0*"):
                segment.unlink()
            (node.data / "standby.signal").unlink()
        start(harness, node, *given, **options)

    monkeypatch.setattr(recovery, "start", start_without_wal)
    hot_standby.check(harness, run.recordings[0], {}, 1, Random(0), found := Examination())
    [finding] = found.findings
    assert "could not locate a valid checkpoint record" in finding.cause
    assert "crashes, and starts again" in [event.does for event in finding.timeline]


def test_a_hot_standby_must_show_the_primarys_rows_on_its_way_and_in_the_end(harness, run):
    def causes(primary, final):
        found = Examination()
        hot_standby.check(harness, primary, final, 1, Random(0), found)
        return [each.cause for each in found.findings]

    [primary] = run.recordings
    final = check_end(harness, primary, run.final["primary"], "live", Examination()).rows
    assert final["the table t"][0] == 61
    assert causes(primary, final) == []
    [cause] = causes(primary, final | {"the table t": (62, 0)})
    assert "has caught up differs from the primary\nthe table t: 61 rows, not 62" in cause
    [cause] = causes(primary, final | {"the table lost": (0, 0)})
    assert "the table lost: nothing, not 0 rows" in cause
    unreal = {name: [Sighting("no such rows", 0, 0)] for name in primary.sightings}
    [cause] = causes(replace(primary, sightings=unreal), final)
    assert "on a standby differs from what the primary's clients saw" in cause


@pytest.mark.parametrize(
    ("statement", "why"),
    [
        ("SELECT", None),
        ("SELECT FROM t FOR SHARE", "whose page has a row that is not frozen"),
        ("DELETE FROM t", "whose page lacks PD_ALL_VISIBLE"),
        ("DELETE FROM t; COMMIT; VACUUM t", "which has no such block"),
    ],
)
def test_a_bit_that_was_never_cleared_is_found(node, statement, why):
    with node.connect() as connection:
        for each in ("CREATE TABLE t AS SELECT 1 a", "VACUUM (FREEZE) t", "CHECKPOINT"):
            connection.execute(each)
        [(path,)] = connection.execute("SELECT pg_relation_filepath('t')")
        frozen = (map_file := node.data / f"{path}_vm").read_bytes()
        for each in (*statement.split(";"), "CHECKPOINT"):
            connection.execute(each)
    assert not list(visibility.wrong_bits(node.data / path, BLOCK, checksums=True))
    map_file.write_bytes(frozen)
    found = list(visibility.wrong_bits(node.data / path, BLOCK, checksums=True))
    assert found == ([(0, why)] if why else [])


def test_a_copy_of_a_database_must_have_its_templates_rows(node):
    with node.connect("template1") as connection:
        connection.execute("CREATE UNLOGGED TABLE random_table_0 AS SELECT 1 a")
    statement = "CREATE DATABASE d TEMPLATE template1"
    copy = Copy(node, statement, ["random_table_0"])
    with pytest.raises(psycopg.errors.DataCorrupted, match="unusable after CREATE DATABASE"):
        copy.check()
    with node.connect() as connection:
        connection.execute(statement)
    copy.check()
    with node.connect("d") as connection:
        connection.execute("DELETE FROM random_table_0")
    with pytest.raises(psycopg.errors.DataCorrupted, match="random_table_0: 0 rows"):
        copy.check()


def test_a_slot_must_not_lose_its_wal_without_a_limit(node):
    node.start({**node.settings, "max_slot_wal_keep_size": "0"})
    with node.connect() as connection:
        connection.execute("SELECT pg_create_physical_replication_slot('random_slot_0', true)")
        for name in "abc":
            connection.execute(f"CREATE TABLE {name} (); SELECT pg_switch_wal()")
        connection.execute("CHECKPOINT")
    assert slots.check(Databases(node), node.data) == []
    node.start({**node.settings, "max_slot_wal_keep_size": "-1"})
    [finding] = slots.check(Databases(node), node.data)
    assert finding.cause == "the slot random_slot_0 has lost its WAL"


def test_only_the_first_record_of_an_xid_is_a_further_place(harness, node):
    calls = []

    def keep(point):
        calls.extend([point.call] * (point.is_of_a_page and point.kind[0] == 10))
        return False

    with Gate(harness.box) as gate:
        node.start(node.settings, gate.environment)
        with node.connect() as connection:
            connection.execute("CREATE TABLE t (a int)")
            with gate.kept_by(keep):
                connection.execute("BEGIN; INSERT INTO t VALUES (1), (2)")
                connection.execute("SAVEPOINT s; INSERT INTO t VALUES (3); COMMIT")
        node.halt()
    assert " ".join(calls) == "first before after before after first before after"


def test_a_process_is_held_at_lwlocks_but_not_at_those_of_buffers(harness, node):
    seen = set()

    def keep(point):
        seen.update([point.subject] * (point.call == "acquiring"))
        return True

    with Gate(harness.box, at_lwlocks=True) as gate:
        node.start(node.settings, gate.environment)
        with gate.kept_by(keep), node.connect() as connection:
            connection.execute("CREATE TABLE t AS SELECT 1 a")
        node.halt()
    assert "XidGen" in seen
    assert not [name for name in seen if name.startswith("Buffer")]
