"""A scratch folder, and processes that run in it without privileges and end with it."""

import contextlib
import fcntl
import os
import pwd
import re
import resource
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from walproof.cluster import processes, scratch
from walproof.crash.mirror import Mirror
from walproof.errors import BadInput, NoVerdict
from walproof.tools import parallel

Answer = TypeVar("Answer")

# A process that lives longer than this is taken to hang.
PATIENCE_SECONDS = 120.0
# Longer than the five seconds after which a quitting postmaster kills its children itself.
GRACE_SECONDS = 10.0

_UNPRIVILEGED = "nobody"
_MEMORY = Path("/dev/shm")
_FREE_MEMORY_BYTES = 2 << 30
# Fits a socket's address with our additions, and needs no quoting in LD_PRELOAD or a setting.
_PLAIN_PATH = re.compile(r"[\w./+-]{1,50}", re.ASCII)


class Sandbox:
    def __init__(self, cancelled: threading.Event) -> None:
        self.cancelled = cancelled
        self.owner: tuple[int, int] | None = None
        self.user = str(os.geteuid())
        if os.geteuid() == 0:
            try:
                account = pwd.getpwnam(_UNPRIVILEGED)
            except KeyError as error:
                raise NoVerdict(
                    f"PostgreSQL refuses to run as root, and there is no user {_UNPRIVILEGED}"
                ) from error
            self.owner, self.user = (account.pw_uid, account.pw_gid), _UNPRIVILEGED
        # The first command is the trial of it.
        self._has_setpriv = True
        self._has_setpriv = self._succeeds(["true"], tethered=True)
        usual = Path(tempfile.gettempdir()).resolve()
        usable = _PLAIN_PATH.fullmatch(str(usual)) and self.can_enter(usual)
        self._folders = contextlib.ExitStack()
        self._libraries: dict[Callable[[], Path], Path] = {}
        self._spares: dict[str, list[tuple[Path, Mirror]]] = {}
        self._lock = threading.Lock()
        self.root = self._folders.enter_context(
            scratch.folder_in(usual if usable else Path("/tmp"))
        )
        # For folders that live a moment, and whose device does not matter.
        self.fast_root = self.root
        if "TMPDIR" not in os.environ and self._memory_will_do():
            self.fast_root = self._folders.enter_context(scratch.folder_in(_MEMORY))

    def _memory_will_do(self) -> bool:
        try:
            with tempfile.TemporaryFile(dir=_MEMORY) as file:
                # For debug_io_direct. A tmpfs refuses it before Linux 6.6.
                fcntl.fcntl(file, fcntl.F_SETFL, os.O_DIRECT)
            free = shutil.disk_usage(_MEMORY).free
        except OSError:
            return False
        return free >= _FREE_MEMORY_BYTES and self.can_enter(_MEMORY)

    def remove(self) -> None:
        self._folders.close()

    def library(self, build: Callable[[], Path]) -> Path:
        """A copy that the server's user can load, as the cache may be closed to it."""
        with self._lock:
            if build not in self._libraries:
                built = build()
                self._libraries[build] = shutil.copyfile(built, self.root / built.name)
                self._libraries[build].chmod(0o644)
            return self._libraries[build]

    def can_enter(self, folder: Path) -> bool:
        return self._succeeds(["sh", "-c", 'cd "$0"', folder])

    @contextlib.contextmanager
    def folder(self, fast: bool = False) -> Iterator[Path]:
        """A private folder of the unprivileged user's, for the length of the block."""
        folder = Path(tempfile.mkdtemp(prefix="", dir=self.fast_root if fast else self.root))
        try:
            self.give(folder)
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    @contextlib.contextmanager
    def reused(self, role: str, data: Path) -> Iterator[Mirror]:
        """For the block, moves the last data directory of that role to a path in a fast folder."""
        with self._lock:
            spares = self._spares.setdefault(role, [])
            place, mirror = spares.pop() if spares else (None, Mirror(self.owner))
        if place:
            place.rename(data)
        yield mirror
        with contextlib.suppress(OSError), self._lock:
            spares.append((data.rename(self.fast_root / f"spare-{id(mirror)}"), mirror))

    def give(self, path: Path) -> None:
        if self.owner:
            os.chown(path, *self.owner, follow_symlinks=False)

    def run(
        self,
        command: Sequence[str | Path],
        environment: Mapping[str, str] | None = None,
        patience: float | None = PATIENCE_SECONDS,
        as_caller: bool = False,
    ) -> tuple[int, str]:
        """The exit status and output of a program that ends by itself."""
        with self.folder(fast=True) as folder:
            output = folder / "output"
            with self.spawn(command, output, environment, None, patience, as_caller) as process:
                status = process.wait()
            return status, output.read_text("utf-8", "replace").strip()

    @contextlib.contextmanager
    def spawn(
        self,
        command: Sequence[str | Path],
        output: Path,
        environment: Mapping[str, str] | None = None,
        quit_with: signal.Signals | None = None,
        patience: float | None = PATIENCE_SECONDS,
        as_caller: bool = False,
    ) -> Iterator[subprocess.Popen[bytes]]:
        """Ends the process when the block ends, the run is cancelled or patience runs out.

        The last two raise NoVerdict in place of whatever the block made of the process's death.
        The user's own scripts run `as_caller`: with the user's rights, folder and locale.
        """
        self._refuse_if_cancelled()
        home = {"HOME": str(output.parent), "TMPDIR": str(output.parent), "LC_ALL": "C"}
        with output.open("ab") as file:
            variables = {**({} if as_caller else home), **(environment or {})}
            folder = None if as_caller else output.parent
            process = self._start(command, folder, file.fileno(), variables, True)
        finished, hung = threading.Event(), threading.Event()

        def supervise() -> None:
            started = time.monotonic()
            while not finished.wait(0.05) and not self.cancelled.is_set():
                if patience is not None and time.monotonic() - started > patience:
                    hung.set()
                    break
            _end(process, quit_with)

        supervisor = threading.Thread(target=supervise)
        supervisor.start()
        try:
            yield process
        finally:
            finished.set()
            supervisor.join()
            self._refuse_if_cancelled()
            if hung.is_set():
                hangs = f"{Path(command[0]).name} hangs: stopped after {patience:.0f} s"
                last_lines = output.read_text("utf-8", "replace").splitlines()[-5:]
                raise NoVerdict("\n".join([hangs, *last_lines]))

    def _refuse_if_cancelled(self) -> None:
        if self.cancelled.is_set():
            raise NoVerdict("interrupted")

    def _succeeds(self, command: Sequence[str | Path], tethered: bool = False) -> bool:
        try:
            return self._start(command, Path("/"), subprocess.DEVNULL, {}, tethered).wait() == 0
        except BadInput:
            return False

    def _start(
        self,
        command: Sequence[str | Path],
        cwd: Path | None,
        output: int,
        environment: Mapping[str, str],
        tethered: bool,
    ) -> subprocess.Popen[bytes]:
        """A tethered process quits even if walproof is killed. Without `cwd` it is the caller's."""
        user, group = self.owner if self.owner and cwd else (None, None)
        options = ["--pdeathsig", "QUIT"] if tethered else []
        # To drop privileges, Python first copies its address space, and setpriv does not.
        if self._has_setpriv and user is not None:
            options += [f"--reuid={user}", f"--regid={group}", "--clear-groups"]
            user = group = None
            # It must not load a library of the unprivileged user's while it is root.
            if "LD_PRELOAD" in environment:
                environment = dict(environment)
                preloading = 'export LD_PRELOAD="$0"; exec "$@"', environment.pop("LD_PRELOAD")
                command = ["sh", "-c", *preloading, *command]
        if self._has_setpriv and options:
            command = ["setpriv", *options, *command]
        try:
            return subprocess.Popen(
                command,
                cwd=cwd,
                env={**os.environ, **environment},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                user=user,
                group=group,
                extra_groups=None if user is None else [],
                # A terminal's Ctrl-C is for walproof, which then ends its processes in order.
                start_new_session=True,
            )
        except OSError as error:
            raise BadInput(f"cannot run {command[0]}: {error.strerror}") from error


