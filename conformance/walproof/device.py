"""A slower device for all files of a program. conformance/limiter/limiter.c says how it works."""

import mmap
import shutil
import struct
from dataclasses import dataclass
from pathlib import Path

from walproof import paths
from walproof.tools import cc

_SOURCES = paths.CONFORMANCE / "limiter"
_LIMITS = struct.Struct("=2Q")
_FILES_AT, _FILES = 24, 1 << 14
_FILE = struct.Struct("=6Q")


@dataclass(frozen=True)
class Device:
    # 0 stands for the machine's own device, with no limit.
    megabytes_per_second: int = 0
    latency_ms: float = 0

    def __str__(self) -> str:
        if not self.megabytes_per_second:
            return "bare device"
        return f"limited to {self.megabytes_per_second} MB/s and {self.latency_ms:g} ms"


BARE = Device()
# Slow enough that two cores can keep it busy.
LIMITED = Device(125, 1.0)


@dataclass(frozen=True)
class FileCounts:
    written_bytes: int
    fsyncs: int


class Limiter:
    """Programs that run with `environment` share one device, whose files are in `folder`."""

    def __init__(self, folder: Path, device: Device) -> None:
        self.state = folder / "device"
        self.state.write_bytes(bytes(_FILES_AT + _FILES * _FILE.size))
        self.change_to(device)
        # A copy, since the cache may be closed to the program's user.
        self.library = shutil.copyfile(cc.preload_library(_SOURCES), folder / "limiter.so")
        self.environment = {"LD_PRELOAD": str(self.library), "WALPROOF_DEVICE": str(self.state)}

    def change_to(self, device: Device) -> None:
        limits = device.megabytes_per_second * 10**6, round(device.latency_ms * 10**6)
        with self.state.open("r+b") as file, mmap.mmap(file.fileno(), _LIMITS.size) as mapped:
            _LIMITS.pack_into(mapped, 0, *limits)

    def counts(self) -> dict[int, FileCounts]:
        """So far, by inode."""
        with self.state.open("rb") as file:
            table = file.read(_FILES_AT + _FILES * _FILE.size)[_FILES_AT:]
        rows = _FILE.iter_unpack(table)
        return {inode: FileCounts(size, fsyncs) for inode, size, fsyncs, *_ in rows if inode}
