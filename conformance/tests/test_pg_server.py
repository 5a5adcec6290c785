"""The checks that follow a recovery, and the sandbox, against a real server."""

import contextlib
import os
import re
import signal
import struct
import time
from pathlib import Path
from types import SimpleNamespace

import psycopg
import pytest

from walproof.cluster import processes, sandbox
from walproof.cluster.node import Node, StartFailed
from walproof.cluster.sandbox import joined
from walproof.crash import image
from walproof.errors import NoVerdict
from walproof.pg.case import Case
from walproof.pg.checkers import checksums, indexes
from walproof.pg.checkers.catalog import Database
from walproof.pg.finding import Examination, Finding
from walproof.pg.holds.gate import Gate
from walproof.pg.io import layout, sums
from walproof.pg.scenario import Scenario
from walproof.pg.search import trial, workers
from walproof.pg.workloads import edges, other_state, tables
from walproof.pg.workloads.ledger import SideTable

SETTINGS = {"fsync": "off", "max_prepared_transactions": "2", "allow_in_place_tablespaces": "on"}


@pytest.fixture(scope="module")
def on_server(harness):
    """Calls a function with a running server that has the tables loaded."""
    cluster = harness.base(Scenario("any")).image

    def run(work):
        def serve(box):
            with Node(box, harness.installed, fast=True, reuses=True) as server:
                server.install(cluster)
                with server.running(SETTINGS), server.connect() as connection:
                    return work(server, connection)

        return sandbox.within(serve)

    return run


def bad_indexes(server):
    """Among those of the loaded tables, each with what is wrong."""
    database = Database(server, "postgres")
    own = [each for each in database.relations.values() if not each.is_catalog]
    found = indexes.check(database, own)
    return {database.relations[oid].name: finding.cause for oid, finding in found.items()}


@pytest.mark.parametrize("index", ["commits_pkey", "items_pkey", "items_tag"])
def test_an_index_that_lacks_a_row_is_found(on_server, index):
    def work(server, connection):
        assert not bad_indexes(server)
        maintain = f"UPDATE pg_index SET indisready = %s WHERE indexrelid = '{index}'::regclass"
        connection.execute(maintain, [False])
        connection.execute(
            "INSERT INTO commits VALUES (1); INSERT INTO items VALUES (9999, 1, 1, '')"
        )
        connection.execute(maintain, [True])
        return bad_indexes(server)

    assert on_server(work).keys() == {index}


def test_a_garbled_row_is_found(on_server):
    def work(_, connection):
        assert len(tables.read(connection).items) == len(tables.LOADED_KEYS)
        connection.execute("UPDATE items SET payload = reverse(payload) WHERE key = 7")
        tables.read(connection)

    with pytest.raises(tables.Damaged, match="row 7 "):
        on_server(work)


def is_alive(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] not in "ZX"
    return False


@pytest.mark.parametrize("grace", [10, 0], ids=["quits", "has to be killed"])
def test_a_hang_gives_no_verdict_and_leaves_nothing(on_server, monkeypatch, grace):
    seen = {}

    def work(server, connection):
        lock_file = (server.data / "postmaster.pid").read_text().splitlines()
        pids = [pid for (pid,) in connection.execute("SELECT pid FROM pg_stat_activity")]
        seen.update(pids=[int(lock_file[0]), *pids], shmid=lock_file[6].split()[1], at=server.data)
        seen["shared"] = [file for pid in seen["pids"] for file in processes.shared_files(pid)]
        if not grace:
            # The postmaster never gets the request to quit.
            monkeypatch.setattr("subprocess.Popen.send_signal", lambda *_: None)
        monkeypatch.setattr(sandbox, "GRACE_SECONDS", grace)
        os.kill(seen["pids"][0], signal.SIGSTOP)
        later = SimpleNamespace(
            monotonic=lambda: time.monotonic() + sandbox.PATIENCE_SECONDS, sleep=time.sleep
        )
        monkeypatch.setattr(sandbox, "time", later)
        with pytest.raises(psycopg.OperationalError):
            connection.execute("SELECT pg_sleep(600)")

    with pytest.raises(NoVerdict, match="postgres hangs"):
        on_server(work)
    # SIGKILL takes a moment.
    deadline = time.monotonic() + 60
    while any(map(is_alive, seen["pids"])):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    segments = [row.split()[1] for row in Path("/proc/sysvipc/shm").read_text().splitlines()]
    assert seen["shmid"] not in segments
    assert not any(file.exists() for file in seen["shared"])
    assert not seen["at"].parents[1].exists()


