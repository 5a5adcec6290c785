"""Only those who can read FOLDER/key may use the server, and the others cannot get in their way."""

import contextlib
import resource
import signal
import stat

import pytest
from test_server import new_pair, program  # noqa: F401 (fixtures)
from test_server_input import files, run

from walproof.tools.engine_server import Client, ServerGone, wait_until

# ruff: noqa: F811


def all_answers(port, sent):
    answers = []
    with Client(port, None) as stranger, contextlib.suppress(ServerGone):
        stranger.socket.sendall(sent.encode())
        while True:
            answers.append(stranger.answer())
    return answers


def test_each_primary_draws_a_private_key_and_clone_copies_it(new_pair):
    pair = new_pair()
    first = pair.primary.key
    assert len(first) == 64 and pair.standby.key == first
    pair.start()
    assert pair.primary.key == first
    pair.primary.end(signal.SIGTERM)
    (pair.primary.folder / "key").unlink()
    pair.primary.start()
    assert pair.primary.key != first
    for server in (pair.primary, pair.standby):
        assert stat.S_IMODE((server.folder / "key").stat().st_mode) == 0o600
    wait_until("it is refused", lambda: "the key is wrong" in pair.standby.log.read_text())
    assert pair.primary.status()["link"] == "stopped"
    assert first not in pair.primary.log.read_text() + pair.standby.log.read_text()


def test_any_other_first_line_closes_the_connection(new_pair):
    pair = new_pair()
    pair.start()
    key = pair.primary.key
    for server, command in [(pair.primary, "put local 0 0 x"), (pair.standby, "promote")]:
        before = server.status()
        for first in [
            command,
            "stream",
            "",
            "POST / HTTP/1.1\r\nHost: localhost\r\n\r",
            "auth",
            "auth ",
            f"auth {key[:-1]}",
            f"auth {key}0",
            f"auth {key}\0",
            f"auth {key} ",
            f"auth {key * 9}",
        ]:
            answers = all_answers(server.port, f"{first}\nauth {key}\n{command}\n")
            assert [answer.split()[0] for answer in answers] in ([], ["error"]), first
        assert server.status() == before


def test_commands_may_follow_the_key_at_once_and_the_key_may_come_in_parts(new_pair):
    primary = new_pair().primary
    primary.start()
    with Client(primary.port, None) as client:
        client.socket.sendall(f"auth {primary.key[:9]}".encode())
        primary.run("put local 0 0 hello")
        client.send(f"{primary.key[9:]}\r\nget 0 0")
        assert [client.answer(), client.answer()] == ["ok", "ok hello"]


@pytest.mark.parametrize("descriptors", [None, 100])
def test_idle_strangers_keep_nobody_out(new_pair, descriptors):
    pair = new_pair()
    pair.primary.start()
    if descriptors:
        resource.prlimit(pair.primary.process.pid, resource.RLIMIT_NOFILE, (descriptors,) * 2)
    with contextlib.ExitStack() as stack:
        strangers = [stack.enter_context(Client(pair.primary.port, None)) for _ in range(400)]
        strangers[-1].socket.sendall(b"auth half")
        pair.standby.start()
        pair.primary.run("put remote_apply 0 0 hello")
        assert "shown no key" in strangers[0].answer()
        assert pair.primary.end(signal.SIGTERM) == 0


@pytest.mark.parametrize(
    ("text", "mode", "cause"),
    [("", 0o600, "one word"), ("two words\n", 0o600, "one word"), ("word", 0o640, "must be 0600")],
)
def test_a_key_that_is_no_secret_is_refused(new_pair, program, tmp_path, text, mode, cause):
    folder = new_pair().primary.folder
    (folder / "key").write_text(text)
    (folder / "key").chmod(mode)
    before = files(folder)
    done = run(program, "primary", folder, cwd=tmp_path)
    assert done.returncode == 2 and cause in done.stderr and files(folder) == before
