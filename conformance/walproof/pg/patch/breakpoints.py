"""The file of sites that conformance/tracer/tracer.c marks in every server process."""

import shutil
import struct
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from walproof import paths
from walproof.tools import cc

# struct site
_RECORD = struct.Struct("=QQQB??5x")


class Site(NamedTuple):
    device: int
    inode: int
    address: int
    original: int


class Breakpoints:
    def __init__(self, sites: Iterable[Site], folder: Path) -> None:
        self._file = folder / "sites"
        self._file.write_bytes(b"".join(_RECORD.pack(*site, 0, 0) for site in sorted(set(sites))))
        self._file.chmod(0o666)
        # The cache may be closed to the server's user.
        library = Path(shutil.copy(cc.preload_library(paths.CONFORMANCE / "tracer"), folder))
        library.chmod(0o755)
        self.environment = {"LD_PRELOAD": str(library), "WALPROOF_SITES": str(self._file)}

    def marks(self) -> tuple[set[Site], set[Site]]:
        """The sites that were reached, and those where a process could not set a breakpoint."""
        records = list(_RECORD.iter_unpack(self._file.read_bytes()))
        return (
            {Site(*site) for *site, reached, _ in records if reached},
            {Site(*site) for *site, _, refused in records if refused},
        )
