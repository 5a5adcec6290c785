"""The build's own resource managers: what they call their records, and how they mask a page."""

import contextlib
import io
import re
import struct
import threading
from collections.abc import Mapping
from dataclasses import replace

from walproof.cluster.installation import Installation
from walproof.cluster.node import Node
from walproof.cluster.sandbox import Sandbox, joined
from walproof.cluster.settings import Settings, as_arguments
from walproof.crash.image import Image
from walproof.errors import NoVerdict
from walproof.pg import agent
from walproof.pg.io import layout

_REQUEST = struct.Struct("=III")
_LIBRARIES = "shared_preload_libraries"
_CONFIGURED = re.compile(rb"shared_preload_libraries.*")


class Rmgrs(contextlib.ExitStack):
    """Asks a `postgres -C` that conformance/agent/rmgrs.c keeps from exiting."""

    def __init__(self, box: Sandbox, installed: Installation) -> None:
        super().__init__()
        # By resource manager and info: a name such as Gin/SPLIT.
        self.kinds: dict[tuple[int, int], str] = {}
        self._box, self._installed = box, installed
        self._lock = threading.Lock()
        self._line: io.BufferedRWPair | None = None
        self._cluster: tuple[Image, Settings] | None = None
        self._libraries: tuple[object, ...] = ()

    def load(self, cluster: Image, settings: Settings) -> Mapping[tuple[int, int], str]:
        """From now on, they are those of a server with this configuration."""
        files = {p: c for p, c in cluster.files.items() if "/" not in p or p == layout.CONTROL_FILE}
        confs = (bytes(files.get(name, b"")) for name in layout.CONFIGURATION_FILES)
        libraries = settings.get(_LIBRARIES), [_CONFIGURED.findall(conf) for conf in confs]
        with self._lock:
            if not self._line or libraries != self._libraries:
                self._cluster = replace(cluster, folders=["global"], files=files), settings
                self._libraries = libraries
                self._start()
        return self.kinds

    def masked(self, manager: int, page: bytes, block: int) -> bytes:
        """A page so malformed that its mask function fails comes back as it is."""
        with self._lock:
            assert self._line
            with contextlib.suppress(OSError):
                self._line.write(_REQUEST.pack(manager, block, len(page)) + page)
                self._line.flush()
                if len(answer := self._line.read(len(page))) == len(page):
                    return answer
            self._start()
            return page

    def _start(self) -> None:
        assert self._cluster
        self._line = None
        with contextlib.suppress(OSError):
            self.close()
        node = self.enter_context(Node(self._box, self._installed))
        node.install(self._cluster[0])
        listener, variables = agent.listen(self._box, node.folder, "WALPROOF_RMGRS")
        # This setting is known only once the libraries are loaded.
        command = [str(self._installed.bin / "postgres"), "-C", "shared_memory_size"]
        process = self.enter_context(
            self._box.spawn(
                [*command, "-D", node.data, *as_arguments(self._cluster[1])],
                node.folder / "server.log",
                joined(self._installed.environment, variables),
                patience=None,
            )
        )
        with listener:
            listener.settimeout(0.05)
            while not self._line:
                if process.poll() is not None:
                    raise NoVerdict(f"the build does not show its resource managers:\n{node.log()}")
                with contextlib.suppress(TimeoutError), listener.accept()[0] as accepted:
                    self._line = self.enter_context(accepted.makefile("rwb"))
        while words := self._line.readline().decode(errors="replace").strip():
            manager, info, name = words.split(maxsplit=2)
            self.kinds[int(manager), int(info)] = name
