"""One cluster in a sandbox: creating it, starting it, connecting to it."""

import contextlib
import re
import signal
import subprocess
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

import psycopg
from psycopg.rows import TupleRow

from walproof.errors import BadInput, NoVerdict
from walproof.pg import wreckage
from walproof.pg.installation import Installation
from walproof.pg.sandbox import Sandbox
from walproof.pg.settings import Settings, as_arguments

Connection = psycopg.Connection[TupleRow]

LOCK_FILE = "postmaster.pid"
_SHARED_MEMORY_LINE = 7
_STATUS_LINE = 8
SEGMENT_SIZE = 1 << 20
_USER = "walproof"
_PORT = 5432
_COMPLAINT = re.compile(r"\b(FATAL|PANIC|ERROR): |terminated by signal|^TRAP: ")
_SHORTAGE = re.compile(
    r"No space left on device|Disk quota exceeded|Too many open files|Cannot allocate memory"
    r"|Resource temporarily unavailable|terminated by signal 9|walproof recorder cannot"
)


def socket_in(folder: Path) -> Path:
    return folder / f".s.PGSQL.{_PORT}"


def conninfo(folder: Path) -> str:
    """Leads to the socket in that folder."""
    return f"host={folder} port={_PORT} user={_USER}"


class StartFailed(Exception):
    """The server exited before it accepted connections. The message is its own."""


class Server:
    """`folder` holds the data folder, the socket and the log."""

    def __init__(self, sandbox: Sandbox, installation: Installation, folder: Path) -> None:
        self.data = folder / "data"
        self._sandbox = sandbox
        self._bin = installation.bin
        self._folder = folder
        self._earlier_lines = 0
        self._process: subprocess.Popen[bytes] | None = None

    def initdb(self) -> None:
        # Checksums make a torn page an error. Small segments make a short run recycle WAL.
        options = ["--data-checksums", f"--wal-segsize={SEGMENT_SIZE >> 20}", "--no-sync"]
        options += ["--auth=trust", "--no-locale", "--encoding=UTF8", f"--username={_USER}"]
        status, said = self._sandbox.run([self._bin / "initdb", *options, "-D", self.data])
        if status:
            last_lines = "\n".join(said.splitlines()[-8:])
            blame = NoVerdict if "No space left on device" in said else BadInput
            raise blame(f"{self._bin}/initdb failed with status {status}:\n{last_lines}")

    def pg_checksums(self, *options: str) -> tuple[int, str]:
        return self._sandbox.run([self._bin / "pg_checksums", *options, "-D", self.data])

    def arguments(self, settings: Settings) -> list[str]:
        """For `postgres`. They keep its socket and logs in the folder."""
        confined = {
            "listen_addresses": "",
            "port": str(_PORT),
            "unix_socket_directories": str(self._folder),
            "log_directory": str(self._folder / "log"),
        }
        return as_arguments({"log_line_prefix": "%m %b[%p] ", **settings, **confined})

    @contextlib.contextmanager
    def running(
        self, settings: Settings, environment: Mapping[str, str] | None = None
    ) -> Iterator[None]:
        """Waits until the server is ready. An immediate shutdown follows the block."""
        command = [str(self._bin / "postgres"), "-D", str(self.data), *self.arguments(settings)]
        log = self._folder / "server.log"
        shared_files: list[Path] = []
        self._process = None
        self._earlier_lines = len(self.log().splitlines())
        try:
            with self._sandbox.spawn(command, log, environment, signal.SIGQUIT) as self._process:
                while self._lock_file_line(_STATUS_LINE) != [b"ready"]:
                    if (status := self._process.poll()) is not None:
                        raise StartFailed(self.complaint() or f"it exited with status {status}")
                    shared_files = shared_files or wreckage.shared_files(self._process.pid)
                    time.sleep(0.005)
                shared_files = wreckage.shared_files(self._process.pid)
                yield
        finally:
            # A postmaster that exits removes its lock file, after its shared memory.
            if self._process and (key_and_id := self._lock_file_line(_SHARED_MEMORY_LINE)):
                wreckage.remove_system_v_memory(self._process.pid, int(key_and_id[-1]))
                for file in shared_files:
                    file.unlink(missing_ok=True)

    def _lock_file_line(self, number: int) -> list[bytes]:
        try:
            lines = (self.data / LOCK_FILE).read_bytes().splitlines()
        except FileNotFoundError:
            return []
        return lines[number - 1].split() if number <= len(lines) else []

    @property
    def pid(self) -> int | None:
        """The postmaster's, while it lives."""
        return self._process.pid if self._process and self._process.poll() is None else None

    def wake_postmaster(self) -> None:
        """Before version 16, ServerLoop sleeps through a signal handled just before its select().

        A walreceiver that was asked for then starts 15 s late. This signal only ends the sleep.
        """
        if self._process:
            self._process.send_signal(signal.SIGCHLD)

    def begin_shutdown(self) -> None:
        assert self._process
        self._process.send_signal(signal.SIGINT)

    def shut_down(self) -> None:
        """A fast shutdown, which ends with a checkpoint."""
        assert self._process
        self.begin_shutdown()
        if status := self._process.wait():
            raise NoVerdict(f"the server shut down with status {status}:\n{self.complaint()}")

    def connect(self) -> Connection:
        return psycopg.connect(conninfo(self._folder), dbname="postgres", autocommit=True)

    def log(self) -> str:
        files = [*self._folder.glob("server.log"), *sorted(self._folder.glob("log/*"))]
        return "".join(file.read_text("utf-8", "replace") for file in files)

    def lacked_resources(self) -> bool:
        """Whether the machine, and not the server, may be to blame for a failure."""
        killed = self._process is not None and self._process.returncode == -signal.SIGKILL
        return killed or bool(_SHORTAGE.search(self.log()))

    def complaint(self) -> str:
        """The first error since the last start, with its details, or else the last lines."""
        lines = self.log().splitlines()[self._earlier_lines :]
        for number, line in enumerate(lines):
            if _COMPLAINT.search(line):
                details = re.findall(
                    r"(?:DETAIL|HINT|CONTEXT): .*", "\n".join(lines[number + 1 : number + 3])
                )
                return "\n".join([re.sub(r"^.*?\[[0-9]+\] ", "", line), *details])
        return "\n".join(lines[-5:])
