"""Child processes and scratch folders that outlive neither their `with` block nor walproof."""

import contextlib
import os
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO

from walproof.errors import NoVerdict

_running: set[subprocess.Popen[str]] = set()
_lock = threading.Lock()


@contextlib.contextmanager
def spawn(
    command: Sequence[str | Path],
    cwd: Path | None = None,
    stderr: int | IO[str] = subprocess.STDOUT,
    environment: Mapping[str, str] | None = None,
) -> Iterator[subprocess.Popen[str]]:
    """Starts a child with line-buffered pipes to its standard input and output."""
    try:
        child = subprocess.Popen(
            command,
            cwd=cwd,
            env={**os.environ, **environment} if environment else None,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            encoding="utf-8",
            errors="replace",
            bufsize=1,
        )
    except OSError as error:
        raise NoVerdict(f"cannot start {command[0]}: {error.strerror}") from error
    with _lock:
        _running.add(child)
    try:
        with _if_we_are_killed('kill -KILL "$1"', str(child.pid)):
            yield child
    finally:
        child.kill()
        child.wait()
        with _lock:
            _running.discard(child)
        for pipe in (child.stdin, child.stdout):
            with contextlib.suppress(OSError):
                if pipe:
                    pipe.close()


@contextlib.contextmanager
def scratch(prefix: str) -> Iterator[Path]:
    folder = tempfile.TemporaryDirectory(prefix=f"walproof-{prefix}-")
    # The pause lets the children that write there die first.
    with _if_we_are_killed('sleep 1; rm -rf -- "$1"', folder.name), folder:
        yield Path(folder.name)


@contextlib.contextmanager
def _if_we_are_killed(script: str, argument: str) -> Iterator[None]:
    """A shell waits for the end of a pipe. PR_SET_PDEATHSIG would fire when a thread ends."""
    with subprocess.Popen(
        ["/bin/sh", "-c", f"read _; {script}", "walproof-cleanup", argument],
        cwd="/",
        env={"PATH": os.defpath},
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        # Out of reach of a signal to our process group.
        start_new_session=True,
    ) as shell:
        try:
            yield
        finally:
            shell.kill()


@contextlib.contextmanager
def deadline(child: subprocess.Popen[str], seconds: float) -> Iterator[threading.Event]:
    """Kills the child if the block takes too long. The event then is set."""
    expired = threading.Event()

    def expire() -> None:
        expired.set()
        child.kill()

    timer = threading.Timer(seconds, expire)
    timer.daemon = True
    timer.start()
    try:
        yield expired
    finally:
        timer.cancel()


def kill_all() -> None:
    with _lock:
        for child in _running:
            child.kill()
