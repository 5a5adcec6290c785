"""A delayed, limited link between two programs on loopback."""

import contextlib
import queue
import socket
import threading
import time
from dataclasses import dataclass

from walproof.tools.engine_server import LOOPBACK

_PACKET_BYTES = 32_768


@dataclass(frozen=True)
class Link:
    megabytes_per_second: float
    round_trip_ms: float

    def __str__(self) -> str:
        return f"{self.megabytes_per_second * 8:g} Mbit/s, {self.round_trip_ms:g} ms"


class Relay(contextlib.ExitStack):
    """Carries each connection to `port` on to the target. Its window has no limit."""

    def __init__(self, link: Link, target: int) -> None:
        super().__init__()
        self._link, self._target = link, target
        self._listener = self.enter_context(socket.create_server((LOOPBACK, 0)))
        self.callback(self._listener.shutdown, socket.SHUT_RDWR)
        self.port: int = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                threading.Thread(target=self._carry, args=[near], daemon=True).start()

    def _carry(self, near: socket.socket) -> None:
        with (
            near,
            contextlib.suppress(OSError),
            socket.create_connection((LOOPBACK, self._target)) as far,
        ):
            back = threading.Thread(target=self._one_way, args=[far, near], daemon=True)
            back.start()
            self._one_way(near, far)
            back.join()

    def _one_way(self, source: socket.socket, sink: socket.socket) -> None:
        under_way: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()
        delivery = threading.Thread(target=_deliver, args=[under_way, sink], daemon=True)
        delivery.start()
        free_at = 0.0
        with contextlib.suppress(OSError):
            while packet := source.recv(_PACKET_BYTES):
                seconds = len(packet) / self._link.megabytes_per_second / 1e6
                free_at = max(free_at, time.monotonic()) + seconds
                under_way.put((free_at + self._link.round_trip_ms / 2e3, packet))
        under_way.put((0, b""))
        delivery.join()


def _deliver(under_way: "queue.SimpleQueue[tuple[float, bytes]]", sink: socket.socket) -> None:
    with contextlib.suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while (arrival := under_way.get())[1]:
            time.sleep(max(0, arrival[0] - time.monotonic()))
            sink.sendall(arrival[1])
        sink.shutdown(socket.SHUT_RDWR)
