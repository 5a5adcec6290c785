"""A slower device for all files of a program. conformance/limiter/limiter.c says how it works."""

import mmap
import shutil
import struct
from dataclasses import dataclass
from pathlib import Path

from walproof import paths
from walproof.tools import cc

_SOURCES = paths.CONFORMANCE / "limiter"
_LIMITS = struct.Struct("=3Q")
_FILES_AT, _FILES = 32, 1 << 14
_FILE = struct.Struct("=11Q")


@dataclass(frozen=True)
class Device:
    # 0 stands for the machine's own device, with no limit.
    megabytes_per_second: int = 0
    latency_ms: float = 0
    # Besides its bytes. 25 µs allow 40,000 requests a second.
    request_us: float = 25

    def __str__(self) -> str:
        if not self.megabytes_per_second:
            return "bare device"
        return f"limited to {self.megabytes_per_second} MB/s and {self.latency_ms:g} ms"


BARE = Device()
# Slow enough that two cores can keep it busy.
LIMITED = Device(125, 1.0)


@dataclass(frozen=True)
class FileCounts:
    written_bytes: int = 0
    fsyncs: int = 0
    # What reached the device.
    flushed_bytes: int = 0
    fetched_bytes: int = 0
    requests: int = 0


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
        times = round(device.latency_ms * 10**6), round(device.request_us * 10**3)
        limits = device.megabytes_per_second * 10**6, *times
        with self.state.open("r+b") as file, mmap.mmap(file.fileno(), _LIMITS.size) as mapped:
            _LIMITS.pack_into(mapped, 0, *limits)

    def counts(self) -> dict[int, FileCounts]:
        """So far, by inode."""
        with self.state.open("rb") as file:
            table = file.read(_FILES_AT + _FILES * _FILE.size)[_FILES_AT:]
        return {
            inode: FileCounts(written, fsyncs, flushed, fetched, requests)
            for inode, written, fsyncs, _, flushed, *_, fetched, requests in _FILE.iter_unpack(
                table
            )
            if inode
        }
