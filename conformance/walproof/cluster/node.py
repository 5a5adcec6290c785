"""One server in a sandbox, in any role: creating it, starting it, connecting to it."""

import contextlib
import re
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import psycopg
from psycopg.rows import TupleRow

from walproof.cluster import processes
from walproof.cluster.installation import Installation
from walproof.cluster.recorded import RecordedFolder
from walproof.cluster.sandbox import PATIENCE_SECONDS, Sandbox, joined
from walproof.cluster.settings import Settings, as_arguments
from walproof.crash.image import Image
from walproof.crash.mirror import Mirror
from walproof.errors import BadInput, NoVerdict

LOCK_FILE = "postmaster.pid"
SEGMENT_SIZE = 1 << 20
USER = "walproof"
PORT = 5432
_SHARED_MEMORY_LINE = 7
_STATUS_LINE = 8
_QUICK_START, _SLOW_START = 25, 1000
STUCK = "recovery is stuck: the startup process sleeps, and nothing is going to wake it"
_COMPLAINT = re.compile(r"\b(FATAL|PANIC|ERROR): |terminated by signal|^TRAP: |Sanitizer: ")
# Not an archive_command or restore_command, which an immediate shutdown ends by a signal.
_CRASH = re.compile(r"\bPANIC: |\) was terminated by signal|^TRAP: |Sanitizer: ", re.MULTILINE)
# As backtrace_symbols_fd writes it.
_OF_A_CRASH = "CONTEXT OF THE CRASH:"
_FRAME = re.compile(r"\((\w+)\+0x[0-9a-f]+\) ?\[0x[0-9a-f]+\]$")
_FATAL = re.compile(r"\bFATAL: ")
# These end a session and no server.
_OF_A_CONNECTION = re.compile(r"FATAL: .*(connect|WAL stream|walreceiver|the database system is)")
_NO_SPACE = re.compile(r"No space left on device|Disk quota exceeded")
_SHORTAGE = re.compile(
    r"Too many open files|Cannot allocate memory|Resource temporarily unavailable"
    r"|terminated by signal 9|walproof recorder cannot"
)
_MOST_CONFLICTS = 20

_Answer = TypeVar("_Answer")


def socket_in(folder: Path) -> Path:
    return folder / f".s.PGSQL.{PORT}"


def conninfo(folder: Path) -> str:
    """Leads to the socket in that folder."""
    return f"host={folder} port={PORT} user={USER}"


def despite_conflicts(attempt: Callable[[], _Answer]) -> _Answer:
    """A standby's recovery may cancel any query, or a session's start, so it is tried again."""
    for _ in range(_MOST_CONFLICTS):
        try:
            return attempt()
        except psycopg.OperationalError as error:
            if "conflict with recovery" not in str(error):
                raise
    return attempt()


class Connection(psycopg.Connection[TupleRow]):
    """It remembers its last statement, so that a reproducer can repeat one that showed damage."""

    _last: tuple[Any, Any] = "", None

    def execute(self, query: Any, params: Any = None, **options: Any) -> psycopg.Cursor[TupleRow]:
        self._last = query, params
        return super().execute(query, params, **options)

    def last_statement(self) -> str:
        return "" if self.closed else psycopg.ClientCursor(self).mogrify(*self._last)


class StartFailed(Exception):
    """The server exited before it accepted connections. The message is its own."""


