"""The library of conformance/agent, and the sockets on which it calls."""

import socket
from pathlib import Path

from walproof import paths
from walproof.cluster.sandbox import Sandbox
from walproof.tools import cc


def _build() -> Path:
    return cc.preload_library(paths.CONFORMANCE / "agent")


def listen(box: Sandbox, folder: Path, variable: str) -> tuple[socket.socket, dict[str, str]]:
    """A socket in a private folder, and the environment in which a server will call it."""
    path = folder / "agent"
    listener = socket.create_server(str(path), family=socket.AF_UNIX)
    box.give(path)
    return listener, {"LD_PRELOAD": str(box.library(_build)), variable: str(path)}
