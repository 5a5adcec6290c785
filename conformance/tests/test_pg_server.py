"""The checks that follow a recovery, and the sandbox, against a real server."""

import contextlib
import os
import signal
import struct
import time
from pathlib import Path

import psycopg
import pytest

from walproof.crash.image import Image
from walproof.errors import NoVerdict
from walproof.pg import (
    checksums,
    installation,
    promises,
    recording,
    sandbox,
    search,
    tables,
    wreckage,
)
from walproof.pg.io import sums
from walproof.pg.ledger import SideTable, Violation
from walproof.pg.recovery import Failure
from walproof.pg.server import Server


@pytest.fixture(scope="module")
def on_server():
    """Calls a function with a running server that has the tables loaded."""

    def prepare(box):
        installed = installation.identify(box, installation.locate(None))
        return installed, recording.prepare(box, installed, {})

    installed, cluster = sandbox.within(prepare)

    def run(work):
        def serve(box):
            with box.folder() as folder:
                server = Server(box, installed, folder)
                cluster.write(server.data, box.owner)
                with server.running({"fsync": "off"}), server.connect() as connection:
                    work(server, connection)

        sandbox.within(serve)

    return run


@pytest.mark.parametrize("index", ["commits_pkey", "items_pkey", "items_tag"])
def test_an_index_that_lacks_a_row_is_found(on_server, index):
    def work(_, connection):
        tables.check_indexes(connection)
        maintain = f"UPDATE pg_index SET indisready = %s WHERE indexrelid = '{index}'::regclass"
        connection.execute(maintain, [False])
        connection.execute(
            "INSERT INTO commits VALUES (1); INSERT INTO items VALUES (9999, 1, 1, '')"
        )
        connection.execute(maintain, [True])
        tables.check_indexes(connection)

    with pytest.raises(tables.Damaged, match=index):
        on_server(work)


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
        seen["shared"] = [file for pid in seen["pids"] for file in wreckage.shared_files(pid)]
        if not grace:
            # The postmaster never gets the request to quit.
            monkeypatch.setattr("subprocess.Popen.send_signal", lambda *_: None)
        monkeypatch.setattr(sandbox, "GRACE_SECONDS", grace)
        os.kill(seen["pids"][0], signal.SIGSTOP)
        monkeypatch.setattr(sandbox, "PATIENCE_SECONDS", 0)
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


def test_a_failure_that_does_not_repeat_is_no_verdict():
    image = Image(0, [], {}, [])
    answers = iter([Failure(image, Violation("RecoverySucceeds", "a fluke"), False, ""), None])
    found = search.first_failure(iter([image]), lambda _: next(answers), print)
    assert (found.failure, found.judged) == (None, 0)
    assert "a fluke" in found.doubt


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
        tables.check_indexes(connection)

    with pytest.raises(tables.Damaged, match=r"amcheck finds damage: left link.*items_pkey"):
        on_server(work)


def test_a_prepared_transaction_that_is_gone_is_found(on_server):
    def work(_, connection):
        # This server allows none, so nothing is promised.
        promises.prepare_transactions(connection.execute)
        assert not tables.read(connection).broken_promises
        connection.execute("INSERT INTO promised VALUES ('a prepared transaction')")
        assert tables.read(connection).broken_promises == ["a prepared transaction"]

    on_server(work)


def test_a_draft_of_a_relation_map_does_not_stop_the_checksums(on_server):
    def work(server, connection):
        protected = checksums.protected_files(connection)
        server.shut_down()
        (server.data / "base/5/pg_filenode.map.tmp").touch()
        assert checksums.first_bad(server, protected, 8192) is None

    on_server(work)


def test_a_side_table_that_lacks_a_row_is_found(on_server):
    table = SideTable("side_a", 1, 50)

    def work(_, connection):
        connection.execute(tables.filling(table, exists=False))
        assert tables.read(connection).side == {table}
        connection.execute("DELETE FROM side_a WHERE key = 7")
        tables.read(connection)

    with pytest.raises(tables.Damaged, match="side_a has 49 rows"):
        on_server(work)