class Node(contextlib.ExitStack):
    """`folder` holds the data directory, the socket and the log. Leaving it removes them all."""

    def __init__(
        self,
        sandbox: Sandbox,
        installation: Installation,
        name: str = "primary",
        fast: bool = False,
        reuses: bool = False,
    ) -> None:
        """A `fast` one is in memory, and one that `reuses` begins with its role's last files."""
        super().__init__()
        self.name, self.installation = name, installation
        # As at its last start.
        self.settings: Settings = {}
        self.starts = 0
        self.recovering = self.promoted = self.was_ready = False
        # Whether it has been told that the disk is full.
        self.met_full_disk = False
        # One for each folder that was recorded.
        self.lives: list[RecordedFolder] = []
        # By process id: the background processes of a recorded server.
        self.roles: dict[int, str] = {}
        # Ours, for whoever wants one to be kept.
        self.session: Connection | None = None
        self._sandbox, self._fast, self._reuses = sandbox, fast, reuses
        self._folders: list[Path] = []
        self._running = contextlib.ExitStack()
        self._process: subprocess.Popen[bytes] | None = None
        self._meant_to_run = False
        self._earlier_lines, self._stale_lock = 0, list[bytes]()
        self._new_folder()

    @property
    def folder(self) -> Path:
        return self._folders[-1]

    @property
    def data(self) -> Path:
        return self.folder / "data"

    def _new_folder(self) -> None:
        self._folder_stack = self.enter_context(contextlib.ExitStack())
        self._folders.append(self._folder_stack.enter_context(self._sandbox.folder(self._fast)))
        self._mirror = Mirror(self._sandbox.owner)
        self.callback(self.halt)

    # ---- Its data directory ----

    def initdb(self) -> None:
        # Checksums make a torn page an error. Small segments make a short run recycle WAL.
        options = ["--data-checksums", f"--wal-segsize={SEGMENT_SIZE >> 20}", "--no-sync"]
        options += ["--auth=trust", "--no-locale", "--encoding=UTF8", f"--username={USER}"]
        status, said = self.tool("initdb", *options)
        if status:
            last_lines = "\n".join(said.splitlines()[-8:])
            blame = NoVerdict if _NO_SPACE.search(said) else BadInput
            raise blame(
                f"{self.installation.bin}/initdb failed with status {status}:\n{last_lines}"
            )

    def install(self, image: Image, recorded: bool = False) -> None:
        """A second image gets a new folder, so that the first one's journal and log stay."""
        if (old := self.data).exists():
            mirror = self._mirror
            self._new_folder()
            # Few of its files will have to be written anew.
            if self.lives and self.lives[-1].has_ended:
                old.rename(self.data)
                self._mirror = mirror
        if self._reuses:
            self._mirror = self._folder_stack.enter_context(
                self._sandbox.reused(self.name, self.data)
            )
        # No reboot has happened here, so the process that the lock file names could well exist.
        self._mirror.update(self.data, image.with_files({LOCK_FILE: None}))
        if recorded:
            self.lives.append(RecordedFolder(self._sandbox, self.data, image))

    def digests(self, ignores: Callable[[str], object]) -> dict[str, bytes]:
        """By path, of what its files hold now."""
        return self._mirror.digests(self.data, ignores)

    def tool(self, program: str, *options: str) -> tuple[int, str]:
        """Runs one of the build's programs on the data directory."""
        command: list[str | Path] = [self.installation.program(program), *options, "-D", self.data]
        return self._sandbox.run(command, self.installation.environment)

    def touch(self, name: str) -> None:
        """Makes an empty file as the server would, so that a recording has it too."""
        self._sandbox.run(["sh", "-c", ': >"$0"', self.data / name], self._recording())

    def _recording(self) -> Mapping[str, str]:
        return self.lives[-1].environment if self.lives else {}

    # ---- Starting and stopping ----

    def arguments(self, settings: Settings) -> list[str]:
        """For `postgres`. They keep its socket and logs in the folder."""
        confined = {
            "listen_addresses": "",
            "port": str(PORT),
            "unix_socket_directories": str(self.folder),
            "log_directory": str(self.folder / "log"),
        }
        return as_arguments({"log_line_prefix": "%m %b[%p] ", **settings, **confined})

    def start(
        self,
        settings: Settings,
        environment: Mapping[str, str] | None = None,
        patience: float | None = PATIENCE_SECONDS,
        waits: bool = True,
    ) -> None:
        """After an immediate shutdown, if it is running. If it `waits`, the server is ready."""
        self.halt()
        self.settings, self._meant_to_run = settings, True
        self.starts, self._stale_lock = self.starts + 1, lock_line(self.data, 1)
        self._earlier_lines = len(self._log_of(self.folder).splitlines())
        # Or dblink and postgres_fdw would look for some other server of this machine.
        itself = {"PGHOST": str(self.folder), "PGPORT": str(PORT), "PGUSER": USER}
        given = self.installation.environment, itself, self._recording(), environment or {}
        variables = joined(*given)
        self._running.enter_context(self._serving(variables, patience, waits))
        self.was_ready |= waits
        if waits and self.lives and self._process:
            self.roles |= processes.roles(self._process.pid)

    @contextlib.contextmanager
    def _serving(
        self, variables: Mapping[str, str], patience: float | None, waits: bool
    ) -> Iterator[None]:
        command = [str(self.installation.bin / "postgres"), "-D", str(self.data)]
        log, data = self.folder / "server.log", self.data
        shared_files, polls = list[Path](), 0
        self._process = None
        try:
            with self._sandbox.spawn(
                [*command, *self.arguments(self.settings)], log, variables, signal.SIGQUIT, patience
            ) as self._process:
                standstill = processes.Standstill(self._process.pid)
                while not (self.is_ready() if waits else self._status()):
                    if (status := self._process.poll()) is not None:
                        if not waits:
                            break
                        raise StartFailed(self.last_words() or f"it exited with status {status}")
                    # The recorder ends a process on the spot if the disk is full.
                    if not shared_files and (self.lives or polls > _QUICK_START):
                        shared_files = processes.shared_files(self._process.pid)
                    if (polls := polls + 1) > _SLOW_START and standstill.has_lasted():
                        raise StartFailed(f"{STUCK}\n{self.last_words()}")
                    time.sleep(0.004)
                shared_files = processes.shared_files(self._process.pid)
                yield
        finally:
            # A postmaster that exits removes its lock file, after its shared memory.
            if self._process and (key_and_id := lock_line(data, _SHARED_MEMORY_LINE)):
                processes.remove_system_v_memory(self._process.pid, int(key_and_id[-1]))
                for file in shared_files:
                    file.unlink(missing_ok=True)

    def _status(self) -> list[bytes]:
        # A postmaster that was killed has left its lock file.
        is_own = lock_line(self.data, 1) != self._stale_lock
        return lock_line(self.data, _STATUS_LINE) if is_own else []

    def is_ready(self) -> bool:
        return self._status() == [b"ready"] and bool(self.pid)

    @contextlib.contextmanager
    def running(
        self, settings: Settings, environment: Mapping[str, str] | None = None
    ) -> Iterator[None]:
        """An immediate shutdown follows the block."""
        self.start(settings, environment)
        try:
            yield
        finally:
            self.halt()

    def halt(self) -> None:
        """An immediate shutdown."""
        self.session, self._meant_to_run = None, False
        self._running.close()

    def begin_shutdown(self) -> None:
        self.session = None
        self.signal(signal.SIGINT)

    def shut_down(self) -> None:
        """A fast shutdown, which ends with a checkpoint."""
        assert self._process
        self.begin_shutdown()
        # After a crash in the last checkpoint, the postmaster of version 15 still exits with 0.
        if self._process.wait() or self.crashed():
            raise StartFailed(f"the shutdown failed: {self.last_words()}")
        self.halt()

    def signal(self, number: signal.Signals) -> None:
        if self._process:
            self._process.send_signal(number)

    def wake_postmaster(self) -> None:
        """Before version 16, ServerLoop sleeps through a signal handled just before its select().

        A walreceiver that was asked for then starts 15 s late. This signal only ends the sleep.
        """
        if self.installation.major < 16:
            self.signal(signal.SIGCHLD)

    @property
    def pid(self) -> int | None:
        """The postmaster's, while it lives."""
        return self._process.pid if self._process and self._process.poll() is None else None

    # ---- Queries ----

    def connect(self, database: str = "postgres", options: str | None = None) -> Connection:
        where = psycopg.conninfo.make_conninfo(conninfo(self.folder), options=options)
        return despite_conflicts(
            lambda: Connection.connect(
                where, dbname=database, autocommit=True, client_encoding="utf8"
            )
        )

    def keep_connection(self, database: str = "postgres", options: str | None = None) -> Connection:
        """It is closed when the server stops."""
        connection = self.connect(database, options)
        self._running.callback(connection.close)
        return connection

    def run(self, statement: str) -> None:
        assert self.session
        self.session.execute(statement)

    def ask(self, query: str, *values: object) -> object:
        assert self.session
        [(answer,)] = self.session.execute(query, values or None)
        return answer

    def lsn(self, expression: str) -> int:
        return int(str(self.ask(f"SELECT coalesce(({expression}) - '0/0', 0)")))

    # ---- What became of it ----

    def log(self) -> str:
        return "".join(map(self._log_of, self._folders))

    @staticmethod
    def _log_of(folder: Path) -> str:
        files = [*folder.glob("server.log"), *sorted(folder.glob("log/*"))]
        return "".join(file.read_text("utf-8", "replace") for file in files)

    def since_start(self) -> list[str]:
        return self._log_of(self.folder).splitlines()[self._earlier_lines :]

    def failed(self) -> bool:
        """Whether it has stopped by itself, or is about to."""
        if self._meant_to_run and self.pid and not self.crashed():
            with contextlib.suppress(psycopg.Error), self.connect():
                return False
        return self._meant_to_run

    def crashed(self) -> bool:
        """Whether a signal, a PANIC or an assertion has ended a process since the last start."""
        status = self._process.returncode or 0 if self._process else 0
        return not 0 <= status < 128 or bool(_CRASH.search("\n".join(self.since_start())))

    def refused(self) -> bool:
        """Whether it has stopped with a FATAL, and without a crash."""
        return not self.crashed() and bool(_FATAL.match(self.last_words()))

    def lacked_resources(self) -> bool:
        """Whether the machine, and not the server, may be to blame for a failure."""
        killed = self._process is not None and self._process.returncode == -signal.SIGKILL
        log = self.log()
        no_space = _NO_SPACE.search(log) and not self.met_full_disk
        return killed or bool(no_space or _SHORTAGE.search(log))

    def last_words(self) -> str:
        """The gravest complaint since the last start, with its details, or else the last lines."""
        lines = self.since_start()
        for kind in (_CRASH, _FATAL, _COMPLAINT):
            for number, line in enumerate(lines):
                if kind.search(line) and not _OF_A_CONNECTION.search(line):
                    after = "\n".join(lines[number + 1 : number + 4])
                    details = re.findall(r"(?:DETAIL|HINT|CONTEXT): .*", after)
                    said = re.sub(r"^.*?(?:\[[0-9]+\] |(?=FATAL))", "", line)
                    # An assertion logs its stack afterwards, with ExceptionalCondition first.
                    frames = lines[number + 2 :] if said.startswith("TRAP") else lines[:number]
                    return "\n".join([said + _stack(frames), *details])
        return "\n".join(lines[-5:])


def _stack(lines: list[str]) -> str:
    """The innermost exported functions of a process that a signal has ended, and its record."""
    frames = (_FRAME.search(line) for line in lines if "/libc.so" not in line)
    functions = [frame[1] for frame in frames if frame][:3]
    records = (line.replace(" OF THE CRASH", "") for line in lines if line.startswith(_OF_A_CRASH))
    return "\n".join([f", in {' from '.join(functions)}", *records]) if functions else ""


def lock_line(data: Path, number: int) -> list[bytes]:
    try:
        lines = (data / LOCK_FILE).read_bytes().splitlines()
    except FileNotFoundError:
        return []
    return lines[number - 1].split() if number <= len(lines) else []
