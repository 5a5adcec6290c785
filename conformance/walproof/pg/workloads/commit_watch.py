"""Hears of every commit just before its client does, whatever program the client is."""

import contextlib
import socket
import struct
import threading
from collections.abc import Callable, Iterator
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


class CommitWatch(agent.Listener):
    def __init__(self, box: Sandbox, now: Callable[[], int]) -> None:
        self.reports = Spilled[Report]()
        # Runs after each commit, while its backend waits, unless it is running already.
        self.between_commits: Callable[[], None] = lambda: None
        self._now = now
        self._busy, self._noting = threading.Lock(), threading.Lock()
        super().__init__(box, "WALPROOF_COMMITS", self._listen)

    @contextlib.contextmanager
    def running(self, between_commits: Callable[[], None]) -> Iterator[None]:
        """After the block it has ended for the last time."""
        self.between_commits = between_commits
        try:
            yield
        finally:
            with self._busy:
                self.between_commits = lambda: None

    def _listen(self, backend: socket.socket) -> None:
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
