"""The server's answer to bad options, bad client lines and bad messages from a mock peer."""

import contextlib
import re
import signal
import socket
import struct
import subprocess

import pytest
from test_server import new_pair, program  # noqa: F401 (fixtures)

from walproof import paths
from walproof.conform.server import PROTOCOLS
from walproof.errors import NoVerdict
from walproof.tools import children
from walproof.tools.engine_server import LOOPBACK, SECONDS_TO_WAIT, Client, ServerGone, wait_until

# ruff: noqa: F811

REQUEST, ACCEPT, WAL, REPLY = 1, 2, 3, 4


def files(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def run(program, *arguments, cwd):
    return subprocess.run(
        [program, *arguments], capture_output=True, text=True, cwd=cwd, timeout=SECONDS_TO_WAIT
    )


# ---- The command line ----


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "the command must be one of primary, standby, clone"),
        ("primary", "primary takes FOLDER"),
        ("standby a", "standby takes FOLDER [HOST:]PORT"),
        ("standby a 0", "cannot be 0"),
        ("primary a --fast", "there is no option --fast"),
        ("primary a --protocol", "--protocol needs a value"),
        ("primary a --protocol=eager", "one of flush_first, staged, overlapped"),
        ("primary a --mode=on", "one of off, full_pages, double_writes, atomic_writes"),
        ("primary a --buffer=100", "--buffer must be a number from 8448"),
        ("primary a --checkpoint-after=99999999999999999999999", "must be a number"),
        ("primary a --listen=65536", "a port must be a number from 0 to 65535"),
        ("primary a --trace=missing/trace", 'could not open "missing/trace"'),
        ("primary a --replace", "--create and --replace are options of clone"),
        ("clone misspelt copy", 'could not open "misspelt"'),
        ("clone --create a missing/copy", 'could not create "missing/copy"'),
        ("primary missing/a", 'could not create "missing/a"'),
    ],
)
def test_bad_usage(program, tmp_path, arguments, cause):
    done = run(program, *arguments.split(), cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "") and cause in done.stderr
    assert list(tmp_path.iterdir()) == []


def test_the_help_and_the_manual_name_the_same_options(program, tmp_path):
    done = run(program, "--help", cwd=tmp_path)
    flags = set(re.findall(r"^  (--[a-z-]+)", done.stdout, re.M)) - {"--help"}
    manual = (paths.ROOT / "docs" / "engine.md").read_text()
    assert done.returncode == 0
    assert flags and flags == set(re.findall(r"^\| `(--[a-z-]+)", manual, re.M))


def test_by_default_it_picks_a_port_on_loopback(program, tmp_path):
    with children.spawn([program, "primary", tmp_path / "new"]) as child:
        port = re.fullmatch(r"listening on 127\.0\.0\.1:(\d+)\n", child.stdout.readline())[1]
        with Client(int(port), (tmp_path / "new" / "key").read_text().strip()) as client:
            client.run("put local 0 0 hello")
            assert client.ask("stream") == "error no standby was cloned from this server"


def test_a_folder_or_port_that_cannot_be_used(new_pair, program, tmp_path):
    pair = new_pair()
    pair.primary.start()
    port = pair.primary.port
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "mine").write_text("keep")
    before = [files(tmp_path / name) for name in ("primary", "standby", "notes")]
    for arguments, cause in [
        ("primary primary", 'the folder "primary" is in use'),
        ("clone primary copy", 'the folder "primary" is in use'),
        (f"primary new --listen={port}", "Address already in use"),
        ("primary standby", "standby: the folder holds a standby"),
        ("primary notes", "notes: the folder is not empty"),
        (f"standby notes {port}", "notes: the folder holds no store"),
        (f"standby new {port}", 'could not open "new"'),
        ("clone other notes", "notes: the folder is not empty"),
        ("clone other ./other", "cannot be cloned into itself"),
    ]:
        done = run(program, *arguments.split(), cwd=tmp_path)
        assert done.returncode == 2 and cause in done.stderr, arguments
    assert before == [files(tmp_path / name) for name in ("primary", "standby", "notes")]
    assert not (tmp_path / "new").exists()

    assert pair.primary.end(signal.SIGTERM) == 0
    done = run(program, "standby", "primary", str(port), cwd=tmp_path)
    assert done.returncode == 2 and "not a standby" in done.stderr


# ---- Clients ----


