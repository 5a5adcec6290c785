"""A start reports damage and changes nothing, and still recovers from what a crash may leave."""

import os
import shutil
import signal

import pytest
from test_server import program  # noqa: F401 (fixture)
from test_server_input import files, run

from walproof.tools.engine_server import Pair, Server

# ruff: noqa: F811

PAGE = 8192
RELATION, WAL = "rel.0000000000000001", "wal.0000000000000000"
ROWS = {0: "zero", 1: "one", 2: "two", 5: "five"}
LATER_ROWS = {7: "seven", 8: "eight", 9: "nine"}


def overwrite(file, at, data):
    with file.open("r+b") as opened:
        opened.seek(at)
        opened.write(data)


@pytest.fixture(scope="module")
def killed(program, tmp_path_factory):
    """A pair killed with ROWS before its last checkpoint and LATER_ROWS only in the WAL."""
    folder = tmp_path_factory.mktemp("killed")
    with Pair(program, folder, []) as pair:
        primary = pair.primary
        pair.start()
        for block in ROWS:
            primary.run(f"put on {block} 0 {'?' * len(ROWS[block])}")
        primary.run("checkpoint")
        shutil.copy(primary.folder / RELATION, folder / "older")
        for block, value in ROWS.items():
            primary.run(f"put on {block} 0 {value}")
        primary.run("checkpoint")
        pair.standby.wait_for(checkpoint=primary.status()["checkpoint"])
        ends = [int(primary.run(f"put on {block} 0 {row}")) for block, row in LATER_ROWS.items()]
        for server in (primary, pair.standby):
            server.end(signal.SIGKILL)
    return folder, ends


@pytest.fixture(params=["primary", "standby"])
def server(request, killed, program, tmp_path):
    role, folder = request.param, tmp_path / "copy"
    shutil.copytree(killed[0] / role, folder)
    with (
        Server(program, "primary", tmp_path / "never-started", []) as absent,
        Server(program, role, folder, [str(absent.port)] * (role == "standby")) as made,
    ):
        yield made


def expect_report(server, cause):
    before = files(server.folder)
    done = run(*server.command, cwd=server.folder)
    assert (done.returncode, done.stdout) == (2, "") and cause in done.stderr
    assert files(server.folder) == before


def expect_all_rows(server):
    server.start()
    if server.status()["role"] == "standby":
        server.run("promote")
    assert {block: server.run(f"get {block} 0") for block in ROWS | LATER_ROWS} == ROWS | LATER_ROWS


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda file, _: file.unlink(), "block 0 of relation 1 is lost"),
        (lambda file, _: os.truncate(file, 3 * PAGE), "block 5 of relation 1 is lost"),
        (lambda file, _: os.truncate(file, 5 * PAGE + 100), "invalid page in block 5"),
        (lambda file, _: overwrite(file, PAGE, bytes(PAGE)), "block 1 of relation 1 is lost"),
        (lambda file, _: overwrite(file, 2 * PAGE + 99, b"!"), "invalid page in block 2"),
        (lambda file, older: shutil.copy(older, file), "is out of date"),
    ],
    ids=["deleted", "cut", "cut-in-a-page", "zeroed", "flipped", "older"],
)
def test_a_damaged_relation(server, killed, damage, cause):
    damage(server.folder / RELATION, killed[0] / "older")
    expect_report(server, cause)


@pytest.mark.parametrize(
    "damage",
    [
        lambda file, _: file.unlink(),
        lambda file, ends: os.truncate(file, ends[0]),
        lambda file, ends: overwrite(file, ends[0] - 1, b"!"),
        lambda file, ends: overwrite(file, ends[0], bytes(16)),
        lambda file, ends: overwrite(file, ends[-1] - 1, b"!"),
    ],
    ids=["deleted", "cut", "early-record", "early-header", "last-commit"],
)
def test_damaged_wal(server, killed, damage):
    damage(server.folder / WAL, killed[1])
    expect_report(server, f"but was synced up to {killed[1][-1]}")


@pytest.mark.parametrize(
    ("name", "is_deleted"), [("inventory", True), ("inventory", False), ("control", False)]
)
def test_a_damaged_record_of_what_should_be_there(server, name, is_deleted):
    if is_deleted:
        (server.folder / name).unlink()
    else:
        overwrite(server.folder / name, 24, b"!!")
    expect_report(server, f'"{name}" is {"missing" if is_deleted else "damaged"}')


def test_the_wal_deleted_before_any_checkpoint(program, tmp_path):
    with Server(program, "primary", tmp_path / "new", []) as primary:
        primary.start()
        primary.run("put local 0 0 hello")
        primary.end(signal.SIGKILL)
        (primary.folder / WAL).unlink()
        expect_report(primary, f'"{WAL}" or the next segment is missing')


def test_pages_that_the_wal_has_whole_are_rebuilt(server):
    os.truncate(server.folder / RELATION, 6 * PAGE)
    expect_all_rows(server)


def test_a_torn_tail_recovers_though_whole_records_lie_behind_it(server, killed, program, tmp_path):
    """Power fails before the sync of three more records, and takes a part of the first."""
    end = killed[1][-1]
    shutil.copytree(killed[0] / "primary", tmp_path / "ahead")
    with Server(program, "primary", tmp_path / "ahead", []) as ahead:
        ahead.start()
        last = [int(ahead.run(f"put local {block} 0 unsynced")) for block in (20, 21)][-1]
    tail = (tmp_path / "ahead" / WAL).read_bytes()[end:last]
    overwrite(server.folder / WAL, end, tail[:8] + bytes(20) + tail[28:])
    expect_all_rows(server)
    with server.connect() as client:
        assert client.ask("get 21 0") == "error block 21 has no row 0"