def joined(*environments: Mapping[str, str]) -> dict[str, str]:
    """The later ones win, but every library to preload is kept."""
    merged = {name: value for each in environments for name, value in each.items()}
    if libraries := [each["LD_PRELOAD"] for each in environments if "LD_PRELOAD" in each]:
        merged["LD_PRELOAD"] = " ".join(libraries)
    return merged


def _end(process: subprocess.Popen[bytes], quit_with: signal.Signals | None) -> None:
    if quit_with:
        process.send_signal(quit_with)
        process.send_signal(signal.SIGCONT)
    deadline = time.monotonic() + (GRACE_SECONDS if quit_with else 0)
    while process.poll() is None:
        if time.monotonic() >= deadline:
            processes.kill_family(process.pid)
            process.wait()
        time.sleep(0.002)


@contextlib.contextmanager
def opened(cancelled: threading.Event) -> Iterator[Sandbox]:
    """Nothing of it is left after the block."""
    with _without_pg_variables(), _without_core_dumps():
        sandbox = Sandbox(cancelled)
        try:
            yield sandbox
        finally:
            sandbox.remove()


def within(work: Callable[[Sandbox], Answer]) -> Answer:
    def in_a_sandbox(cancelled: threading.Event) -> Answer:
        with opened(cancelled) as sandbox:
            return work(sandbox)

    return parallel.interruptibly(in_a_sandbox)


@contextlib.contextmanager
def _without_pg_variables() -> Iterator[None]:
    """They would steer the server, and also libpq in this process, to another cluster."""
    hidden = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith("PG")}
    try:
        yield
    finally:
        os.environ.update(hidden)


@contextlib.contextmanager
def _without_core_dumps() -> Iterator[None]:
    """A PANIC would write one into the data folder, behind the recorder's back."""
    limits = resource.getrlimit(resource.RLIMIT_CORE)
    resource.setrlimit(resource.RLIMIT_CORE, (0, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_CORE, limits)
