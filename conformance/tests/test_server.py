"""A primary and a standby as real processes, under ASan and UBSan: kills, failover, shutdown."""

import contextlib
import itertools
import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from walproof.conform.server import PROTOCOLS
from walproof.conform.server_load import Load, Put
from walproof.tools import engine_server
from walproof.tools.engine_server import Pair, ServerGone, wait_until

SANITIZE = ("-O1", "-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all")
SYNCHRONOUS = ("on", "remote_apply", "remote_write", "on")
MEGABYTE = 1 << 20


@pytest.fixture(scope="session")
def program():
    return engine_server.build(flags=SANITIZE)


@pytest.fixture
def new_pair(program, tmp_path):
    with contextlib.ExitStack() as stack:
        yield lambda *options: stack.enter_context(Pair(program, tmp_path, options))
    for log in tmp_path.glob("*.log"):
        assert not re.search("Sanitizer|runtime error|PANIC|Assertion", text := log.read_text()), (
            text
        )


def endless_load(server, levels, first_block=0):
    """Each put has a page of its own, so none depends on another that a crash may lose."""

    def script(client, level):
        for block in itertools.count(first_block + client, len(levels)):
            yield Put(level, block, 0, f"{block} " + "x" * (block * 997 % 6000))

    return Load(server, [script(*each) for each in enumerate(levels)])


def lost(server, puts):
    with server.connect() as client:
        return [p for p in puts if client.ask(f"get {p.block} {p.row}") != f"ok {p.value}"]


def freeze(server):
    server.process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, server.process.pid, os.WSTOPPED)


def peak_memory(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) * 1024


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_commits_survive_kills_of_the_primary(new_pair, protocol):
    pair = new_pair(f"--protocol={protocol}", "--checkpoint-after=100000")
    pair.start()
    assert pair.primary.status()["protocol"] == pair.standby.status()["protocol"] == protocol
    first = endless_load(pair.primary, (*SYNCHRONOUS, "local"))
    first.wait_for_answers(100)
    pair.primary.end(signal.SIGKILL)
    first.finish()
    pair.primary.start()
    assert len(first.answered) >= 100 and lost(pair.primary, first.answered) == []

    pair.wait_until_level()
    second = endless_load(pair.primary, SYNCHRONOUS, first_block=100_000)
    second.wait_for_answers(100)
    pair.primary.end(signal.SIGKILL)
    second.finish()
    pair.standby.run("promote")
    assert len(second.answered) >= 100
    assert lost(pair.standby, first.answered + second.answered) == []


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_commits_survive_kills_of_the_standby(new_pair, protocol):
    pair = new_pair(f"--protocol={protocol}", "--checkpoint-after=100000", "--buffer=20000")
    pair.start()
    load = endless_load(pair.primary, SYNCHRONOUS)
    for _ in range(2):
        load.wait_for_answers(len(load.answered) + 50)
        pair.standby.end(signal.SIGKILL)
        pair.standby.start()
    load.wait_for_answers(len(load.answered) + 50)
    pair.standby.end(signal.SIGKILL)
    pair.primary.end(signal.SIGKILL)
    load.finish()
    pair.standby.start()
    pair.standby.run("promote")
    assert len(load.answered) >= 150 and lost(pair.standby, load.answered) == []


@pytest.mark.parametrize("level", ["off", "local"])
def test_commits_that_wait_for_no_standby_are_lost(new_pair, level):
    """So the tests above can fail."""
    pair = new_pair("--protocol=overlapped")
    pair.start()
    freeze(pair.standby)
    load = endless_load(pair.primary, [level] * 2)
    load.wait_for_answers(20)
    pair.primary.end(signal.SIGKILL)
    load.finish()
    pair.standby.end(signal.SIGKILL)
    pair.standby.start()
    pair.standby.run("promote")
    assert len(load.answered) >= 20 and lost(pair.standby, load.answered) == load.answered


def lose_early_wal(pair):
    pair.start()
    end = int(pair.primary.run("put none 0 0 " + "a" * 5000))
    pair.standby.wait_for(received=end)
    assert pair.primary.status()["written"] < end
    pair.primary.end(signal.SIGKILL)
    pair.standby.wait_for(link="stopped")
    return end


@pytest.mark.parametrize("protocol", ["staged", "overlapped"])
def test_early_wal_that_the_primary_lost_is_never_applied(new_pair, protocol):
    pair = new_pair(f"--protocol={protocol}")
    end = lose_early_wal(pair)
    pair.standby.end(signal.SIGKILL)
    pair.standby.start()
    status = pair.standby.status()
    assert status["readable"] < end and (status["flushed"] == end) == (protocol == "overlapped")

    pair.primary.start()
    pair.wait_until_level()
    with pair.standby.connect() as reader:
        assert reader.ask("get 0 0") == "error block 0 has no row 0"
        pair.primary.run("put remote_apply 0 0 other")
        assert reader.ask("get 0 0") == "ok other"
        assert reader.ask("promote") == "ok"
        assert reader.ask("get 0 0") == "ok other"