def test_a_bad_command_costs_only_that_command(new_pair):
    pair = new_pair()
    pair.primary.start()
    with pair.primary.connect() as client:
        client.run("put local 0 0 two wörds\r")
        before = pair.primary.status()
        for line, cause in [
            ("", "the command must be one of"),
            ("put sync 0 0 x", "the level must be one of"),
            ("put local -1 0 x", "the block must be a number"),
            ("put local 0 65536 x", "the row must be a number"),
            ("put local 0 1", "a value must have 1 to 8000 bytes"),
            ("put local 1 0 " + "x" * 8001, "a value must have 1 to 8000 bytes"),
            ("put local 0 5 x", "row 5"),
            ("put local 0 0 of another size", "row 0 has 10 bytes, not 15"),
            ("get 0 1", "block 0 has no row 1"),
            ("status now", "too many words"),
            ("promote", "not a standby"),
        ]:
            answer = client.ask(line)
            assert answer.startswith("error ") and cause in answer, line
        assert pair.primary.status() == before
        client.send("get 0 0\nget 0 0")
        assert [client.answer(), client.answer()] == ["ok two wörds"] * 2


def test_a_bad_line_costs_the_connection(new_pair):
    primary = new_pair().primary
    primary.start()
    before = primary.status()
    for sent, cause in [
        (b"x" * 8192, "a line is longer than 8192 bytes"),
        (b"put local 0 0 a\0b\n", "a line holds the control character 0"),
        (b"put local 0 0 half", "a line is cut off after 18 bytes"),
    ]:
        with primary.connect() as client:
            client.socket.sendall(sent)
            client.socket.shutdown(socket.SHUT_WR)
            assert client.answer() == f"error {cause}"
            with pytest.raises(ServerGone):
                client.answer()
        assert cause in primary.last_words()
    assert primary.status() == before


def test_too_many_connections_and_a_second_standby_are_turned_away(new_pair):
    pair = new_pair()
    pair.primary.start()
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(pair.primary.connect()) for _ in range(136)]
        with pytest.raises(NoVerdict, match="there are 128 connections already"):
            pair.primary.connect()
        # The last eight places are only for a standby.
        assert clients[128].ask("status") == "error there are 128 connections already"
        assert clients[0].run("stream").isdigit()
        assert clients[1].ask("stream") == "error another standby is connected"
        assert clients[127].ask("checkpoint") == "ok"


def test_commits_that_wait_for_the_standby_do_not_keep_it_out(new_pair):
    pair = new_pair()
    pair.primary.start()
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(pair.primary.connect()) for _ in range(128)]
        for block, client in enumerate(clients):
            client.send(f"put on {block} 0 waits")
        pair.standby.start()
        assert all(client.answer().startswith("ok ") for client in clients)


# ---- A mock peer ----


def crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    return crc ^ 0xFFFFFFFF


def sealed(rest):
    return struct.pack("<I", crc32c(rest)) + rest


def message(kind, fields, version=2, size=None):
    return sealed(struct.pack("<IBB", size or 10 + len(fields), version, kind) + fields)


def identity(folder):
    control = (folder / "control").read_bytes()
    return control[48:56] + control[72:76]


def spoiled(kind, fields):
    """A good message, made bad in each way that any message can be."""
    good = message(kind, fields)
    return [
        (good[:5], "a message is cut off after 5 bytes"),
        (good[:-1], f"a message is cut off after {len(good) - 1} bytes"),
        (good[:-1] + bytes([good[-1] ^ 1]), "fails its CRC"),
        (message(kind, fields, size=0xFFFFFFFF), "4294967295 bytes are too many"),
        (message(kind, fields, size=10), "10 bytes are too few"),
        (message(kind, fields, version=9), "speaks version 9"),
        (message(77, fields), "unknown kind 77"),
    ]


