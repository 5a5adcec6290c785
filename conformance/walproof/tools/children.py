"""Child processes that end when their `with` block does, or when the command is interrupted."""

import contextlib
import os
import subprocess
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
