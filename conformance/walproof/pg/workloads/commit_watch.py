"""Hears of every commit just before its client does, whatever program the client is."""

import contextlib
import socket
import struct
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from walproof.cluster.sandbox import Sandbox
from walproof.cluster.settings import Settings
from walproof.pg import agent
from walproof.pg.case import Told
from walproof.pg.io import wal
from walproof.pg.run.recording import Recording
from walproof.spill import Spilled

# struct report, in conformance/agent/commits.c.
_REPORT = struct.Struct("=QII")
_OFF = ("off", "false", "no", "0")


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


def told(recorded: Recording, reports: Iterable[Report], users: Settings) -> Iterator[Told]:
    """A workload may waive a commit's durability. The user's own setting does not."""
    regardless = users.get("synchronous_commit", "").lower() in _OFF
    ends_prepared = {
        lsn for info in wal.ENDS_PREPARED for lsn in recorded.log.starts[wal.XACT, info]
    }
    furthest = 0
    for place, lsn, xid, synchronous in reports:
        if lsn in ends_prepared or (xid and (synchronous or regardless)):
            # A process crash has lost it, if the WAL has another record there.
            there = lsn if not xid or recorded.log.transaction_at(lsn) == xid else sys.maxsize
            if there > furthest:
                yield Told(recorded.history.steps_before(place), furthest := there, xid)
