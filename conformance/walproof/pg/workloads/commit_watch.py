"""Hears of every commit just before its client does, whatever program the client is."""

import contextlib
import socket
import struct
import threading
from collections.abc import Callable
from typing import NamedTuple

from walproof.cluster.sandbox import Sandbox
from walproof.pg import agent
from walproof.spill import Spilled

# struct report, in conformance/agent/commits.c.
_REPORT = struct.Struct("=QII")


class Report(NamedTuple):
    # In the server's journal.
    place: int
    lsn: int
    # 0 if the transaction had none. It may still have ended a prepared one.
    xid: int
    synchronous: bool


class CommitWatch(contextlib.ExitStack):
    """Leave it only after the server has stopped."""

    def __init__(self, box: Sandbox, now: Callable[[], int]) -> None:
        super().__init__()
        self.reports = Spilled[Report]()
        # Runs after each commit, while its backend waits, unless it is running already.
        self.between_commits: Callable[[], None] = lambda: None
        self._now = now
        self._busy, self._noting = threading.Lock(), threading.Lock()
        folder = self.enter_context(box.folder())
        self._listener, self.environment = agent.listen(box, folder, "WALPROOF_COMMITS")
        accepting = threading.Thread(target=self._accept)
        accepting.start()
        self.callback(self._listener.close)
        self.callback(accepting.join)
        self.callback(self._listener.shutdown, socket.SHUT_RDWR)

    def settle(self) -> None:
        """Returns once `between_commits` has ended for the last time."""
        with self._busy:
            self.between_commits = lambda: None

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                backend, _ = self._listener.accept()
                threading.Thread(target=self._listen, args=[backend], daemon=True).start()

    def _listen(self, backend: socket.socket) -> None:
        with backend, contextlib.suppress(OSError):
            while len(message := backend.recv(_REPORT.size, socket.MSG_WAITALL)) == _REPORT.size:
                lsn, xid, synchronous = _REPORT.unpack(message)
                with self._noting:
                    self.reports.append(Report(self._now(), lsn, xid, bool(synchronous)))
                if xid and self._busy.acquire(blocking=False):
                    try:
                        self.between_commits()
                    finally:
                        self._busy.release()
                backend.send(b".", socket.MSG_NOSIGNAL)
