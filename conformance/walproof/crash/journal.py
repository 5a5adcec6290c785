"""Reads the recorder's journal. recorder/recorder.h defines the format."""

import contextlib
import fcntl
import functools
import mmap
import os
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Literal

from walproof.errors import NoVerdict

VERSION = 2
_HEADER = f"walproof journal {VERSION}\n".encode()
_RECORD = struct.Struct("=IIQQQQ")


class Kind(IntEnum):
    WRITE = 1
    RESIZE = 2
    CREATE = 3
    MKDIR = 4
    LINK = 5
    REMOVE = 6
    RENAME = 7
    SYNC_BEGIN = 8
    SYNC_END = 9
    UNSEEN = 10
    SYNC_FAILED = 11


@dataclass(frozen=True, slots=True)
class Record:
    place: int
    kind: Kind
    pid: int
    file: int
    folder: int
    offset: int
    payload: memoryview


def create(journal: Path) -> None:
    journal.write_bytes(_HEADER)


def now(journal: Path) -> int:
    """A place in the journal that follows every recorded call that has returned."""
    return journal.stat().st_size


def fail_next_sync(journal: Path, file: Path) -> Path:
    """Leaves a request for the recorder, which removes it on failing the file's next sync."""
    request = journal.with_name(f"{journal.name}.fail-{file.stat().st_ino}")
    request.touch()
    return request


@contextlib.contextmanager
def holding(
    journal: Path, calls: Literal["writes", "syncs"], prefix: str
) -> Iterator[Callable[[], int]]:
    """Those calls wait, on files whose paths have the prefix. Yields a count of the calls held."""
    request = journal.with_name(f"{journal.name}.hold-{calls}")
    draft, content = request.with_suffix(".draft"), prefix.encode() + b"\0"
    with draft.open("wb", buffering=0) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.write(content)
        # The recorded program may be another user's.
        draft.chmod(0o666)
        draft.rename(request)
        try:
            yield lambda: os.fstat(file.fileno()).st_size - len(content)
        finally:
            request.unlink()
            fcntl.flock(file, fcntl.LOCK_UN)


def read(journal: Path) -> Iterator[Record]:
    with journal.open("rb") as file:
        if file.read(len(_HEADER)) != _HEADER:
            raise NoVerdict(f"{journal} is not an I/O journal of version {VERSION}")
        content = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    place = len(_HEADER)
    while place < len(content):
        start = place + _RECORD.size
        try:
            number, pid, inode, folder, offset, length = _RECORD.unpack_from(content, place)
            kind = Kind(number)
        except (struct.error, ValueError) as error:
            raise NoVerdict(f"the I/O journal is damaged at byte {place}") from error
        if start + length > len(content):
            raise NoVerdict(f"the I/O journal ends inside its record at byte {place}")
        payload = content[start : start + length]
        if kind is Kind.WRITE and (zeros := folder):
            payload = memoryview(bytes(payload) + bytes(zeros) if length else _zeros(zeros))
        yield Record(place, kind, pid, inode, folder, offset, payload)
        place = start + length


@functools.lru_cache(maxsize=8)
def _zeros(count: int) -> bytes:
    return bytes(count)