def test_a_failure_that_does_not_repeat_is_no_verdict(monkeypatch):
    failed = trial.Judgement([Finding("RecoverySucceeds", "a fluke")])
    assert workers.twice(failed, lambda: failed, Examination()) == failed
    found, harness = Examination(), SimpleNamespace(cores=1, is_out_of_time=lambda: False)
    monkeypatch.setattr(
        workers, "confirmed", lambda *_: workers.twice(failed, trial.Judgement, found)
    )
    assert workers.search(harness, None, iter([[image.Image(0, [], {}, [])]]), found, "") is None
    assert (found.findings, found.crash_images) == ([], 0)
    assert "a fluke" in found.doubts[0]


def test_amcheck_finds_damage_that_no_scan_meets(on_server):
    def work(server, connection):
        [(path,)] = connection.execute("SELECT pg_relation_filepath('items_pkey')")
        content = bytearray((server.data / path).read_bytes())
        leaf = memoryview(content)[2 * 8192 : 3 * 8192]
        # The link to the left sibling, which only a backward scan follows.
        assert struct.unpack_from("<I", leaf, 8176) == (1,)
        struct.pack_into("<I", leaf, 8176, 4)
        struct.pack_into("<H", leaf, 8, sums.page_checksum(bytes(leaf), 2))
        (server.data / path).write_bytes(content)
        return bad_indexes(server)

    assert "amcheck says: left link" in on_server(work)["items_pkey"]


def test_a_prepared_transaction_that_is_gone_is_found(on_server):
    def work(_, connection):
        other_state.prepare_transactions(connection.execute)
        assert not tables.read(connection).broken_promises
        connection.execute("ROLLBACK PREPARED 'open'")
        assert tables.read(connection).broken_promises == ["a prepared transaction"]

    on_server(work)


@pytest.mark.parametrize(("file", "is_in_use"), [("2704", True), ("99999", False)])
def test_a_torn_page_of_an_untouched_database_counts_only_if_in_use(harness, file, is_in_use):
    base = harness.base(Scenario("any", templates=True))
    torn = bytearray(bytes(base.image.files["base/1/2704"]))
    torn[-4:] = b"torn"
    damaged = base.image.with_files({f"base/1/{file}": bytes(torn)})
    case = Case({}, None, True, 8192, None, ())
    found = [each.property for each in trial.judge(harness, case, damaged, None).findings]
    assert found == ["NoTornPageServed"] * is_in_use


def test_a_draft_of_a_relation_map_does_not_stop_the_checksums(on_server):
    def work(server, _):
        server.shut_down()
        (server.data / "base/5/pg_filenode.map.tmp").touch()
        assert checksums.check(server, {5: 1663}, 8192) == []
        with (server.data / "base/5/1259").open("r+b") as file:
            file.write(b"torn")
        assert checksums.check(server, {5: 1663}, 8192)
        assert checksums.check(server, {5: 16400}, 8192) == []

    on_server(work)


@pytest.fixture(scope="module")
def spread_out(on_server):
    """A cluster, and the file of a table in each place."""

    def work(server, connection):
        where = "SELECT pg_relation_filepath('items')"
        connection.execute("CREATE DATABASE second TEMPLATE postgres STRATEGY file_copy")
        connection.execute("CREATE TABLESPACE spare LOCATION ''")
        connection.execute("ALTER TABLE items SET TABLESPACE spare")
        with server.connect("second") as second:
            [(in_second,)], [(in_spare,)] = second.execute(where), connection.execute(where)
        server.shut_down()
        return image.read(server.data), {"database": in_second, "tablespace": in_spare}

    return on_server(work)


