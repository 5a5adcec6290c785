"""Runs a session in a process of its own, which clears up and ends when its parent does."""

import contextlib
import os
import queue
import signal
import socket
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

from walproof.errors import BadInput, NoVerdict
from walproof.executor.session import Lost, Session
from walproof.tools import parallel

# A Dask worker outlives a client that was killed, and so does not close the line.
_MOST_IDLE_SECONDS = 120


class Died(Lost):
    """The process has, but its machine is still there."""


@dataclass(frozen=True)
class Process:
    session: Session[Any, Any]
    folder: str | None = None

    @contextlib.contextmanager
    def open(self, cancelled: threading.Event, cores: int) -> Iterator[Callable[[Any], Any]]:
        ours, theirs = socket.socketpair()
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                # Standard output holds only results, whatever a user's scenario prints.
                stdout=2,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )

        def ask(task: Any) -> Any:
            try:
                line.send(task)
                while not line.poll(0.05):
                    if cancelled.is_set():
                        # It then clears up, and may still answer with what it has found.
                        ours.shutdown(socket.SHUT_WR)
                answer, error = line.recv()
            except (EOFError, ConnectionError) as broken:
                if cancelled.is_set():
                    raise NoVerdict("interrupted") from broken
                raise Died(f"a worker's process ended with status {process.wait()}") from broken
            if error:
                raise error
            return answer

        try:
            with ours, Connection(os.dup(ours.fileno())) as line:
                line.send((self.session, cores))
                yield ask
        finally:
            process.wait()


def _serve(line: Connection, cancelled: threading.Event) -> None:
    tasks = queue.SimpleQueue[Any]()
    session, cores = line.recv()

    def listen() -> None:
        with contextlib.suppress(EOFError, OSError):
            while True:
                tasks.put(line.recv())
        cancelled.set()

    def next_task() -> Any:
        deadline = time.monotonic() + _MOST_IDLE_SECONDS
        while not cancelled.is_set() and time.monotonic() < deadline:
            with contextlib.suppress(queue.Empty):
                return tasks.get(timeout=0.05)
        return None

    threading.Thread(target=listen, daemon=True).start()
    try:
        with session.open(cancelled, cores) as do:
            while (task := next_task()) is not None:
                line.send((do(task), None))
    except (BadInput, NoVerdict, OSError) as error:
        if not cancelled.is_set():
            line.send((None, error))
    except Exception:
        if not cancelled.is_set():
            line.send((None, RuntimeError(f"in a worker:\n{traceback.format_exc()}")))


if __name__ == "__main__":
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt, EOFError, OSError):
        parallel.interruptibly(lambda cancelled: _serve(Connection(int(sys.argv[1])), cancelled))
    # Nothing is left to clear up, and freeing a long recording object by object takes seconds.
    sys.stderr.flush()
    os._exit(0)