@pytest.mark.parametrize("protocol", ["staged", "overlapped"])
def test_only_overlapped_promotion_brings_back_early_wal(new_pair, protocol):
    pair = new_pair(f"--protocol={protocol}")
    lose_early_wal(pair)
    pair.standby.run("promote")
    assert bool(lost(pair.standby, [Put("none", 0, 0, "a" * 5000)])) == (protocol == "staged")


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_clean_shutdown_leaves_the_standby_everything(new_pair, protocol):
    pair = new_pair(f"--protocol={protocol}")
    pair.start()
    load = endless_load(pair.primary, ("none", "off", "local", "on"))
    load.wait_for_answers(100)
    assert pair.primary.end(signal.SIGTERM) == 0
    load.finish()
    assert pair.standby.end(signal.SIGINT) == 0
    pair.standby.start()
    status = pair.standby.status()
    assert status["readable"] == status["written"]
    pair.standby.run("promote")
    assert len(load.answered) >= 100 and lost(pair.standby, load.answered) == []
    assert pair.standby.end(signal.SIGTERM) == 0


def test_a_shutdown_waits_for_the_standby_until_a_second_signal(new_pair):
    pair = new_pair("--protocol=overlapped")
    pair.start()
    freeze(pair.standby)
    with pair.primary.connect() as client:
        client.send("put on 0 0 waits")
        pair.primary.wait_for(waiting=1)
        pair.primary.process.send_signal(signal.SIGTERM)
        with pytest.raises(ServerGone):
            client.answer()
    assert pair.primary.status().items() >= {"state": "stopping", "link": "streaming"}.items()
    assert pair.primary.end(signal.SIGINT) == 0
    assert "told not to wait" in pair.primary.log.read_text()


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_stopped_standby_costs_the_primary_disk_and_not_memory(new_pair, protocol):
    pair = new_pair(f"--protocol={protocol}", "--checkpoint-after=4000000")
    primary, standby = pair.primary, pair.standby
    pair.start()
    freeze(standby)
    before = [peak_memory(primary), peak_memory(standby)]
    with primary.connect() as client:
        for number in range(4000):
            client.run(f"put none 0 0 {number:08000}")
        client.send("put remote_apply 1 0 last")
        primary.wait_for(waiting=1)
        primary.run("checkpoint")
        status = primary.status()
        assert status["flushed"] > 30 * MEGABYTE > status["sent"] + 10 * MEGABYTE
        assert status["waiting"] == 1 and status["removed"] == 0
        standby.process.send_signal(signal.SIGCONT)
        assert client.answer().startswith("ok ")
    assert standby.run("get 0 0") == f"{3999:08000}"
    assert peak_memory(primary) - before[0] < 12 * MEGABYTE
    assert peak_memory(standby) - before[1] < 12 * MEGABYTE

    # Both can now give up the first segment, the standby by a restartpoint.
    primary.run("checkpoint")
    assert primary.status()["removed"] == 16 * MEGABYTE
    standby.wait_for(removed=16 * MEGABYTE, checkpoint=primary.status()["checkpoint"])


@pytest.mark.parametrize("mode", ["full_pages", "double_writes"])
def test_more_pages_than_the_pool_holds(new_pair, mode):
    pair = new_pair("--protocol=overlapped", f"--mode={mode}", "--checkpoint-after=30000")
    pair.start()
    scripts = [[Put("off", b, 0, str(b)) for b in range(first, 1200, 3)] for first in range(3)]
    load = Load(pair.primary, scripts)
    assert load.finish()
    pair.primary.run("put on 0 1 last")
    for server in (pair.primary, pair.standby):
        server.end(signal.SIGKILL)
    pair.standby.start()
    pair.standby.run("promote")
    pair.primary.start()
    assert lost(pair.primary, load.answered) == lost(pair.standby, load.answered) == []


def test_a_promoted_standby_restarts_as_a_primary_and_gets_a_standby(new_pair, program, tmp_path):
    old = new_pair("--protocol=overlapped")
    old.start()
    old.primary.run("put on 0 0 first")
    with old.standby.connect() as client:
        assert client.ask("put local 0 1 early") == "error the server is a standby"
        assert client.ask("promote") == "ok"
        assert "needs a standby" in client.ask("put on 0 1 second")
        client.run("put local 0 1 second")
    old.primary.wait_for(link="stopped")
    assert old.standby.end(signal.SIGTERM) == 0

    (folder := tmp_path / "next").mkdir()
    old.standby.folder.rename(folder / "primary")
    with Pair(program, folder, ["--protocol=staged"]) as new:
        new.start()
        new.primary.run("put remote_apply 0 2 third")
        assert [new.standby.run(f"get 0 {row}") for row in range(3)] == ["first", "second", "third"]
        assert new.standby.status()["timeline"] == 2


def test_a_standby_of_another_primary_is_refused(new_pair, program, tmp_path):
    pair = new_pair()
    pair.primary.start()
    (folder := tmp_path / "other").mkdir()
    with Pair(program, folder, []) as other:
        other.standby.command[3] = str(pair.primary.port)
        shutil.copy(pair.primary.folder / "key", other.standby.folder)
        other.standby.start()
        wait_until("it is refused", lambda: "another primary" in other.standby.log.read_text())
        assert other.standby.status()["written"] == 0
