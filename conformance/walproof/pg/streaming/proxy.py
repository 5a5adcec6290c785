"""A proxy between a WAL receiver and its sender, which notes the replies and can cut the line.

Of a WAL message it reads only the start position, since a patch may change the rest.
"""

import contextlib
import socket
import struct
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from walproof.cluster.node import conninfo, socket_in
from walproof.pg.run.observer import Observer

# So many messages in a row, all with the same positions, are a busy loop.
SPIN = 1000

_WAL, _REPLY = b"w", b"r"
_COPY_DATA, _KEY_DATA = b"d", b"K"
_LENGTH = struct.Struct("!I")


class Proxy:
    """`upstream` gives the sender's socket folder, which changes with each power loss."""

    def __init__(
        self, observer: Observer, node: str, folder: Path, upstream: Callable[[], Path]
    ) -> None:
        self.conninfo = f"{conninfo(folder)} application_name={node}"
        # The furthest start of a WAL message, then the furthest write, flush and apply positions.
        self.furthest = [0, 0, 0, 0]
        self._observer, self._node, self._upstream = observer, node, upstream
        self._open = True
        self._line: _Line | None = None
        self._lock = threading.Lock()
        self._listener = socket.create_server(str(socket_in(folder)), family=socket.AF_UNIX)
        # The folder is private to the server's user, who may not be ours.
        socket_in(folder).chmod(0o777)
        self._accepting = threading.Thread(target=self._accept)
        self._accepting.start()

    @property
    def streaming(self) -> bool:
        return bool((line := self._line) and line.last_reply and not line.ended)

    @property
    def spinning(self) -> bool:
        return bool((line := self._line) and line.repeats >= SPIN and not line.ended)

    @property
    def echoing(self) -> list[int]:
        """The two processes, if they do nothing but ask for and give the same reply."""
        line = self._line
        return line.pids if line and line.echoes >= SPIN and not line.ended else []

    def cut(self) -> None:
        """Until `mend`, nothing is relayed or noted."""
        with self._lock:
            self._open = False
            self._hang_up()

    def mend(self) -> None:
        self._open = True

    def wake_sender(self) -> None:
        """Repeats the last reply, as the receiver itself does from time to time."""
        if (line := self._line) and line.last_reply:
            with contextlib.suppress(OSError), line.sending:
                line.sender.sendall(line.last_reply)

    def close(self) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._accepting.join()
        self._listener.close()
        self.cut()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                receiver, _ = self._listener.accept()
                with self._lock:
                    self._hang_up()
                    self._connect(receiver)

    def _connect(self, receiver: socket.socket) -> None:
        sender = socket.socket(socket.AF_UNIX)
        if self._open and sender.connect_ex(str(socket_in(self._upstream()))) == 0:
            self._line = _Line(receiver, sender)
            self._line.start(self._relay_replies, self._relay_wal)
        else:
            receiver.close()
            sender.close()

    def _hang_up(self) -> None:
        if self._line:
            self._line.close()
            self._line = None

    def _relay_replies(self, line: "_Line") -> None:
        last_positions = None
        try:
            for message in _messages(line.receiver, startup=True):
                if _carries(message, _REPLY, positions=3):
                    positions = struct.unpack_from("!3Q", message, 6)
                    line.echoes = line.echoes + 1 if positions == last_positions else 0
                    if not line.echoes:
                        self._observer.note("Reply", self._node, *positions)
                    self.furthest[1:] = map(max, self.furthest[1:], positions)
                    line.last_reply, last_positions = message, positions
                with line.sending:
                    line.sender.sendall(message)
        finally:
            if line.last_reply:
                self._observer.note("Disconnect", self._node)

    def _relay_wal(self, line: "_Line") -> None:
        last_start = None
        for message in _messages(line.sender, startup=False):
            if _carries(message, _WAL, positions=1):
                [start] = struct.unpack_from("!Q", message, 6)
                line.repeats = line.repeats + 1 if start == last_start else 0
                last_start, self.furthest[0] = start, max(self.furthest[0], start)
                if line.repeats == SPIN:
                    self._observer.note("Spin", self._node)
            elif message[:1] == _KEY_DATA:
                line.pids.append(int.from_bytes(message[5:9]))
            line.receiver.sendall(message)


class _Line:
    """One connection. When either side ends it, so does the other."""

    def __init__(self, receiver: socket.socket, sender: socket.socket) -> None:
        self.receiver, self.sender = receiver, sender
        self.sending = threading.Lock()
        self.last_reply = b""
        # WAL messages and replies since their positions last changed.
        self.repeats = self.echoes = 0
        credentials = receiver.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        self.pids: list[int] = [struct.unpack("3i", credentials)[0]]
        self.ended = False
        self._threads: list[threading.Thread] = []

    def start(self, *relays: Callable[["_Line"], None]) -> None:
        self._threads = [threading.Thread(target=self._run, args=[relay]) for relay in relays]
        for thread in self._threads:
            thread.start()

    def close(self) -> None:
        self._end()
        for thread in self._threads:
            thread.join()
        self.receiver.close()
        self.sender.close()

    def _run(self, relay: Callable[["_Line"], None]) -> None:
        with contextlib.suppress(OSError):
            relay(self)
        self._end()

    def _end(self) -> None:
        self.ended = True
        for side in (self.receiver, self.sender):
            with contextlib.suppress(OSError):
                side.shutdown(socket.SHUT_RDWR)


def _carries(message: bytes, kind: bytes, positions: int) -> bool:
    return message[:1] == _COPY_DATA and message[5:6] == kind and len(message) >= 6 + 8 * positions


def _messages(side: socket.socket, startup: bool) -> Iterator[bytes]:
    """Each has a type byte and a length, but for a client's first, which has only the length."""
    with side.makefile("rb") as stream:
        size = _LENGTH.size + (not startup)
        while len(head := stream.read(size)) == size:
            [length] = _LENGTH.unpack(head[-_LENGTH.size :])
            yield head + stream.read(max(0, length - _LENGTH.size))
            size = _LENGTH.size + 1
