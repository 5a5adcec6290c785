"""The programs of a streaming scenario, each with the recorder in it."""

import contextlib
import re
import signal
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal

import psycopg

from walproof.crash import journal
from walproof.crash.disk import Disk, Survival
from walproof.crash.image import Image
from walproof.errors import NoVerdict
from walproof.pg.server import LOCK_FILE, Connection, Server
from walproof.pg.settings import Settings
from walproof.pg.setup import Setup
from walproof.pg.streaming.observer import Observer
from walproof.pg.subject import RecordedFolder, Subject

# A FATAL or PANIC, with its details. Those of connections end no server.
_DEATH = re.compile(r"(?:FATAL|PANIC): .*(?:\n.*(?:DETAIL|HINT|CONTEXT): .*)*")
_OF_A_CONNECTION = re.compile(r"connect|WAL stream|walreceiver|the database system is")


class Postgres:
    """`folders` keeps the folder of each life, and must outlast the server."""

    def __init__(
        self,
        setup: Setup,
        observer: Observer,
        folders: contextlib.ExitStack,
        name: str,
        image: Image,
        settings: Settings,
    ) -> None:
        self.name = name
        self.starts = 0
        self.recovering = name != "primary"
        # Ours, while the server takes queries.
        self.session: Connection | None = None
        self._setup, self._observer, self._folders = setup, observer, folders
        self._settings = settings
        self._servers: list[Server] = []
        self._image: Image | None = None
        self._meant_to_run = False
        self._install(image)

    @property
    def server(self) -> Server:
        return self._servers[-1]

    def start(self) -> None:
        if self._image:
            self._install(self._image)
        self.starts += 1
        self._meant_to_run = True
        self._observer.note("Start", self.name)
        self._subject.restart()
        self.session = self._subject.connect()
        self.session.execute("SET synchronous_commit = local")

    def halt(self) -> None:
        """An immediate shutdown."""
        self.session = None
        self._meant_to_run = False
        self._subject.close()

    def failed(self) -> bool:
        """Whether it has stopped by itself, or is about to."""
        if self._meant_to_run and self.server.pid:
            with contextlib.suppress(psycopg.Error), self.server.connect():
                return False
        return self._meant_to_run

    def lose_unsynced(self, survival: Survival) -> None:
        """The halted server's next start is on what a power loss now leaves."""
        history = self._subject.folder.history()
        disk = Disk(history)
        disk.advance(len(history.steps))
        self._image = disk.crash(survival)

    def run(self, statement: str) -> None:
        assert self.session
        self.session.execute(statement)

    def ask(self, query: str, *values: object) -> object:
        assert self.session
        [(answer,)] = self.session.execute(query, values or None)
        return answer

    def lsn(self, expression: str) -> int:
        return int(str(self.ask(f"SELECT coalesce(({expression}) - '0/0', 0)")))

    def switch_point(self) -> int:
        [history] = (self.server.data / "pg_wal").glob("*.history")
        high, low = history.read_text("utf-8").split()[1].split("/")
        return int(high, 16) << 32 | int(low, 16)

    @contextlib.contextmanager
    def holding(
        self, calls: Literal["writes", "syncs", "replay"]
    ) -> Iterator[Callable[[], object]]:
        """Replay, or such calls on WAL segments, wait. Yields a test of whether any does."""
        if calls != "replay":
            with journal.holding(self._subject.folder.journal, calls, "pg_wal/0") as held:
                yield held
            return
        self.run("SELECT pg_wal_replay_pause()")
        yield lambda: self.ask("SELECT pg_get_wal_replay_pause_state() = 'paused'")
        self.run("SELECT pg_wal_replay_resume()")

    def log(self) -> str:
        return "".join(server.log() for server in self._servers)

    def last_words(self) -> str:
        deaths = _DEATH.findall(self.server.log())
        said = [text for text in deaths if not _OF_A_CONNECTION.search(text.partition("\n")[0])]
        if not said:
            return self.server.complaint()
        return re.sub(r"\n.*?(?=DETAIL: |HINT: |CONTEXT: )", "\n", said[-1])

    def _install(self, image: Image) -> None:
        box = self._setup.box
        self.folder = self._folders.enter_context(box.folder())
        self._servers.append(Server(box, self._setup.installed, self.folder))
        image.write(self.server.data, box.owner)
        (self.server.data / LOCK_FILE).unlink(missing_ok=True)
        self._subject = Subject(box, self.server, self._settings)
        self._observer.begin_life(self.name, self._subject.folder)
        self._image = None


@contextlib.contextmanager
def receivewal(setup: Setup, observer: Observer, folder: Path, conninfo: str) -> Iterator[int]:
    """Runs the build's pg_receivewal on the slot of that name, and yields its process id."""
    program, segments = setup.installed.bin / "pg_receivewal", folder / "segments"
    if not program.is_file():
        raise NoVerdict(f"{setup.installed.bin} holds no program named {program.name}")
    segments.mkdir()
    setup.box.give(segments)
    recorded = RecordedFolder(setup.box, segments)
    observer.begin_life("receivewal", recorded)
    options = ["--synchronous", "--no-loop", "--slot=receivewal", f"--dbname={conninfo}"]
    command = [str(program), *options, f"--directory={segments}"]
    with setup.box.spawn(command, folder / "log", recorded.environment, signal.SIGINT) as process:
        yield process.pid