def expect_refusal(server, peer, sent, cause, before):
    logged = len(server.log.read_text())
    peer.sendall(sent)
    # Only a message that is cut off needs the end of the stream to be found out.
    if "cut off" in cause:
        peer.shutdown(socket.SHUT_WR)
    with contextlib.suppress(ConnectionResetError):
        while peer.recv(1 << 16):
            pass
    wait_until(f"the log says {cause!r}", lambda: cause in server.log.read_text()[logged:])
    assert files(server.folder) == before, cause


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_bad_messages_to_a_primary(new_pair, protocol):
    pair = new_pair(f"--protocol={protocol}")
    primary = pair.primary
    primary.start()
    end = int(primary.run("put local 0 0 kept"))
    before = files(primary.folder)
    claim = (pair.standby.folder / "claim").read_bytes()[4:]

    def request(start=0, buffer=1 << 20, history=0, claim=claim):
        fields = struct.pack("<QIBQ", start, buffer, PROTOCOLS.index(protocol), history)
        return identity(primary.folder) + fields + claim

    greetings = [
        *spoiled(REQUEST, request()),
        (message(REQUEST, request(buffer=0)), "a field out of range"),
        (message(REQUEST, request(start=end + 1)), "ahead of the primary's flush position"),
        (message(REQUEST, request(start=1)), "no WAL record starts at 1"),
        (message(REQUEST, request(start=end, history=1)), "another history"),
        (message(REQUEST, request(claim=bytes(16))), "belongs to another standby"),
        (message(REPLY, bytes(32)), "expected a message of kind request"),
    ]
    replies = [
        *spoiled(REPLY, bytes(32)),
        (message(REPLY, struct.pack("<4Q", 0, end, 0, 0)), "a field out of range"),
        (message(REPLY, struct.pack("<4Q", *[end + 1] * 4)), "which was not sent"),
    ]
    for first, cases in [(b"", greetings), (message(REQUEST, request()), replies)]:
        for sent, cause in cases:
            with primary.connect() as client:
                client.run("stream")
                expect_refusal(primary, client.socket, first + sent, cause, before)

    pair.standby.start()
    primary.run("put remote_apply 0 1 later")
    assert pair.standby.run("get 0 0") == "kept"


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_bad_messages_to_a_standby(new_pair, protocol):
    pair = new_pair(f"--protocol={protocol}", "--buffer=10000")
    standby = pair.standby
    pair.start()
    pair.primary.run("put on 0 0 kept")
    assert pair.primary.end(signal.SIGTERM) == 0
    end = standby.status()["flushed"]
    standby.wait_for(link="stopped", replayed=end, checkpoint=end)
    before = files(standby.folder)

    def frame(kind=2, at=end, flag=0, body=b"new"):
        payload = struct.pack("<BBHII", kind, flag, 0, 1, 5) + body
        return sealed(struct.pack("<IQ", 16 + len(payload), at) + payload)

    def wal(frames, start=end, flush=None):
        return struct.pack("<QQ", start, flush or start + len(frames)) + frames

    accept = identity(standby.folder) + bytes([PROTOCOLS.index(protocol), 1])
    hello = message(ACCEPT, accept)
    checkpoint = frame(kind=6, flag=1, body=struct.pack("<Q", 1 << 40))
    cases = [
        *[(hello + sent, cause) for sent, cause in spoiled(WAL, wal(frame()))],
        (hello + message(WAL, wal(frame()[:-1] + b"?")), f"record at {end} fails its CRC"),
        (hello + message(WAL, wal(frame()[:-1])), "ends in the middle of a WAL record"),
        (hello + message(WAL, wal(frame(kind=99))), "WAL record is malformed"),
        (hello + message(WAL, wal(frame(kind=1, flag=1))), "page image is malformed"),
        (hello + message(WAL, wal(checkpoint)), "redo point is past its record"),
        (hello + message(WAL, wal(frame(at=end + 8), end + 8)), "the stream goes on at"),
        (hello + message(WAL, wal(frame(), flush=1)), "flush position goes back"),
        (hello + message(WAL, wal(b""), size=20000), "can never fit the standby's buffer"),
        (message(ACCEPT, bytes(8) + accept[8:]), "belongs to another primary"),
        (message(ACCEPT, accept, size=1 << 20), "too many for a message of kind accept"),
        (hello[:12], "a message is cut off after 12 bytes"),
    ]

    with socket.create_server((LOOPBACK, pair.primary.port)) as listener:
        listener.settimeout(SECONDS_TO_WAIT)

        def next_connection():
            peer = listener.accept()[0]
            peer.settimeout(SECONDS_TO_WAIT)
            with peer.makefile("rb") as incoming:
                assert incoming.readline() == f"auth {standby.key}\n".encode()
                peer.sendall(b"ok\n")
                assert incoming.readline() == b"stream\n"
                peer.sendall(b"ok 1\n")
                assert incoming.read(59)[9] == REQUEST
            return peer

        for sent, cause in cases:
            with next_connection() as peer:
                expect_refusal(standby, peer, sent, cause, before)

        # The message that was spoiled above is a good one.
        with next_connection() as peer:
            peer.sendall(hello + message(WAL, wal(frame())))
            standby.wait_for(replayed=end + len(frame()))
    assert [standby.run("get 0 0"), standby.run("get 5 0")] == ["kept", "new"]
