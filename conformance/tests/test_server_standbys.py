"""Which standby may follow a primary: the one that holds its slot, and shares its history."""

import contextlib
import resource
import shutil
import signal
import subprocess

import pytest
from test_server import MEGABYTE, new_pair, program  # noqa: F401 (fixtures)
from test_server_input import files, run

from walproof.conform.server import PROTOCOLS
from walproof.tools.engine_server import SECONDS_TO_WAIT, Server, wait_until

# ruff: noqa: F811


@pytest.fixture
def new_server(program, tmp_path):
    """A primary, or with `of` a standby, for a folder that is there by the time it starts."""
    with contextlib.ExitStack() as stack:

        def make(name, *options, of=None):
            role, port = ("standby", [str(of.port)]) if of else ("primary", [])
            return stack.enter_context(Server(program, role, tmp_path / name, [*port, *options]))

        yield make


def stop(*servers):
    assert [server.end(signal.SIGTERM) for server in servers] == [0] * len(servers)


def put_back(copy, folder):
    shutil.rmtree(folder)
    shutil.copytree(copy, folder)


def expect_refusal(standby, primary, cause):
    standby.log.write_text("")
    standby.start()
    with primary.connect() as client:
        client.send("put on 99 0 waits")
        wait_until("it is refused", lambda: "cannot stream" in standby.log.read_text())
        assert cause in standby.log.read_text() and "streaming" not in standby.log.read_text()
        primary.wait_for(waiting=1, standby_flush=0)
    stop(standby)


# ---- Histories ----


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("other", ["new", "longer"])
def test_a_primary_put_back_from_a_cold_copy_is_refused(new_pair, tmp_path, protocol, other):
    """With "new" every record lies where the standby has one, and the last ones are the same."""
    pair = new_pair(f"--protocol={protocol}")
    primary, standby = pair.primary, pair.standby

    def write(level, value):
        for line in (f"put {level} 0 0 {value}", "checkpoint", f"put {level} 1 0 same"):
            primary.run(line)

    pair.start()
    stop(primary)
    shutil.copytree(primary.folder, tmp_path / "cold")
    primary.start()
    write("remote_apply", "old")
    stop(standby, primary)
    shutil.copytree(primary.folder, tmp_path / "right")

    put_back(tmp_path / "cold", primary.folder)
    primary.start()
    write("local", other)
    expect_refusal(standby, primary, "another history")
    stop(primary)

    put_back(tmp_path / "right", primary.folder)
    pair.start()
    primary.run("put remote_apply 2 0 later")
    assert standby.run("get 0 0") == "old"


def test_the_standby_of_one_promotion_is_refused_by_another(
    new_pair, new_server, program, tmp_path
):
    pair = new_pair()
    pair.start()
    pair.primary.run("put on 0 0 shared")
    stop(pair.primary, pair.standby)
    for name in ("one", "two"):
        shutil.copytree(pair.standby.folder, tmp_path / name)
        promoted = new_server(name, of=pair.primary)
        promoted.start()
        promoted.run("promote")
        promoted.run(f"put local 1 0 {name}")
        stop(promoted)
        assert run(program, "clone", name, f"of-{name}", cwd=tmp_path).returncode == 0
    two = new_server("two")
    two.start()
    expect_refusal(new_server("of-one", of=two), two, "another history")
    (own := new_server("of-two", of=two)).start()
    two.run("put remote_apply 2 0 later")
    assert own.run("get 1 0") == "two"


# ---- The slot ----


def test_a_second_clone_is_refused_unless_it_replaces_the_first(
    new_pair, new_server, program, tmp_path
):
    pair = new_pair()
    primary, second = pair.primary, new_server("second", of=pair.primary)
    before = files(primary.folder)
    done = run(program, "clone", "primary", "second", cwd=tmp_path)
    assert done.returncode == 2 and "has a standby already" in done.stderr
    assert files(primary.folder) == before and not second.folder.exists()

    assert run(program, "clone", "--replace", "primary", "second", cwd=tmp_path).returncode == 0
    primary.start()
    expect_refusal(pair.standby, primary, "belongs to another standby")
    second.start()
    primary.run("put remote_apply 0 0 hello")
    assert second.run("get 0 0") == "hello"


@pytest.mark.parametrize("is_running", [False, True])
def test_a_copy_of_the_standby_cannot_take_its_place(new_pair, new_server, is_running):
    pair = new_pair()
    primary, standby, copy = pair.primary, pair.standby, new_server("copy", of=pair.primary)
    if is_running:
        pair.start()
    shutil.copytree(standby.folder, copy.folder)
    if not is_running:
        pair.start()
    primary.run("put on 0 0 first")
    stop(standby)
    if not is_running:
        stop(primary)
        primary.start()
    primary.wait_for(link="stopped")
    expect_refusal(copy, primary, "belongs to another standby")

    standby.start()
    primary.run("put on 0 1 second")
    primary.end(signal.SIGKILL)
    standby.run("promote")
    assert [standby.run(f"get 0 {row}") for row in range(2)] == ["first", "second"]


# ---- A clone that fails ----


def test_an_empty_source_is_left_empty(program, tmp_path):
    (tmp_path / "empty").mkdir()
    done = run(program, "clone", "empty", "copy", cwd=tmp_path)
    assert done.returncode == 2 and "holds no store" in done.stderr
    assert list(tmp_path.rglob("*")) == [tmp_path / "empty"]


def clone_with_small_files(program, folder, *options, is_killed=False):
    """Writing block 3000 of the copy fails, or ends the process."""

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (17 * MEGABYTE,) * 2)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL if is_killed else signal.SIG_IGN)

    command = [program, "clone", "primary", "copy", *options]
    done = subprocess.run(
        command, cwd=folder, preexec_fn=limit, capture_output=True, timeout=SECONDS_TO_WAIT
    )
    assert done.returncode == (-signal.SIGXFSZ if is_killed else 2)
    assert is_killed or (b"File too large" in done.stderr and not (folder / "copy").exists())


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_failed_clone_leaves_no_slot(new_server, program, tmp_path, is_killed):
    primary = new_server("primary")
    primary.start()
    primary.run("put local 3000 0 far")
    stop(primary)
    clone_with_small_files(program, tmp_path, is_killed=is_killed)
    primary.start()
    with primary.connect() as client:
        assert "needs a standby" in client.ask("put on 0 0 hello")


def test_a_failed_replacement_leaves_the_standby_its_slot(new_pair, program, tmp_path):
    pair = new_pair()
    pair.primary.start()
    pair.primary.run("put local 3000 0 far")
    stop(pair.primary)
    clone_with_small_files(program, tmp_path, "--replace")
    pair.start()
    assert pair.standby.run("get 3000 0") == "far"
