"""Builds walproof-server, and runs a primary and a standby on loopback inside a `with` block."""

import contextlib
import select
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from walproof import paths
from walproof.errors import NoVerdict
from walproof.tools import cc, children

LOOPBACK = "127.0.0.1"
SECONDS_TO_WAIT = 60
_SECONDS_BETWEEN_LOOKS = 0.005

Status = dict[str, str | int]


class ServerGone(NoVerdict):
    """The server has stopped, or is stopping."""


def build(impl: Path = paths.IMPL, flags: Sequence[str] = ("-O2",)) -> Path:
    """An engine with no server of its own gets ours."""
    server = impl / "server" if (impl / "server").is_dir() else paths.IMPL / "server"
    return cc.engine_program("walproof-server", impl, sorted(server.glob("*.c")), flags)


def wait_until(what: str, is_so: Callable[[], object]) -> None:
    deadline = time.monotonic() + SECONDS_TO_WAIT
    while not is_so():
        if time.monotonic() > deadline:
            raise NoVerdict(f"waited {SECONDS_TO_WAIT} s in vain until {what}")
        time.sleep(_SECONDS_BETWEEN_LOOKS)


class Client(contextlib.ExitStack):
    """A connection that has shown the key, or with None a stranger's."""

    def __init__(self, port: int, key: str | None) -> None:
        super().__init__()
        try:
            self.socket = socket.create_connection((LOOPBACK, port), SECONDS_TO_WAIT)
        except OSError as error:
            raise ServerGone(f"cannot connect to the server: {error}") from error
        self.enter_context(self.socket)
        self._answers = self.enter_context(self.socket.makefile("rb"))
        if key is not None:
            with contextlib.ExitStack() as on_error:
                on_error.callback(self.close)
                if (answer := self.ask(f"auth {key}")) != "ok":
                    raise NoVerdict(f"the server did not let its client in: {answer}")
                on_error.pop_all()

    def send(self, line: str) -> None:
        try:
            self.socket.sendall(f"{line}\n".encode())
        except OSError as error:
            raise ServerGone(f"cannot send to the server: {error}") from error

    def answer(self) -> str:
        try:
            line = self._answers.readline()
        except ConnectionError:
            line = b""
        except OSError as error:
            raise NoVerdict(f"the server does not answer: {error}") from error
        if not line.endswith(b"\n"):
            raise ServerGone("the server closed the connection")
        return line.decode().removesuffix("\n")

    def ask(self, line: str) -> str:
        self.send(line)
        return self.answer()

    def run(self, line: str) -> str:
        """What follows "ok" in the answer."""
        word, _, rest = self.ask(line).partition(" ")
        if word != "ok":
            refusal = ServerGone if rest == "the server is shutting down" else NoVerdict
            raise refusal(f"the server refused {line[:40]!r}: {rest}")
        return rest


class Server(contextlib.ExitStack):
    """One folder and port, through any number of starts."""

    def __init__(self, program: Path, role: str, folder: Path, arguments: Sequence[str]) -> None:
        super().__init__()
        self.folder, self.log = folder, folder.with_suffix(".log")
        # Bound but not listening, it keeps the port from others while the server is down.
        keeper = self.enter_context(socket.socket())
        keeper.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        keeper.bind((LOOPBACK, 0))
        self.port: int = keeper.getsockname()[1]
        self.command = [str(program), role, str(folder), *arguments, f"--listen={self.port}"]
        self.environment: dict[str, str] = {}
        self.process: subprocess.Popen[str]

    def start(self) -> None:
        with self.log.open("a") as log:
            started = children.spawn(self.command, stderr=log, environment=self.environment)
            self.process = self.enter_context(started)
        output = self.process.stdout
        assert output
        ready = select.select([output], [], [], SECONDS_TO_WAIT)[0]
        if not ready or output.readline() != f"listening on {LOOPBACK}:{self.port}\n":
            raise NoVerdict(f"the server did not start: {self.last_words()}")

    def end(self, how: signal.Signals) -> int:
        self.process.send_signal(how)
        return self.wait()

    def wait(self) -> int:
        wait_until("the server ends", lambda: self.process.poll() is not None)
        return self.process.returncode

    def last_words(self) -> str:
        return self.log.read_text(errors="replace").strip().rpartition("\n")[2]

    @property
    def key(self) -> str:
        return (self.folder / "key").read_text("ascii").strip()

    def connect(self) -> Client:
        return Client(self.port, self.key)

    def run(self, line: str) -> str:
        with self.connect() as client:
            return client.run(line)

    def status(self) -> Status:
        pairs = (word.split("=") for word in self.run("status").split())
        return {name: int(value) if value.isdigit() else value for name, value in pairs}

    def wait_for(self, **wanted: str | int) -> None:
        wait_until(
            f"{self.folder.name} has {wanted}", lambda: wanted.items() <= self.status().items()
        )


class Pair(contextlib.ExitStack):
    """A new primary and its standby in `folder`. Neither is started.

    `via` takes the primary's port, and gives the one to which the standby connects.
    """

    def __init__(
        self,
        program: Path,
        folder: Path,
        options: Sequence[str],
        traced: bool = False,
        via: Callable[[int], int] = int,
    ) -> None:
        super().__init__()
        folders = [f"{folder}/primary", f"{folder}/standby"]
        clone = [str(program), "clone", "--create", *folders, *options]
        with children.spawn(clone) as child, children.deadline(child, SECONDS_TO_WAIT):
            assert child.stdout
            said = child.stdout.read()
            if child.wait() != 0:
                raise NoVerdict(f"cannot make a standby: {said.strip()}")
        self.traces = {role: folder / f"{role}.trace" for role in ("primary", "standby")}

        def server(role: str, *arguments: str) -> Server:
            trace = [f"--trace={self.traces[role]}"] if traced else []
            made = Server(program, role, folder / role, [*arguments, *options, *trace])
            return self.enter_context(made)

        self.primary = server("primary")
        self.standby = server("standby", str(via(self.primary.port)))

    def start(self) -> None:
        self.primary.start()
        self.standby.start()
        self.wait_until_level()

    def wait_until_level(self) -> None:
        """Until the primary knows that the standby has applied all that is flushed."""

        def is_level() -> bool:
            status = self.primary.status()
            return status["link"] == "streaming" and status["standby_apply"] == status["flushed"]

        wait_until("the standby catches up", is_level)
        self.standby.wait_for(link="streaming")