@pytest.mark.parametrize("place", ["database", "tablespace"])
def test_pg_checksums_reaches_a_table_that_no_query_reads(harness, spread_out, place):
    cluster, paths = spread_out
    content = bytearray(bytes(cluster.files[paths[place]]))
    content[2 * 8192 - 1] ^= 1
    # Only pg_class counts as written.
    case = Case(SETTINGS, None, True, 8192, None, (), touched={"0/5/1259": 0})
    damaged = cluster.with_files({paths[place]: bytes(content)})
    [finding] = trial.judge(harness, case, damaged, None).findings
    assert finding.property == "NoTornPageServed"
    assert finding.cause.startswith("pg_checksums finds")
    assert finding.cause.endswith(f"block 1 of relation {paths[place]}")


def test_a_control_file_that_pg_controldata_reads_otherwise_gives_no_verdict(harness):
    with Node(harness.box, harness.installed, fast=True, reuses=True) as server:
        server.install(harness.empty_cluster)
        _, report = server.tool("pg_controldata")
    control = bytes(harness.empty_cluster.files[layout.CONTROL_FILE])
    assert layout.read(report, control) == layout.Layout(8192, 131072, 8192, 1 << 20, True)
    for said, content, cause in [
        (report, control[:32] + bytes(8) + control[32:], "the checkpoint is not"),
        (report, control[:16] + bytes(4) + control[20:], "the state is not"),
        (report.replace("WAL block size", "WAL page size"), control, "WAL block size"),
    ]:
        with pytest.raises(NoVerdict, match=f"a layout that walproof does not know: .*{cause}"):
            layout.read(said, content)


def test_a_side_table_that_lacks_a_row_is_found(on_server):
    table = SideTable("side_a", 1, 50)

    def work(_, connection):
        connection.execute(tables.filling(table, exists=False))
        assert tables.read(connection, [table.name]).side == {table}
        connection.execute("DELETE FROM side_a WHERE key = 7")
        tables.read(connection, [table.name])

    with pytest.raises(tables.Damaged, match="side_a has 49 rows"):
        on_server(work)


@pytest.mark.parametrize(("unit", "size"), [("page", 8192), ("segment", 1 << 20)])
def test_the_flushed_wal_can_end_at_an_edge(on_server, unit, size):
    def work(_, connection):
        for short_by in (0, 8, 200):
            edges.of_wal(connection, unit, short_by)
            edges.flush(connection)
            [(flushed,)] = connection.execute("SELECT pg_current_wal_flush_lsn() - '0/0'")
            yield -int(flushed) % size

    assert on_server(lambda *given: list(work(*given))) == [0, 8, 200]


def test_a_process_that_crashes_is_told_with_its_functions(harness):
    with Node(harness.box, harness.installed, fast=True, reuses=True) as server:
        server.install(harness.empty_cluster)
        server.start({"fsync": "off", "restart_after_crash": "off"}, harness.environment)
        with server.connect() as connection, pytest.raises(psycopg.OperationalError):
            os.kill(connection.info.backend_pid, signal.SIGSEGV)
            connection.execute("SELECT pg_sleep(60)")
        while server.pid:
            time.sleep(0.01)
        assert re.search("signal 11.*, in [A-Z]?\\w+ from \\w+", server.last_words())


def test_a_crash_in_redo_is_told_with_its_record(harness):
    def crash_at_a_truncation(point):
        if point.call == "truncate" and point.subject.startswith("base/"):
            os.kill(point.pid, signal.SIGSEGV)
        return not point.is_io

    with Gate(harness.box) as gate, Node(harness.box, harness.installed, fast=True) as server:
        server.install(harness.empty_cluster, recorded=True)
        server.start({}, harness.environment)
        with server.connect() as connection:
            connection.execute("CREATE TABLE t (a int); INSERT INTO t VALUES (1)")
            connection.execute("DROP TABLE t")
        server.halt()
        with gate.kept_by(crash_at_a_truncation), pytest.raises(StartFailed):
            server.start({}, joined(harness.environment, gate.environment))
        assert re.search(
            r"signal 11.*\nCONTEXT: +WAL redo .* Transaction/COMMIT", server.last_words()
        )


@pytest.mark.deep
def test_a_recovery_that_sleeps_for_good_is_stuck(harness):
    with Node(harness.box, harness.installed, fast=True) as server:
        server.install(harness.empty_cluster.with_files({"recovery.signal": b""}))
        with pytest.raises(StartFailed, match="recovery is stuck"):
            server.start({"restore_command": "sleep 600"})
