"""Puts the logs of two processes into one order, by what caused what and with no clock.

Each log keeps its own order, and:
- a message is read after it is sent;
- the two halves of a handshake are one step;
- a connection ends after all that was sent or read on it.

No process logs a Disconnect, or the crash that stands for the time before its first start.
"""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from walproof.conform.server_log import Line
from walproof.errors import NoVerdict

_SENDS = {"SendWal": "wal", "AnnounceFlush": "wal", "SendReply": "reply"}
_READS = {"ReceiveWal": "wal", "ReceiveReply": "reply"}
_STOPS = {"StopSender", "StopReceiver"}
_CRASHES = {"PrimaryCrash", "StandbyCrash"}
_EXITS = _CRASHES | {"FinishShutdown"}
_STARTS = {"PrimaryRestart": "PrimaryCrash", "StandbyRestart": "StandbyCrash"}
_AFTER_REQUEST = {"ConnectFinish", "StopReceiver", "StandbyCrash"}


class Event(NamedTuple):
    action: str
    # The lines that show the state after it.
    lines: tuple[Line, ...] = ()


def merge(primary: Sequence[Line], standby: Sequence[Line]) -> Iterator[Event]:
    yield Event("Init")
    for log in (primary, standby):
        _check_nothing_is_lost(log)
        yield Event(_STARTS[log[0].step])
    yield from _Merger(primary, standby).events()


def _check_nothing_is_lost(log: Sequence[Line]) -> None:
    """A process that is killed at any other time may have taken a step that it did not log."""
    if not log or log[0].step not in _STARTS:
        raise NoVerdict("a server's trace does not begin with its start")
    for number, line in enumerate(log[1:], 1):
        if line.step in _STARTS and log[number - 1].step not in _EXITS:
            raise NoVerdict(f"a step may be missing before line {number + 1}, {line.step}")


class _Merger:
    def __init__(self, primary: Sequence[Line], standby: Sequence[Line]) -> None:
        self._primary, self._standby = deque(primary), deque(standby)
        self._accepted = {line.connection for line in primary if line.step == "ConnectAccept"}
        self._connected: set[int] = set()
        self._ended: set[int] = set()
        self._in_flight: Counter[tuple[int, str]] = Counter()
        self._traffic_left = Counter(
            line.connection for line in (*primary, *standby) if line.step in _SENDS | _READS
        )

    def events(self) -> Iterator[Event]:
        while logs := [log for log in (self._standby, self._primary) if log]:
            if ready := [log for log in logs if self._is_ready(log[0])]:
                yield from self._place(ready[0].popleft())
            elif self._meet():
                yield self._connect()
            else:
                steps = " or ".join(log[0].step for log in logs)
                raise NoVerdict(f"the traces fit no order: nothing logged can have led to {steps}")

    def _awaits_accept(self, line: Line) -> bool:
        return line.step in _AFTER_REQUEST and line.connection in self._accepted - self._connected

    def _ends_connection(self, line: Line) -> bool:
        return line.step in _STOPS | _EXITS and line.connection in self._connected - self._ended

    def _is_ready(self, line: Line) -> bool:
        if line.step in ("ConnectAccept", "ConnectFinish") or self._awaits_accept(line):
            return False
        if line.step in _READS:
            return self._in_flight[line.connection, _READS[line.step]] > 0
        return not self._ends_connection(line) or self._traffic_left[line.connection] == 0

    def _meet(self) -> bool:
        return (
            bool(self._primary and self._standby)
            and self._primary[0].step == "ConnectAccept"
            and self._primary[0].connection == self._standby[0].connection
            and self._awaits_accept(self._standby[0])
        )

    def _connect(self) -> Event:
        accept = self._primary.popleft()
        self._connected.add(accept.connection)
        # The standby may have stopped before it read the answer.
        if self._standby[0].step != "ConnectFinish":
            return Event("Connect", (accept,))
        return Event("Connect", (accept, self._standby.popleft()))

    def _place(self, line: Line) -> Iterator[Event]:
        if way := _SENDS.get(line.step) or _READS.get(line.step):
            self._in_flight[line.connection, way] += 1 if line.step in _SENDS else -1
            self._traffic_left[line.connection] -= 1
        if self._ends_connection(line):
            self._ended.add(line.connection)
            if line.step in _STOPS:
                yield Event("Disconnect")
        if line.step in _STOPS and line.connection not in self._accepted:
            yield Event("GiveUpHandshake", (line,))
        else:
            # A crash is logged before it happens, so its line does not show what it leaves.
            yield Event(line.step, () if line.step in _CRASHES else (line,))
