"""A replication client that knows only the documented protocol, as tools from elsewhere do."""

import contextlib
import struct
from collections.abc import Iterator
from pathlib import Path

from psycopg import pq

from walproof.cluster.node import SEGMENT_SIZE
from walproof.errors import NoVerdict

# XLogData: its type, the start of its WAL, the server's end of WAL, and the server's clock.
_HEADER = struct.Struct("!cQQq")


class PlainClient:
    def __init__(self, connection: pq.abc.PGconn, start: int) -> None:
        self.end = start
        # The first thing that the protocol does not allow.
        self.fault: str | None = None
        self._connection, self._start = connection, start
        self._received = bytearray()

    def has(self, lsn: int) -> bool:
        """Reads what has arrived. A fault ends the stream."""
        while not self.fault and self.end < lsn:
            self._connection.consume_input()
            size, message = self._connection.get_copy_data(1)
            if size <= 0:
                return False
            if message[0] == ord("w"):
                self._take(bytes(message))
        return True

    def compare(self, segment: Path, end: int) -> None:
        length = end - self._start
        if not self.fault and self._received[:length] != segment.read_bytes()[:length]:
            self.fault = f"the WAL that it was sent is not what {segment.name} holds"

    def _take(self, message: bytes) -> None:
        start = _HEADER.unpack_from(message)[1] if len(message) >= _HEADER.size else None
        if start is None:
            self.fault = f"a WAL message has only {len(message)} bytes"
        elif start != self.end:
            self.fault = f"a WAL message starts at 0/{start:X}; the last ended at 0/{self.end:X}"
        self._received += message[_HEADER.size :]
        self.end = self._start + len(self._received)


@contextlib.contextmanager
def streaming(conninfo: str, lsn: int) -> Iterator[PlainClient]:
    """From the start of the segment that holds `lsn`."""
    start = lsn - lsn % SEGMENT_SIZE
    connection = pq.PGconn.connect(f"{conninfo} replication=true".encode())
    try:
        if connection.status != pq.ConnStatus.OK or (
            connection.exec_(f"START_REPLICATION 0/{start:X}".encode()).status
            != pq.ExecStatus.COPY_BOTH
        ):
            said = connection.error_message.decode(errors="replace").strip()
            raise NoVerdict(f"a replication client is turned away: {said}")
        yield PlainClient(connection, start)
    finally:
        connection.finish()
