"""Random SQL, the witness that looks at what it leaves, and its sabotage."""

import re
import sys

import preloaded
import psycopg
import pytest

from walproof.cluster.node import Node
from walproof.pg.checkers import rows, slots, xids
from walproof.pg.checkers.catalog import Databases
from walproof.pg.lifecycle import readers
from walproof.pg.lifecycle.server import Broken, Server
from walproof.pg.outcome import known
from walproof.pg.run import ageing
from walproof.pg.scenarios import _broad
from walproof.pg.workloads import witness
from walproof.pg.workloads.random_sql import RandomSql
from walproof.pg.workloads.sql_topics import COLUMNS, SEARCH, TOPICS
from walproof.pg.workloads.witness import NOTHING, UNKNOWN, Sighting

SCENARIO = """
SETTINGS = {"wal_level": "minimal", "max_wal_senders": "0", "wal_skip_threshold": "0"}
TABLES = False
IMAGES = 2

def drive(work):
    work.random_sql("rewrites", seed=1, turns=12)
"""
RIVALS = """
TABLES, RIVALS, IMAGES = False, True, 1

def drive(work):
    work.random_sql("btree", seed=1, turns=6)
"""


@pytest.fixture
def node(harness):
    with Node(harness.box, harness.installed) as node:
        node.install(harness.empty_cluster)
        node.start({**_broad.SETTINGS, "fsync": "off", "allow_in_place_tablespaces": "on"})
        yield node


@pytest.mark.deep
@pytest.mark.parametrize("topic", TOPICS)
def test_most_statements_succeed(node, topic):
    sql = RandomSql()
    sql.run(node, topic, seed=0, turns=150)
    sql.close()
    errors = [line for line in sql.transcript if line.startswith("-- ERROR")]
    assert not [line for line in errors if re.search("syntax|function .* does not exist", line)]
    assert len(errors) < 150 / 3


@pytest.mark.parametrize(
    ("point", "states"),
    [
        (10, [NOTHING]),
        (11, [NOTHING, "first"]),
        (20, ["first"]),
        (31, ["first", "asynchronous"]),
        (45, ["first", "asynchronous", "last"]),
        (50, ["last"]),
        (70, None),
    ],
)
def test_a_power_loss_may_leave_the_acknowledged_state_or_a_later_one(point, states):
    seen = [
        Sighting("first", 10, 20),
        Sighting("asynchronous", 30, sys.maxsize),
        Sighting("last", 40, 50),
        Sighting(UNKNOWN, 60, 70),
    ]
    assert witness.allowed({"t": seen}, point).get("t") == states


def test_the_witness_finds_rows_that_are_in_no_wal_and_were_never_synced(
    walproof, tmp_path, altered, public
):
    (tmp_path / "bulk.py").write_text(SCENARIO)
    build = altered(
        preloaded.line(public(), preloaded.skipping_syncs("base/5/1[6-9][0-9][0-9][0-9]"))
    )
    [result] = walproof("pg", "--bin", build, "--scenario", "bulk.py", results=True).results
    assert result["outcome"] == "violated"
    assert "differs from what clients saw" in result["cause"]


def test_a_slot_whose_wal_is_gone_is_found(node):
    databases = Databases(node)
    connection = databases["postgres"].connection
    create = "SELECT pg_walfile_name(lsn + 1) FROM pg_create_physical_replication_slot('s', true)"
    [(segment,)] = connection.execute(create)
    assert slots.check(databases, node.data) == []
    (node.data / "pg_wal" / segment).rename(node.data / "elsewhere")
    [finding] = slots.check(databases, node.data)
    assert "the slot s needs WAL that has been removed" in finding.cause


def test_readers_tell_other_rows_and_see_exclusive_locks(node):
    server = Server(node, gate=None)
    with readers.Readers() as clients, node.connect() as connection:
        connection.execute(f"CREATE TABLE random_table_0 ({COLUMNS})")
        connection.execute("INSERT INTO random_table_0 (id) VALUES (1)")
        before = clients.read(server, readers.REPLICATED)
        readers.compare(before, clients.read(server, readers.REPLICATED), "differs", "Any")
        connection.execute("UPDATE random_table_0 SET id = 2")
        with pytest.raises(Broken, match="random_table_0: 1 rows"):
            readers.compare(before, clients.read(server, readers.REPLICATED), "differs", "Any")
        assert clients.ask(server, readers.EXCLUSIVE_LOCKS) == set()
        connection.execute("BEGIN; LOCK TABLE random_table_0")
        assert len(clients.ask(server, readers.EXCLUSIVE_LOCKS)) == 1


def test_an_old_snapshot_must_keep_its_rows_until_the_schema_changes(node):
    with readers.OldSnapshot(Server(node, gate=None)) as old, node.connect() as connection:
        connection.execute(f"CREATE TABLE random_table_0 ({COLUMNS})")
        old.check("one schema")
        connection.execute("INSERT INTO random_table_0 (id) VALUES (1)")
        old.check("one schema")
        old.check("another")
        # As if recovery had removed the row with no conflict.
        old._session.execute("ROLLBACK")
        connection.execute("DELETE FROM random_table_0")
        with pytest.raises(Broken, match="changed under a standby's snapshot"):
            old.check("another")


