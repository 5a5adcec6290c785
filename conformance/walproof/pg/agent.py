"""The library of conformance/agent, and the sockets on which it calls."""

import contextlib
import socket
import threading
from collections.abc import Callable
from pathlib import Path

from walproof import paths
from walproof.cluster.sandbox import Sandbox
from walproof.tools import cc


def _build() -> Path:
    return cc.preload_library(paths.CONFORMANCE / "agent")


def environment(box: Sandbox) -> dict[str, str]:
    return {"LD_PRELOAD": str(box.library(_build))}


def listen(box: Sandbox, folder: Path, variable: str) -> tuple[socket.socket, dict[str, str]]:
    """A socket in a private folder, and the environment in which a server will call it."""
    path = folder / "agent"
    listener = socket.create_server(str(path), family=socket.AF_UNIX)
    box.give(path)
    return listener, environment(box) | {variable: str(path)}


class Listener(contextlib.ExitStack):
    """Serves each process that calls on a thread of its own. Leave it after the server stops."""

    def __init__(self, box: Sandbox, variable: str, serve: Callable[[socket.socket], None]) -> None:
        super().__init__()
        self._serve = serve
        folder = self.enter_context(box.folder())
        self._listener, self.environment = listen(box, folder, variable)
        accepting = threading.Thread(target=self._accept)
        accepting.start()
        self.callback(self._listener.close)
        self.callback(accepting.join)
        self.callback(self._listener.shutdown, socket.SHUT_RDWR)

    def _accept(self) -> None:
        def serve(process: socket.socket) -> None:
            with process, contextlib.suppress(OSError):
                self._serve(process)

        with contextlib.suppress(OSError):
            while True:
                process, _ = self._listener.accept()
                threading.Thread(target=serve, args=[process], daemon=True).start()