def test_an_error_that_shows_damage_names_its_index(node):
    with node.connect() as connection:
        connection.execute("CREATE TABLE t (p point); CREATE INDEX i ON t USING spgist (p)")
        [(path,)] = connection.execute("SELECT pg_relation_filepath('i')")
    node.shut_down()
    (node.data / path).write_bytes(b"")
    node.start({})
    sql = RandomSql()
    sql._session(node)
    with pytest.raises(psycopg.Error, match=f"{path} is the spgist index i"):
        sql._execute(node, "INSERT INTO t VALUES ('1,1')")
    sql.close()


def test_an_xid_that_is_given_out_again_is_found(node):
    with node.connect() as connection:
        connection.execute("CREATE TABLE t AS SELECT 1 AS n")
        [(path, xid)] = connection.execute("SELECT pg_relation_filepath('t'), txid_current()")
    node.shut_down()
    page = bytearray((node.data / path).read_bytes())
    # The row's xmax and its hints.
    start = int.from_bytes(page[14:16], "little")
    page[start + 4 : start + 8] = (xid + 50).to_bytes(4, "little")
    page[start + 21] &= ~0x08
    (node.data / path).write_bytes(page)
    node.start({"ignore_checksum_failure": "on"})
    database = Databases(node)["postgres"]
    own = [each for each in database.relations.values() if each.name == "t"]
    before = rows.digests(database, own, [])
    assert xids.check(database, before) == []
    database.connection.execute(xids.COMMIT_SOME)
    [finding] = xids.check(database, before)
    assert "the table t gave 1 rows, and 0 rows once" in finding.cause


def test_an_aged_cluster_wraps_around(harness, node):
    with node.connect() as connection:
        for template in ("template0", "template1"):
            connection.execute(f"ALTER DATABASE {template} IS_TEMPLATE false")
            connection.execute(f"DROP DATABASE {template}")
    ageing.age(harness.box, node)
    with node.connect() as connection:
        for n in range(130):
            connection.execute(f"CREATE TABLE t{n} AS SELECT 1 AS a")
        connection.execute("VACUUM FREEZE")
        asked = "SELECT txid_current() >> 32, 't0'::regclass::oid > 't49'::regclass::oid, a FROM t0"
        assert connection.execute(asked).fetchall() == [(1, True, 1)]


@pytest.mark.deep
def test_sabotage_strikes_and_a_stock_server_copes(walproof):
    done = walproof("pg", "--scenario", "storage-random-faults", results=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.results[0]["holds"] > 5


def test_a_search_tells_an_index_that_lacks_rows(node):
    search = SEARCH.format(table="t", probe="id > 0", order="")
    with node.connect() as connection:
        connection.execute("CREATE TABLE t (id int); CREATE INDEX i ON t (id)")
        connection.execute(search)
        ready = "UPDATE pg_index SET indisready = %s WHERE indexrelid = 'i'::regclass"
        connection.execute(ready, [False])
        connection.execute("INSERT INTO t VALUES (1)")
        connection.execute(ready, [True])
        with pytest.raises(
            psycopg.errors.IndexCorrupted,
            match="too few rows, 0 for 1: Bitmap Index Scan of the btree index",
        ):
            connection.execute(search)


def test_the_witness_tells_a_vacuum_that_changes_rows(node):
    with node.connect() as connection:
        connection.execute("CREATE TABLE random_table_0 AS SELECT 1 AS id")
        seer = witness.Witness(lambda: connection, lambda: 0, lambda: 0)
        for statement, findings in ("VACUUM random_table_0", 0), ("TRUNCATE random_table_0", 1):
            with seer.around(0, "VACUUM random_table_0", lambda: False):
                connection.execute(statement)
            assert len(seer.findings) == findings
    assert "VACUUM has changed a table's rows" in seer.findings[0].cause


def test_a_rival_cuts_in_and_a_stock_server_copes(walproof, tmp_path):
    (tmp_path / "rivals.py").write_text(RIVALS)
    done = walproof("pg", "--scenario", "rivals.py", results=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.results[0]["holds"] > 3


@pytest.mark.deep
def test_it_is_no_verdict_if_no_rival_cuts_in(walproof, tmp_path):
    never = "from walproof.pg.holds import rivalry\nrivalry._CHANCE = 0\n"
    (tmp_path / "rivals.py").write_text(never + RIVALS)
    [result] = walproof("pg", "--scenario", "rivals.py", results=True).results
    assert result["outcome"] == "inconclusive" and "a rival could cut in" in result["cause"]


@pytest.mark.deep
def test_it_is_no_verdict_if_no_standby_checks_redo(walproof):
    minimal = "-c", "wal_level=minimal", "-c", "max_wal_senders=0"
    [result] = walproof("pg", "--scenario", "storage-redo", *minimal, results=True).results
    assert result["outcome"] == "inconclusive" and "no standby has checked" in result["cause"]


@pytest.mark.deep
def test_a_sample_of_records_shows_a_fault_of_redo(walproof, harness):
    [fault] = [each for each in known.faults() if each.id == "gist-deleted-flag"]
    [result] = walproof("pg", "--scenario", "storage-redo", results=True).results
    assert result["outcome"] == ("violated" if fault.is_in(harness.installed.version) else "holds")
    assert result["outcome"] == "holds" or "Gist/DELETE" in result["cause"]
